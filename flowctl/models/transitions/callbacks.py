"""Callbacks and mails that are owed. Each is committed with the change that caused it."""

from __future__ import annotations

import json
import logging
from collections.abc import Collection
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from flowctl.models.columns import now
from flowctl.models.database import Conn, Row
from flowctl.models.queries.paging import Listing
from flowctl.models.schema.tables import attempt, callback, dag, dag_run, task_instance
from flowctl.spec.dag import TaskSpec
from flowctl.spec.records import TaskInfo
from flowctl.spec.states import TaskState

log = logging.getLogger(__name__)

_EVENTS = {
    TaskState.SUCCESS: "success",
    TaskState.FAILED: "failure",
    TaskState.UP_FOR_RETRY: "retry",
    TaskState.SKIPPED: "skipped",
}


def owe(conn: Conn, run_pk: int, event: str, reason: str, **more: Any) -> None:
    row = {"run_pk": run_pk, "event": event, "reason": reason, "due_at": now()}
    conn.execute(callback.insert(), row | more)


def owe_task(
    conn: Conn,
    run_pk: int,
    ti: TaskInfo,
    task: TaskSpec,
    state: TaskState,
    reason: str,
    attempt_pk: int,
    *,
    called: bool = False,
    runner_id: str | None = None,
) -> bool:
    """Owe what a task's new state calls for. `runner_id` is a runner that is calling it now."""
    event = _EVENTS.get(state, "")
    about = {"ti_pk": ti.pk, "try_number": ti.try_number, "attempt_pk": attempt_pk}
    call = event in task.callbacks and not called
    if call:
        owe(conn, run_pk, event, reason, runner_id=runner_id, **about)
    wanted = {"failure": task.email_on_failure, "retry": task.email_on_retry}
    mail = bool(task.email and wanted.get(event))
    if mail:
        owe(conn, run_pk, event, reason, mail_to=json.dumps(task.email), **about)
    return mail or (call and not runner_id)


_FREE = callback.c.runner_id.is_(None)
# A stopped task's processes end, and its on_kill runs, before its callback does.
_STILL_RUNNING = sa.exists().where(attempt.c.id == callback.c.attempt_pk, attempt.c.is_live)
# Each kind has a share, so that no number of failing ones keeps another from being seen.
_KIND = callback.c.mail_to.is_(None), callback.c.failures == 0
_PLACE = sa.func.row_number().over(partition_by=_KIND, order_by=(callback.c.due_at, callback.c.id))
_WAITING = (
    sa.select(callback, _PLACE.label("place"))
    .where(_FREE, callback.c.due_at <= sa.bindparam("now"), ~_STILL_RUNNING)
    .subquery()
)
_DUE = sa.select(_WAITING).where(_WAITING.c.place <= 250).order_by(*_WAITING.c["due_at", "id"])

_NAMED = sa.select(callback, dag.c.dag_id, dag_run.c.run_id, task_instance.c.task_id).select_from(
    callback.join(dag_run)
    .join(dag)
    .outerjoin(task_instance, task_instance.c.id == callback.c.ti_pk)
)
FAILING = Listing(_NAMED.where(callback.c.failures > 0), order=["id"])


def due(conn: Conn) -> list[Row]:
    """Those that have waited longest, first."""
    return list(conn.execute(_DUE, {"now": now()}))


def claim(conn: Conn, row: Row, runner_id: str) -> bool:
    """False if another runner has it, or if it has been tried since `row` was read."""
    this = (callback.c.id == row.id) & (callback.c.failures == row.failures)
    this &= _FREE | (callback.c.runner_id == runner_id)
    return bool(conn.execute(callback.update().where(this).values(runner_id=runner_id)).rowcount)


def settle(conn: Conn, pk: int) -> None:
    conn.execute(callback.delete().where(callback.c.id == pk))


def postpone(conn: Conn, pk: int, seconds: float, error: str, only_to: list[str]) -> None:
    """`only_to` are the recipients that still lack a mail which the others have."""
    later = now() + timedelta(seconds=seconds)
    values: dict[str, Any] = {"runner_id": None, "due_at": later, "error": error}
    values["failures"] = callback.c.failures + 1
    if only_to:
        values["mail_to"] = json.dumps(only_to)
    conn.execute(callback.update().where(callback.c.id == pk).values(values))


def warn_of_loss(conn: Conn, run_pks: Collection[int]) -> None:
    """For runs that a person is deleting, with all that they still owe."""
    for row in conn.execute(_NAMED.where(callback.c.run_pk.in_(run_pks))):
        what = f"mail to {', '.join(json.loads(row.mail_to))}" if row.mail_to else "callback"
        log.warning(
            "The %s %s is given up: run %s of DAG %s is deleted.",
            row.event,
            what,
            row.run_id,
            row.dag_id,
        )


def leave_attempt(conn: Conn, attempt_pk: int, runner_id: str, *, called: bool) -> None:
    """The attempt's own process has called its callback, or has died before it could."""
    own = (callback.c.attempt_pk == attempt_pk) & (callback.c.runner_id == runner_id)
    own &= callback.c.mail_to.is_(None)
    conn.execute(
        (callback.delete() if called else callback.update().values(runner_id=None)).where(own)
    )


def release(conn: Conn, runner_id: str) -> None:
    conn.execute(callback.update().where(callback.c.runner_id == runner_id).values(runner_id=None))
