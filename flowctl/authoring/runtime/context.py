"""The mapping that tasks, templates and callbacks receive, and the one in force now."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, ItemsView, Iterator, Mapping, ValuesView
from contextlib import contextmanager
from datetime import date, datetime
from types import CoroutineType, GeneratorType
from typing import Any

from flowctl.authoring import policies, scope
from flowctl.authoring.exceptions import AirflowException
from flowctl.rules.dialects.versions import Dialect

DATE_FORMATS: dict[str, Callable[[date], str]] = {
    "ds": lambda moment: moment.strftime("%Y-%m-%d"),
    "ds_nodash": lambda moment: moment.strftime("%Y%m%d"),
    "ts": lambda moment: moment.isoformat(),
    "ts_nodash": lambda moment: moment.strftime("%Y%m%dT%H%M%S"),
    "ts_nodash_with_tz": lambda moment: moment.isoformat().replace("-", "").replace(":", ""),
}

KNOWN_CONTEXT_KEYS = frozenset(
    """
    asset_state_store conf conn dag dag_run data_interval_end data_interval_start ds ds_nodash
    exception execution_date expanded_ti_count inlet_events inlets logical_date macros
    map_index_template next_ds next_ds_nodash next_execution_date outlet_events outlets params
    partition_date partition_key prev_data_interval_end_success prev_data_interval_start_success
    prev_ds prev_ds_nodash prev_end_date_success prev_execution_date prev_execution_date_success
    prev_start_date_success reason run_id task task_instance task_instance_key_str
    task_reschedule_count task_state_store test_mode ti tomorrow_ds tomorrow_ds_nodash
    triggering_asset_events triggering_dataset_events try_number ts ts_nodash ts_nodash_with_tz var
    yesterday_ds yesterday_ds_nodash
    """.split()  # noqa: SIM905
)


class Lazy:
    """A context value that is worked out when it is first read. One serves every context."""

    __slots__ = ("make",)

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self.make = make


class Context(dict[str, Any]):
    """A dict whose `Lazy` values are never seen: each is replaced by what it makes of `source`."""

    source: Any = None
    # Keys that its Airflow version lacked. Today's operators may ask for them, but none is listed.
    unlisted: Context | None = None

    def __missing__(self, key: str) -> Any:
        if self.unlisted is None:
            raise KeyError(key)
        return self.unlisted[key]

    def __getitem__(self, key: str) -> Any:
        value = super().__getitem__(key)
        if type(value) is Lazy:
            value = self[key] = value.make(self.source)
        return value

    def __iter__(self) -> Iterator[str]:
        """Overriding this makes `**context` and `dict(context)` go through `__getitem__`."""
        return super().__iter__()

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self or key in (self.unlisted or ()) else default

    def items(self) -> ItemsView[str, Any]:  # type: ignore[override]
        return ItemsView(self)

    def values(self) -> ValuesView[Any]:  # type: ignore[override]
        return ValuesView(self)

    def pop(self, key: str, *default: Any) -> Any:
        self.get(key)
        return super().pop(key, *default)

    def popitem(self) -> tuple[str, Any]:
        self.get(next(reversed(self), ""))
        return super().popitem()

    def setdefault(self, key: str, default: Any = None) -> Any:
        super().setdefault(key, default)
        return self[key]

    def copy(self) -> Context:
        twin = Context(super().items())
        twin.source, twin.unlisted = self.source, self.unlisted
        return twin

    __copy__ = copy

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __repr__(self) -> str:
        return repr(dict(self))


_stack: list[Context] = []


def get_current_context() -> Context:
    if not _stack:
        raise AirflowException("get_current_context() works only while a task is running.")
    return _stack[-1]


def current() -> Context | None:
    return _stack[-1] if _stack else None


def running_part(name: str) -> Any:
    """The running `dag` or `ti`, or None. A task's own arguments may hide them in the context."""
    if not _stack:
        return None
    source = getattr(_stack[-1], "source", None)
    return getattr(source, name) if source else _stack[-1].get(name)


def running_dialect() -> Dialect:
    """That of the running task's DAG, or else that of the file being loaded."""
    dag = running_part("dag")
    return dag.dialect if dag else scope.current_dialect()


