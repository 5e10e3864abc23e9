"""TaskFlow: functions as tasks and groups."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from flowctl.authoring import providers
from flowctl.authoring.definition.decorators.base import TaskDecorator, TaskFactory
from flowctl.authoring.definition.decorators.conditions import run_if, skip_if
from flowctl.authoring.definition.decorators.groups import task_group
from flowctl.spec import wiring
from flowctl.spec.errors import suggestion

__all__ = [
    "TaskDecorator",
    "TaskDecoratorCollection",
    "result",
    "setup",
    "task",
    "task_group",
    "teardown",
]


class TaskDecoratorCollection:
    """`@task`, and `@task.NAME` for each kind that flowctl or an installed provider supplies."""

    run_if = staticmethod(run_if)
    skip_if = staticmethod(skip_if)

    def __init__(self, **preset: Any) -> None:
        self._preset = preset

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.python(*args, **kwargs)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        built_in = wiring.task_decorators()
        found = built_in.get(name) or providers.task_decorator(name)
        if found is None:
            hint = suggestion(name, [*built_in, *providers.DECORATORS])
            raise AttributeError(f"there is no @task.{name}.{hint}")
        return functools.partial(found, **self._preset)


task = TaskDecoratorCollection()


def _factory(decorator: str, function: Any) -> TaskFactory:
    if hasattr(function, "tg_kwargs"):
        raise TypeError(f"@{decorator} goes on a task, not on a group.")
    factory: TaskFactory = function if isinstance(function, TaskFactory) else task(function)
    return factory


def setup(function: Any) -> TaskFactory:
    """A task that prepares something for the tasks after it."""
    return _factory("setup", function).marked(is_setup=True)


def teardown(function: Any = None, *, on_failure_fail_dagrun: bool = False) -> Any:
    """A task that cleans up after its setup, however the work between them ended."""
    if function is None:
        return functools.partial(teardown, on_failure_fail_dagrun=on_failure_fail_dagrun)
    return _factory("teardown", function).marked(
        is_teardown=True, on_failure_fail_dagrun=on_failure_fail_dagrun
    )


def result(function: Any) -> TaskFactory:
    """A task whose return value is the result of its run."""
    return _factory("result", function).marked(returns_dag_result=True)
