"""The forms of `@task`. `task.<name>` is the function `<name>_task` here."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from flowctl.authoring.definition.decorators.base import DecoratedOperator, task_decorator_factory
from flowctl.authoring.runtime.callables import determine_kwargs
from flowctl.authoring.runtime.context import Context, drain
from flowctl.operators.bash import BashOperator
from flowctl.operators.isolation.virtualenv import (
    BranchExternalPythonOperator,
    BranchPythonVirtualenvOperator,
    ExternalPythonOperator,
    PythonVirtualenvOperator,
)
from flowctl.operators.python import (
    BranchPythonOperator,
    PythonOperator,
    PythonSensor,
    ShortCircuitOperator,
)


class _PythonDecoratedOperator(DecoratedOperator, PythonOperator):
    custom_operator_name = "@task"
    template_fields = PythonOperator.template_fields


class _BranchPythonDecoratedOperator(DecoratedOperator, BranchPythonOperator):
    custom_operator_name = "@task.branch"
    template_fields = PythonOperator.template_fields


class _ShortCircuitDecoratedOperator(DecoratedOperator, ShortCircuitOperator):
    custom_operator_name = "@task.short_circuit"
    template_fields = PythonOperator.template_fields


class DecoratedSensorOperator(DecoratedOperator, PythonSensor):
    custom_operator_name = "@task.sensor"
    template_fields = PythonSensor.template_fields


class _PythonVirtualenvDecoratedOperator(DecoratedOperator, PythonVirtualenvOperator):
    custom_operator_name = "@task.virtualenv"
    template_fields = PythonVirtualenvOperator.template_fields


class _BranchPythonVirtualenvDecoratedOperator(DecoratedOperator, BranchPythonVirtualenvOperator):
    custom_operator_name = "@task.branch_virtualenv"
    template_fields = PythonVirtualenvOperator.template_fields


class _PythonExternalDecoratedOperator(DecoratedOperator, ExternalPythonOperator):
    custom_operator_name = "@task.external_python"
    template_fields = ExternalPythonOperator.template_fields


class _BranchExternalPythonDecoratedOperator(DecoratedOperator, BranchExternalPythonOperator):
    custom_operator_name = "@task.branch_external_python"
    template_fields = ExternalPythonOperator.template_fields


class _BashDecoratedOperator(DecoratedOperator, BashOperator):
    """Runs the command that the function returns, as a template."""

    custom_operator_name = "@task.bash"
    template_fields: Sequence[str] = ("op_args", "op_kwargs", "env", "cwd")

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(bash_command="", **kwargs)

    def execute(self, context: Context) -> Any:
        context.update(self.op_kwargs)
        kwargs = determine_kwargs(self.python_callable, self.op_args, context)
        command = drain(self.python_callable(*self.op_args, **kwargs), context)
        if not isinstance(command, str) or not command.strip():
            raise TypeError(f"A @task.bash function must return a command, not {command!r}.")
        self.bash_command = self.render_template(command, context)
        return super().execute(context)


def _form(operator: type[DecoratedOperator], **defaults: Any) -> Callable[..., Any]:
    def decorator(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
        return task_decorator_factory(
            python_callable, decorated_operator_class=operator, **(defaults | kwargs)
        )

    return decorator


def _form_with_interpreter(operator: type[DecoratedOperator]) -> Callable[..., Any]:
    """These take the interpreter as their first argument."""

    def decorator(python: str | None = None, **kwargs: Any) -> Any:
        if callable(python):
            raise TypeError(
                f"{operator.custom_operator_name} needs python=, an interpreter's path."
            )
        return (
            _form(operator)(**kwargs)
            if python is None
            else _form(operator)(python=python, **kwargs)
        )

    return decorator


python_task = _form(_PythonDecoratedOperator)
branch_task = _form(_BranchPythonDecoratedOperator)
short_circuit_task = _form(_ShortCircuitDecoratedOperator)
sensor_task = _form(DecoratedSensorOperator, multiple_outputs=False)
bash_task = _form(_BashDecoratedOperator)
virtualenv_task = _form(_PythonVirtualenvDecoratedOperator)
branch_virtualenv_task = _form(_BranchPythonVirtualenvDecoratedOperator)
external_python_task = _form_with_interpreter(_PythonExternalDecoratedOperator)
branch_external_python_task = _form_with_interpreter(_BranchExternalPythonDecoratedOperator)

BY_NAME = {
    name.removesuffix("_task"): form for name, form in globals().items() if name.endswith("_task")
}