@contextmanager
def set_current_context(context: Context) -> Iterator[Context]:
    _stack.append(context)
    try:
        yield context
    finally:
        _stack.pop()


def context_merge(context: dict[str, Any], *args: Any, **kwargs: Any) -> None:
    context.update(*args, **kwargs)


def context_copy_partial(source: Mapping[str, Any], keys: Any) -> Context:
    return Context({key: source[key] for key in source if key in keys})


def drain(result: Any, context: Mapping[str, Any]) -> Any:
    """The outcome of a function that is async, or that yields asset `Metadata` as it goes."""
    if type(result) is CoroutineType:
        import asyncio

        return asyncio.run(result)
    if type(result) is not GeneratorType or result.__name__ == "<genexpr>":
        return result
    from flowctl.authoring.definition.assets import Metadata

    while True:
        try:
            item = next(result)
        except StopIteration as end:
            return end.value
        if isinstance(item, Metadata):
            context["outlet_events"].add_metadata(item)
        else:
            logging.getLogger("airflow.task").warning(
                "Ignored a yielded %s: a task may yield only Metadata.", type(item).__name__
            )


DEFAULT_FORMAT_PREFIX = "airflow.ctx."
ENV_VAR_FORMAT_PREFIX = "AIRFLOW_CTX_"

# The context key and the attribute behind each variable.
_EXPORTED = {
    "dag_email": ("task", "email"),
    "dag_owner": ("task", "owner"),
    "dag_id": ("task_instance", "dag_id"),
    "task_id": ("task_instance", "task_id"),
    "execution_date": ("task_instance", "logical_date"),
    "logical_date": ("task_instance", "logical_date"),
    "try_number": ("task_instance", "try_number"),
    "dag_run_id": ("task_instance", "run_id"),
}

AIRFLOW_VAR_NAME_FORMAT_MAPPING = {
    f"AIRFLOW_CONTEXT_{name.upper()}": {
        "default": DEFAULT_FORMAT_PREFIX + name,
        "env_var_format": ENV_VAR_FORMAT_PREFIX + name.upper(),
    }
    for name in _EXPORTED
}


def context_to_airflow_vars(
    context: Mapping[str, Any], in_env_var_format: bool = False
) -> dict[str, str]:
    """What names the running task, as `AIRFLOW_CTX_*` or as `airflow.ctx.*`."""
    found = {}
    for name, text in (
        policies.in_force.context_vars(context) if policies.in_force else {}
    ).items():
        if in_env_var_format:
            is_whole = name.startswith(ENV_VAR_FORMAT_PREFIX)
            found[name if is_whole else ENV_VAR_FORMAT_PREFIX + name.upper()] = text
        else:
            found[DEFAULT_FORMAT_PREFIX + name.removeprefix(DEFAULT_FORMAT_PREFIX)] = text
    return found | _own_vars(context, in_env_var_format)


def _own_vars(context: Mapping[str, Any], in_env_var_format: bool) -> dict[str, str]:
    found = {}
    unused = "logical_date" if "execution_date" in context else "execution_date"
    for name, (key, attribute) in _EXPORTED.items():
        if name != unused and (value := getattr(context.get(key), attribute, None)):
            if isinstance(value, datetime):
                value = value.isoformat()
            elif isinstance(value, list | tuple):
                value = ",".join(value)
            if in_env_var_format:
                found[ENV_VAR_FORMAT_PREFIX + name.upper()] = str(value)
            else:
                found[DEFAULT_FORMAT_PREFIX + name] = str(value)
    return found


def export_policy_vars(context: Context) -> None:
    """Within `running`, once a fault of the policy's can fail the task."""
    if policies.in_force and policies.in_force.has_context_vars:
        os.environ.update(context_to_airflow_vars(context, in_env_var_format=True))


@contextmanager
def running(context: Context) -> Iterator[None]:
    """Make `context` the current one, and export its `AIRFLOW_CTX_*` to child processes."""
    before = _exported()
    for name, value in _own_vars(context, in_env_var_format=True).items():
        os.environ[name] = value
    try:
        with set_current_context(context):
            yield
    finally:
        for name in _exported():
            del os.environ[name]
        os.environ.update(before)


def _exported() -> dict[str, str]:
    return {name: os.environ[name] for name in os.environ if name.startswith(ENV_VAR_FORMAT_PREFIX)}
