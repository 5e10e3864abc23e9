"""Airflow's database names. Shared helper modules mention them, so they import; using one fails."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

from flowctl.authoring.exceptions import AirflowException

_GENERAL = (
    "Use Variable, BaseHook.get_connection, DagRun.find, dag_run.get_task_instances() or"
    " ti.xcom_pull in a task, and flowctl's REST API or commands for anything else."
)
_PRUNE = "To delete old history, run `flowctl db clean` or set [scheduler] retention_days."


def _refuse(name: str, instead: str) -> NoReturn:
    raise AirflowException(
        f"{name} needs Airflow's metadata database, which flowctl does not have. {instead}"
    )


class _Absent(type):
    """A class that may be named, in an annotation or an isinstance check, but not used."""

    _instead: str

    def __call__(cls, *_: Any, **__: Any) -> NoReturn:
        _refuse(cls.__name__, cls._instead)

    def __getattr__(cls, name: str) -> NoReturn:
        if name.startswith("_") or name == "pytestmark":
            raise AttributeError(name)  # typing, copy, inspect and pytest probe for these
        _refuse(f"{cls.__name__}.{name}", cls._instead)


def _absent(name: str, instead: str = _GENERAL) -> Any:
    return _Absent(name, (), {"_instead": instead})


Session = _absent("Session")
engine = _absent("engine")
create_session = _absent("create_session")
Base = _absent("Base")
DagModel = _absent("DagModel", "Use `flowctl dags` commands or the REST API's /dags.")
DagTag = _absent("DagTag", "Read `dag.tags`.")
DagVersion = _absent("DagVersion")
SerializedDagModel = _absent("SerializedDagModel", "Load DAGs with DagBag.")
Pool = _absent("Pool", "Use `flowctl pools` commands or the REST API's /pools.")
Trigger = _absent("Trigger")
Job = _absent("Job", _PRUNE)
Log = _absent("Log", _PRUNE)
SlaMiss = _absent("SlaMiss", _PRUNE)
TaskFail = _absent("TaskFail", _PRUNE)
TaskReschedule = _absent("TaskReschedule", _PRUNE)
RenderedTaskInstanceFields = _absent("RenderedTaskInstanceFields", _PRUNE)
ParseImportError = _absent("ParseImportError", "Run `flowctl check`.")
AssetModel = _absent("AssetModel", "Read `inlet_events` in a task.")
AssetEvent = _absent("AssetEvent", "Read `inlet_events` in a task.")
expand_alias_to_assets = _absent("expand_alias_to_assets", "Read `inlet_events` in a task.")
AssetDetails = _absent("AssetDetails", "flowctl has roles, and no permissions by asset.")
AssetAliasDetails = _absent("AssetAliasDetails", "flowctl has roles, and no permissions by asset.")
merge_conn = _absent("merge_conn", "Run `flowctl connections add`.")
clear_task_instances = _absent("clear_task_instances", "Run `flowctl tasks clear`.")

NEW_SESSION = None


def provide_session(func: Callable[..., Any]) -> Callable[..., Any]:
    """The function runs, and fails only if it uses the session that it is given."""
    position = func.__code__.co_varnames.index("session") if _takes_session(func) else None

    @functools.wraps(func)
    def with_session(*args: Any, **kwargs: Any) -> Any:
        if position is None or len(args) <= position:
            kwargs.setdefault("session", Session)
        return func(*args, **kwargs)

    return with_session


def _takes_session(func: Callable[..., Any]) -> bool:
    code = getattr(func, "__code__", None)
    return code is not None and "session" in code.co_varnames[: code.co_argcount]
