"""A task that does nothing: a place to join or label branches."""

from __future__ import annotations

from flowctl.authoring.base_operator import BaseOperator
from flowctl.authoring.context import Context
from flowctl.spec.dag import TaskSpec


class EmptyOperator(BaseOperator):
    ui_color = "#e8f7e4"

    def execute(self, context: Context) -> None:
        return None

    def describe(self, spec: TaskSpec) -> None:
        super().describe(spec)
        acts = self.on_execute_callback or self.on_success_callback or self.outlets
        spec.is_empty = not acts and type(self).execute is EmptyOperator.execute


class DummyOperator(EmptyOperator):
    """The name before Airflow 2.3."""
