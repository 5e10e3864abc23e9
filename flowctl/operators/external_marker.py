"""A task that carries a clear over to another DAG."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from flowctl.authoring.scope import warn
from flowctl.operators.dag_links import ExternalDagLink
from flowctl.operators.empty import EmptyOperator
from flowctl.spec.dag import TaskSpec

_DEFAULT_RECURSION_DEPTH = 10
_SAME_DATE = "{{ logical_date.isoformat() }}"


class ExternalTaskMarker(EmptyOperator):
    """Clearing this task with its downstream tasks also clears a task of another DAG."""

    template_fields: Sequence[str] = ("external_dag_id", "external_task_id", "logical_date")
    ui_color = "#4db7db"
    operator_extra_links = (ExternalDagLink(),)

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str,
        logical_date: str | datetime | None = None,
        execution_date: str | datetime | None = None,  # Airflow 2's name
        recursion_depth: int = _DEFAULT_RECURSION_DEPTH,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        date = logical_date or execution_date or _SAME_DATE
        if not isinstance(date, str | datetime):
            raise TypeError(f"logical_date must be a datetime or text, not {date!r}.")
        if recursion_depth != _DEFAULT_RECURSION_DEPTH:
            warn("recursion_depth has no effect: a clear follows each marker once.")
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.logical_date = date if isinstance(date, str) else date.isoformat()
        self.recursion_depth = recursion_depth

    def describe(self, spec: TaskSpec) -> None:
        super().describe(spec)
        spec.clears = (self.external_dag_id, self.external_task_id, self.logical_date)
        if any("{" in text and text != _SAME_DATE for text in spec.clears):
            spec.is_empty = False  # a clear reads what its attempt rendered
