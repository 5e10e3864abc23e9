"""Records how an attempt ended, with all that follows from it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec
import sqlalchemy as sa

from flowctl.config import settings
from flowctl.models.columns import now
from flowctl.models.database import Conn
from flowctl.models.postgres.marks import often
from flowctl.models.row_writes import Update
from flowctl.models.schema.tables import attempt, task_instance
from flowctl.models.transitions import (
    approvals,
    assets,
    attempts,
    external_xcoms,
    items,
    log_uploads,
    loops,
    observed,
    outbox,
    xcoms,
)
from flowctl.rules import retries
from flowctl.spec.jobs import AttemptJob, Result
from flowctl.spec.progress import Details, Ended, Succeeded, TaskChange
from flowctl.spec.states import TaskState

_ti, _attempt = task_instance.c, attempt.c
_STOP = sa.select(_attempt.stop).where(_attempt.id == sa.bindparam("attempt"))
_TRY_ENDING_TASK, _TRY_ENDING_ATTEMPT = (
    often(attempts.UPDATE_LIVE_TASK),
    often(attempts.UPDATE_LIVE),
)
_END_TASK = Update(task_instance, _ti.attempt_pk == sa.bindparam("attempt"), attempts.IS_LIVE)
_END_ATTEMPT = Update(attempt, _attempt.is_live)


def finish(
    conn: Conn,
    job: AttemptJob,
    result: Result,
    *,
    details: Details | None = None,
    runner_id: str | None = None,
    pushed: bool = True,
) -> tuple[Ended, bool]:
    """Record a result with all that it causes. Also says whether a delivery fell due.

    `pushed` is whether the attempt may have stored XComs.
    """
    values = _task_values(conn, job, result, now())
    keys = {"ti": job.ti.pk, "attempt": job.attempt_id}
    current = conn.execute(_TRY_ENDING_TASK, keys | values).rowcount
    closing = _attempt_values(result, details, values)
    if not current:
        stop = conn.scalar(_STOP, {"attempt": job.attempt_id})
        closing |= {"state": TaskState.FAILED, "reason": f"stopped: {stop}"}
    closed = conn.execute(_TRY_ENDING_ATTEMPT, {"attempt": job.attempt_id} | closing).rowcount
    uploads = bool(closed) and _follow_closing(conn, job, result)
    if not current:  # it was taken over, or this is a repeat after a lost reply
        gone = Ended(attempt_id=job.attempt_id, run_pk=job.run.pk, ti_pk=job.ti.pk, change=None)
        return next(iter(attempts.endings(conn, [job.attempt_id])[0]), gone), True
    xcoms.put(conn, job.ti.pk, result.xcoms, may_exist=pushed or job.resume is not None)
    ended, due = _follow_result(conn, job, result, values, runner_id)
    return ended, due or uploads


def finish_all(conn: Conn, successes: Sequence[Succeeded]) -> list[Ended]:
    """`finish`, with no wait for answers. Stale unless each is its task's current attempt."""
    moment = now()
    tasks, closings = [], []
    for each in successes:
        job, values = each.job, _task_values(conn, each.job, each.result, moment)
        closings.append(_attempt_values(each.result, each.details, values) | {"pk": job.attempt_id})
        tasks.append(values | {"pk": job.ti.pk, "attempt": job.attempt_id})
    _END_TASK.send(conn, tasks)
    _END_ATTEMPT.send(conn, closings)
    for each in successes:
        _follow_closing(conn, each.job, each.result)
    rewritten = {each.job.ti.pk for each in successes if each.pushed or each.job.resume}
    xcoms.put_all(conn, {each.job.ti.pk: each.result.xcoms for each in successes}, rewritten)
    return [
        _follow_result(conn, each.job, each.result, values, None)[0]
        for each, values in zip(successes, tasks, strict=True)
    ]


def _task_values(conn: Conn, job: AttemptJob, result: Result, moment: datetime) -> dict[str, Any]:
    state, wake_at = result.state, result.wake_at
    if state is TaskState.FAILED and result.may_retry and retries.has_retry(job.ti):
        longest = settings.current().seconds("core", "max_task_retry_delay")
        wait = timedelta(seconds=retries.delay(job.task.retry, job.ti, longest))
        state, wake_at = TaskState.UP_FOR_RETRY, wake_at or moment + wait
    elif state is TaskState.FAILED:
        wake_at = None
    resume = attempts.seal_resume(conn, result.resume) if result.resume else None
    return {
        "state": state,
        "reason": result.reason,
        "end_date": None if resume else moment,
        "wake_at": wake_at,
        "postponed_since": None,
        "resume": resume,
        "skips": json.dumps(result.skip) if result.skip else None,
        "updated_at": moment,
    } | ({"map_label": result.map_label} if result.map_label else {})


def _attempt_values(
    result: Result, details: Details | None, of_task: dict[str, Any]
) -> dict[str, Any]:
    return {
        "state": of_task["state"],
        "reason": result.reason,
        "is_live": False,
        "ended_at": of_task["updated_at"],
        "cpu_seconds": result.cpu_seconds,
        "peak_memory": result.peak_memory,
        **({"links": json.dumps(result.links)} if result.links else {}),
        **(attempts.known_details(details) if details else {}),
    }


def _follow_closing(conn: Conn, job: AttemptJob, result: Result) -> bool:
    """Even for a result that is dropped, whose XComs are then purged. True if an upload is due."""
    uploads = log_uploads.request(conn, job)
    external_xcoms.record(conn, job, result.xcoms)
    return uploads


def _follow_result(
    conn: Conn, job: AttemptJob, result: Result, stored: dict[str, Any], runner_id: str | None
) -> tuple[Ended, bool]:
    state, wake_at, resume = stored["state"], stored["wake_at"], stored["resume"]
    if state is TaskState.SUCCESS:
        items.follow_rerun(conn, job)
        if result.repeats:
            loops.repeat(conn, job)
    elif result.question:
        approvals.ask(conn, job, result.question, wake_at)
    due = bool(job.listeners) and _tell_listeners(conn, job, result, state, runner_id)
    if result.assets:
        assets.add_outlet_events(conn, job, result.assets)
    due |= outbox.task_ended(
        conn,
        job.run.pk,
        job.ti,
        job.task,
        state,
        result.reason or "",
        job.attempt_id,
        called=result.callback == "done",
        runner_id=runner_id if result.callback == "next" else None,
    )
    change = TaskChange(state=state, wake_at=wake_at, resume=resume, skips=result.skip)
    return Ended(attempt_id=job.attempt_id, run_pk=job.run.pk, ti_pk=job.ti.pk, change=change), due


def _tell_listeners(
    conn: Conn, job: AttemptJob, result: Result, state: TaskState, runner_id: str | None
) -> bool:
    """Returns whether the deliverer may have something to do."""
    ti = msgspec.structs.replace(job.ti, state=state, end_date=now())
    told = conn, job.listeners, job.run, ti, result.reason or "", job.attempt_id
    if not result.tells_listeners:
        return observed.task_ended(*told) or bool(result.assets)
    if runner_id:  # the row holds the run's later events back, and matters if the process dies
        observed.task_ended(*told, runner_id=runner_id, is_inline=True)
    return bool(result.assets)
