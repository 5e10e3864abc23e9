"""Cluster policies: functions that may change or refuse each DAG and task as it is loaded."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from flowctl.authoring import plugins
from flowctl.authoring.definition.validation import blame
from flowctl.config import overlay

if TYPE_CHECKING:
    from flowctl.authoring.definition.dag import DAG

LOCAL_SETTINGS = "airflow_local_settings"

in_force: Policies | None = None  # those of the last file that this process loaded


def hookimpl(function: Any = None, **options: Any) -> Any:
    """Marks a policy in a package. Here a policy is known by its name alone."""
    return hookimpl if function is None else function


def _has_local_settings() -> bool:
    """A file that has been added since a run's snapshot was taken does not count for that run."""
    spec = importlib.util.find_spec(LOCAL_SETTINGS)
    if spec and spec.origin and overlay.tree() and not overlay.copy_of(spec.origin):
        name = overlay.name_of(spec.origin, overlay.roots())
        return not name.startswith(("dags/", "plugins/", "config/"))
    return spec is not None


class Policies:
    """The policies of `airflow_local_settings.py` and of `airflow.policy` entry points."""

    def __init__(self) -> None:
        self._sources = [
            point.load() for point in plugins.entry_points().select(group="airflow.policy")
        ]
        if _has_local_settings():
            self._sources.append(importlib.import_module(LOCAL_SETTINGS))
        self._for_dags = self._named("dag_policy")
        self._for_tasks = self._named("task_policy") or self._named("policy")  # 1.10's name
        self._for_instances = self._named("task_instance_mutation_hook")
        self.has_context_vars = bool(self._named("get_airflow_context_vars"))

    def _named(self, name: str) -> list[Callable[..., Any]]:
        found = (getattr(source, name, None) for source in self._sources)
        return [policy for policy in found if callable(policy)]

    @property
    def mutate_pods(self) -> bool:
        return bool(self._named("pod_mutation_hook"))

    def mutate_pod(self, pod: Any) -> None:
        for hook in self._named("pod_mutation_hook"):
            hook(pod)

    def _first_answer(self, name: str, argument: object) -> Any:
        """The local settings have the first say."""
        answers = (policy(argument) for policy in reversed(self._named(name)))
        return next((answer for answer in answers if answer is not None), None)

    def import_timeout(self, path: str) -> float | None:
        """None leaves it to the setting, and 0 is no limit."""
        seconds = self._first_answer("get_dagbag_import_timeout", path)
        if not isinstance(seconds, int | float | None):
            raise TypeError(f"get_dagbag_import_timeout must return seconds, not {seconds!r:.60}.")
        return None if seconds is None else max(0.0, float(seconds))

    def context_vars(self, context: Mapping[str, Any]) -> dict[str, str]:
        found = dict(self._first_answer("get_airflow_context_vars", context) or {})
        for name, value in found.items():
            if not (isinstance(name, str) and isinstance(value, str)):
                raise TypeError(
                    f"get_airflow_context_vars must map text to text, but it has {name!r:.60} "
                    f"with a value of type {type(value).__name__}."
                )
            if "=" in name or "\0" in name + value:
                raise ValueError(
                    f"get_airflow_context_vars gave {name!r:.60}, but no variable can hold a "
                    "null character, or have '=' in its name."
                )
        return found

    def mutate_instance(self, ti: Any, dag_run: Any) -> None:
        for hook in self._for_instances:
            # As in Airflow: by name, or else by place. Before 3.4 it had one argument.
            given, names = (
                {"task_instance": ti, "dag_run": dag_run},
                inspect.signature(hook).parameters,
            )
            named = [name for name, each in names.items() if each.kind is not each.VAR_KEYWORD]
            if given.keys() >= set(named):
                hook(**{name: given[name] for name in named})
            else:
                hook(*(ti, dag_run)[: len(named)])

    def apply(self, dag: DAG) -> None:
        if self._for_instances:
            dag.has_mutation_hook = True
        for policy in self._for_dags:
            with blame(dag.defined_at):
                policy(dag)
        for policy in self._for_tasks:
            for task in dag.tasks:
                with blame(task.defined_at):
                    policy(task)
