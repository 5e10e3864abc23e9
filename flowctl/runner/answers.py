"""What the database says to each request of user code."""

from __future__ import annotations

import json
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from flowctl.models import (
    assets,
    attempts,
    changes,
    connections,
    dags,
    pokes,
    runs,
    variables,
    xcoms,
)
from flowctl.models.database import Conn
from flowctl.rules.new_runs import ManualRun
from flowctl.spec import requests as r
from flowctl.spec.errors import Conflict, Invalid, NotFound
from flowctl.spec.jobs import AttemptJob
from flowctl.spec.records import RunInfo
from flowctl.spec.states import FINISHED_STATES

T = TypeVar("T")

WRITES = (r.SetVariable, r.PushXCom, r.DeleteXCom, r.SetStore, r.TriggerRun, r.MarkTask, r.MarkRun)

# A wide expansion asks for one element after another of the same few values.
_recent: OrderedDict[tuple[object, ...], Any] = OrderedDict()
_recent_lock = threading.Lock()


def read(conn: Conn, request: r.Request[Any], job: AttemptJob | None) -> object:
    run_pk, ti_pk = (job.run.pk, job.ti.pk) if job else (0, 0)
    match request:
        case r.PullXComs():
            return xcoms.pull(conn, request)
        case r.PullItem():
            return _item(conn, request, run_pk)
        case r.PullLength(mapped=True):
            return len(_indexes(conn, run_pk, request.task_id, request.key))
        case r.PullLength():
            return next(iter(xcoms.lengths(conn, run_pk, request.task_id, request.key)), None)
        case r.GetVariable():
            return variables.get(conn, request.key)
        case r.ListVariables():
            return variables.keys(conn, request.prefix)
        case r.GetConnection():
            return connections.get(conn, request.conn_id)
        case r.GetStore():
            return attempts.store_of(conn, ti_pk)
        case r.GetFirstReschedule():
            return pokes.first_reschedule(conn, ti_pk, request.since_try)
        case r.GetDag():
            row = dags.find(conn, request.dag_id)
            return dags.spec(conn, row.version_pk) if row and not row.is_stale else None
        case r.GetAsset():
            return assets.find(conn, request.asset)
        case r.FindRuns():
            return runs.find(conn, request)
        case r.FindTasks():
            return runs.find_tasks(conn, request)
        case r.FindAssetEvents(asset=None):
            return assets.consumed_by(conn, request.run_pk or 0, request.limit)
        case r.FindAssetEvents() if request.asset:
            return assets.events_of(conn, request.asset, request.limit)
    raise Invalid(f"{type(request).__name__} is not available here.")


def write(conn: Conn, request: r.Request[Any], job: AttemptJob | None, *, fenced: bool) -> object:
    """A `fenced` attempt must still be the current one. Its callbacks come later, and are not."""
    by = f"task `{job.ti.task_id}` of DAG `{job.ti.dag_id}`" if job else "a callback"
    if job and fenced:
        attempts.write_as(conn, job)
    match request:
        case r.SetVariable(value=None):
            variables.delete(conn, request.key)
        case r.SetVariable():
            variables.put(conn, request.key, request.value or "", request.description)
        case r.TriggerRun():
            return trigger(conn, request, by)
        case r.MarkRun():
            changes.mark_run(conn, request.pk, request.state, f"marked {request.state} by {by}")
        case r.MarkTask():
            _mark_task(conn, request, by)
        case r.PushXCom() if job:
            xcoms.put(conn, job.ti.pk, [request.xcom])
        case r.DeleteXCom() if job:
            xcoms.delete(conn, job.ti.pk, [request.key])
        case r.SetStore() if job:
            attempts.set_store(conn, job.ti.pk, request.value)
        case _:
            raise Conflict("Only a task can store XComs or task state.")
    return None


def _remembered(key: tuple[object, ...], work_out: Callable[[], T]) -> T:
    with _recent_lock:
        found: T = _recent.pop(key) if key in _recent else work_out()
        _recent[key] = found
        if len(_recent) > 8:
            _recent.popitem(last=False)
        return found


def _indexes(conn: Conn, run_pk: int, task_id: str, key: str) -> list[int]:
    version = conn.engine, run_pk, task_id, key, runs.revision(conn, run_pk)
    return _remembered(version, lambda: xcoms.indexes(conn, run_pk, task_id, key))


def _item(conn: Conn, wanted: r.PullItem, run_pk: int) -> str | None:
    place = run_pk, wanted.task_id, wanted.key
    if wanted.mapped:
        found = _indexes(conn, *place)[wanted.index : wanted.index + 1]
        return xcoms.value(conn, *place, found[0]) if found else None

    def elements() -> list[Any]:
        whole = json.loads(xcoms.value(conn, *place) or "null")
        return whole if isinstance(whole, list) else []

    items = _remembered((conn.engine, *place, xcoms.version(conn, *place)), elements)
    return json.dumps(items[wanted.index]) if wanted.index < len(items) else None


def trigger(conn: Conn, wanted: r.TriggerRun, by: str) -> RunInfo:
    row = dags.get(conn, wanted.dag_id)
    if wanted.fail_if_paused and row.is_paused:
        raise Invalid(f"DAG {row.dag_id!r} is paused.")
    names = ("run_id", "logical_date", "data_interval", "run_after", "conf", "note")
    fields = msgspec.structs.asdict(wanted)
    request = ManualRun(triggered_by="operator", **{name: fields[name] for name in names})
    try:
        return runs.run_info(runs.trigger(conn, row, request))
    except runs.RunExists as clash:
        if not wanted.reset:
            raise Conflict(str(clash)) from None
        changes.clear(conn, clash.run.id, None, f"cleared by {by}")
        return runs.run_info(runs.get(conn, row.id, clash.run.run_id))


def _mark_task(conn: Conn, wanted: r.MarkTask, by: str) -> None:
    row = runs.task_by_pk(conn, wanted.pk)
    if row is None:
        raise NotFound("The task instance has been deleted.")
    if wanted.state is None:
        changes.clear(conn, row.run_pk, [row.id], f"cleared by {by}")
    elif wanted.state in FINISHED_STATES:
        changes.mark(conn, row.run_pk, [row.id], wanted.state, f"marked {wanted.state} by {by}")
    else:
        raise Invalid(f"A task can be cleared or given a final state, but not made {wanted.state}.")
