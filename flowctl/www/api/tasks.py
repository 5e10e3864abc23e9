"""The tasks of a DAG, as its file defines them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import msgspec

from flowctl.actions.relatives import must_have
from flowctl.models.queries import dags, tasks
from flowctl.spec import module_names
from flowctl.spec.dag import DagSpec, ParamSpec, TaskSpec
from flowctl.spec.errors import Invalid
from flowctl.www import access
from flowctl.www.api.lookups import Lookups
from flowctl.www.api.protocol import fields, lists
from flowctl.www.api.protocol.routing import DAG, Args, Routes

routes = Routes("tasks")

AT_VERSION = fields.schema("Query", version_number=fields.count())


class TimeDelta(msgspec.Struct, tag_field="__type", tag=True):
    days: int
    seconds: int
    microseconds: int


class Task(msgspec.Struct, kw_only=True):
    task_id: str
    task_display_name: str
    owner: str
    operator_name: str
    class_ref: dict[str, str]
    doc_md: str | None
    start_date: datetime | None
    end_date: datetime | None
    trigger_rule: str
    depends_on_past: bool
    wait_for_downstream: bool
    retries: int
    retry_delay: TimeDelta | None
    retry_exponential_backoff: float
    execution_timeout: TimeDelta | None
    queue: str
    pool: str
    pool_slots: int
    priority_weight: int
    weight_rule: str
    template_fields: list[str]
    downstream_task_ids: list[str]
    params: dict[str, Any]
    is_mapped: bool
    extra_links: list[str]
    ui_color: str | None
    ui_fgcolor: None = None


TASKS = lists.collection("tasks", Task)
_ORDERS = (
    *("task_id", "task_display_name", "owner", "operator_name", "start_date", "end_date"),
    *("trigger_rule", "retries", "queue", "pool", "pool_slots", "priority_weight", "weight_rule"),
)


def params(lookups: Lookups, specs: Mapping[str, ParamSpec]) -> dict[str, Any]:
    return {
        name: {
            "value": lookups.value(param.default or "null", name),
            "description": param.description,
            "schema": json.loads(param.schema),
        }
        for name, param in specs.items()
    }


def _delta(seconds: float | None) -> TimeDelta | None:
    if seconds is None:
        return None
    delta = timedelta(seconds=min(seconds, timedelta.max.days * 86400))
    return TimeDelta(delta.days, delta.seconds, delta.microseconds)


def _task(lookups: Lookups, spec: DagSpec, task: TaskSpec) -> Task:
    module, _, name = module_names.without_prefix(task.class_path).rpartition(".")
    return Task(
        task_id=task.task_id,
        task_display_name=task.display_name or task.task_id,
        owner=task.owner,
        operator_name=task.operator,
        class_ref={"module_path": module, "class_name": name},
        doc_md=task.doc_md,
        start_date=task.start_date or spec.schedule.start_date,
        end_date=task.end_date or spec.schedule.end_date,
        trigger_rule=task.trigger_rule,
        depends_on_past=task.depends_on_past,
        wait_for_downstream=task.wait_for_downstream,
        retries=task.retry.retries,
        retry_delay=_delta(task.retry.delay),
        retry_exponential_backoff=task.retry.backoff,
        execution_timeout=_delta(task.execution_timeout),
        queue=tasks.queue_of(task),
        pool=task.pool,
        pool_slots=task.pool_slots,
        priority_weight=task.priority_weight,
        weight_rule=task.weight_rule,
        template_fields=task.template_fields,
        downstream_task_ids=spec.downstream.get(task.task_id, []),
        params=params(lookups, spec.params | task.params),
        is_mapped=task.expand is not None,
        extra_links=task.link_names,
        ui_color=task.ui_color,
    )


@routes.get(f"{DAG}/tasks", TASKS, query=fields.schema("Query", order_by=fields.name()))
def get_tasks(dag_id: str, query: Args) -> object:
    """List a DAG's tasks."""
    order = query.get("order_by") or "task_id"
    name = order.removeprefix("-")
    if name not in _ORDERS:
        raise Invalid(f"order_by takes {', '.join(_ORDERS)}, and not {order!r}.", "order_by")
    reader = access.reader()
    spec, lookups = dags.spec(reader, dags.get(reader, dag_id)), Lookups(reader)
    found = [_task(lookups, spec, task) for task in spec.tasks]
    found.sort(key=lambda t: ((v := getattr(t, name)) is None, v), reverse=name != order)
    return TASKS(found, len(found))


@routes.get(f"{DAG}/tasks/<task_id>", Task, query=AT_VERSION)
def get_task(dag_id: str, task_id: str, query: Args) -> Task:
    """Get a task."""
    reader = access.reader()
    spec = dags.spec(reader, dags.version(reader, dag_id, query.get("version_number")))
    known = {task.task_id: task for task in spec.tasks}
    must_have(dag_id, "task", task_id, known)
    return _task(Lookups(reader), spec, known[task_id])
