"""`@task.run_if` and `@task.skip_if`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from flowctl.authoring.definition.decorators.base import TaskFactory
from flowctl.authoring.exceptions import AirflowSkipException

# Given the context, returns a truth value, or that and the reason to give for a skip.
Condition = Callable[[Any], Any]
Decorator = Callable[[TaskFactory], TaskFactory]


def run_if(condition: Condition, skip_message: str | None = None) -> Decorator:
    return _guard("run_if", condition, False, skip_message or "Its run_if condition is false.")


def skip_if(condition: Condition, skip_message: str | None = None) -> Decorator:
    return _guard("skip_if", condition, True, skip_message or "Its skip_if condition is true.")


def _guard(name: str, condition: Condition, skip_on: bool, message: str) -> Decorator:
    def decorate(factory: TaskFactory) -> TaskFactory:
        if not isinstance(factory, TaskFactory):
            raise TypeError(f"@task.{name} goes above @task, not in its place.")
        earlier = factory.kwargs.get("pre_execute")

        def pre_execute(context: Any) -> None:
            if earlier is not None:
                earlier(context)
            answer = condition(context)
            holds, reason = answer if isinstance(answer, tuple) else (answer, None)
            if bool(holds) is skip_on:
                raise AirflowSkipException(reason or message)

        return factory.override(pre_execute=pre_execute)

    return decorate
