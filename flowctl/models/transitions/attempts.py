"""An attempt's life after the scheduler has made it: claimed, watched, or given back."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import msgspec
import sqlalchemy as sa

from flowctl.models.columns import batches, now
from flowctl.models.database import Conn, Row
from flowctl.models.postgres.marks import often, unheard
from flowctl.models.schema.tables import attempt, dag_run, dag_version, task_instance
from flowctl.models.secrets import key_check
from flowctl.models.secrets.sealing import seal_with, unseal
from flowctl.models.transitions import (
    dags,
    inbox,
    runs,
)
from flowctl.models.transitions.code import pins
from flowctl.rules import file_waits, jobs
from flowctl.spec.code import Pin
from flowctl.spec.dag import TaskSpec
from flowctl.spec.errors import Conflict
from flowctl.spec.jobs import AttemptJob, Fired, Resume
from flowctl.spec.progress import Details, Ended, Launch, TaskChange
from flowctl.spec.states import LIVE_STATES, SUSPENDED_STATES, TaskState
from flowctl.spec.store import Held

NOBODY = "nobody"  # claims an attempt so that no worker can

_ti, _attempt = task_instance.c, attempt.c
_CURRENT = (_ti.id == sa.bindparam("ti")) & (_ti.attempt_pk == sa.bindparam("attempt"))
IS_LIVE = sa.or_(*(_ti.state == sa.literal_column(f"'{state}'") for state in sorted(LIVE_STATES)))
_AWAITS_TRIGGER = _ti.state.in_(sorted(SUSPENDED_STATES)) | (
    (_ti.state == TaskState.UP_FOR_RESCHEDULE) & _ti.wake_at.is_(None)
)
UPDATE_LIVE_TASK = task_instance.update().where(_CURRENT, IS_LIVE)
UPDATE_LIVE = attempt.update().where(_attempt.id == sa.bindparam("attempt"), _attempt.is_live)
_LIVE = (
    sa.select(
        *_attempt["id", "ti_pk", "runner_id", "holds_slot", "queued_at"],
        *_ti["dag_pk", "run_pk", "task_id", "pool", "pool_slots", "queue"],
        _attempt.executor,
    )
    .join(task_instance)
    .where(_attempt.is_live == sa.true())
)
_unlocked = attempt.alias()
_UPDATE_UNLOCKED = unheard(
    UPDATE_LIVE.where(
        sa.select(_unlocked.c.id)
        .where(_unlocked.c.id == sa.bindparam("attempt"))
        .with_for_update(skip_locked=True, key_share=True)
        .exists()
    )
)
_HELD = sa.select(_attempt.id, _attempt.stop, _attempt.holds_slot).where(
    _attempt.is_live == sa.true(), _attempt.runner_id == sa.bindparam("runner")
)
_AMONG = _attempt.id.in_(sa.bindparam("pks", expanding=True))
_version = dag_version.alias("version_of_run")
_LAUNCHES = often(
    runs.TASKS.add_columns(_attempt.id.label("attempt"), dag_run.c.version_pk)
    .add_columns(_attempt.try_number.label("attempt_try"), _attempt.snapshot)
    .add_columns(pins.PATH.label("path"), dag_version.c.snapshot_pk)
    .add_columns(
        sa.select(_version.c.digest).where(_version.c.id == dag_run.c.version_pk).label("spec")
    )
    .join(attempt, _attempt.ti_pk == _ti.id)
    .outerjoin(dag_version, dag_version.c.id == _attempt.version_pk)
    .where(_AMONG)
)
_ENDINGS = often(
    sa.select(*_attempt["id", "ti_pk", "is_live", "holds_slot"])
    .add_columns(*_ti["run_pk", "attempt_pk", "state", "wake_at", "resume", "skips"])
    .join(task_instance)
    .where(_AMONG)
)
_LAST_INDEX = often(
    sa.select(_ti.map_index)
    .where(_ti.run_pk == sa.bindparam("run"), _ti.task_id == sa.bindparam("task"))
    .where(_ti.iteration == sa.bindparam("iteration"))
    .where(_ti.state.is_(None) | (_ti.state != TaskState.REMOVED))
    .order_by(_ti.map_index.desc())
    .limit(sa.literal_column("1"))
)
_TASK_OF = sa.select(_attempt.ti_pk).where(_attempt.id == sa.bindparam("attempt"))
_NOW = sa.bindparam("now", type_=_ti.start_date.type)
_BEGIN_TASK = unheard(
    task_instance.update()
    .where(
        _ti.id == _TASK_OF.scalar_subquery(),
        _ti.attempt_pk == sa.bindparam("attempt"),
        _ti.state == TaskState.QUEUED,
    )
    .values(
        state=TaskState.RUNNING,
        reason=None,
        updated_at=_NOW,
        # A first attempt's try starts now, not when it was published.
        start_date=sa.case((_ti.resume.is_(None), _NOW), else_=_ti.start_date),
    )
)
_CLAIM = often(
    UPDATE_LIVE.where(_attempt.runner_id.is_(None) | (_attempt.runner_id == sa.bindparam("runner")))
)


def seal_resume(conn: Conn, resume: Resume) -> str:
    return seal_with(key_check.key(conn), msgspec.json.encode(resume).decode())


def open_resume(sealed: str) -> Resume:
    return msgspec.json.decode(unseal(sealed, "The state of a waiting task"), type=Resume)


def launches(conn: Conn, attempt_pks: Collection[int]) -> list[Launch]:
    """What a runner needs for each attempt, for one that has only the ids."""
    found = []
    for batch in batches(attempt_pks):
        for row in conn.execute(_LAUNCHES, {"pks": batch}).all():
            spec, run = dags.spec(conn, row.version_pk, row.spec), runs.by_pk(conn, row.run_pk)
            if run is None:
                continue
            ti = msgspec.structs.replace(runs.task_info(row), try_number=row.attempt_try)
            length = _map_length(conn, row) if row.map_index >= 0 else None
            task = dags.tasks(spec).get(row.task_id) or TaskSpec(task_id=row.task_id)
            if task.is_placed_by_code and (placed := runs.stored_placement(row.placement)):
                task = placed.applied_to(task)
            pin = Pin(row.version_pk, row.path, row.snapshot, row.snapshot_pk)
            file = jobs.pinned_file(pin, spec, run.live_files)
            job = jobs.attempt_job(
                row.attempt, file, spec, runs.run_info(run), ti, task, map_length=length
            )
            found.append(Launch(job=job, resume=row.resume))
    return found


def _map_length(conn: Conn, row: Row) -> int:
    keys = {"run": row.run_pk, "task": row.task_id, "iteration": row.iteration}
    return int(conn.scalar(_LAST_INDEX, keys) or 0) + 1


def claim(conn: Conn, attempt_pk: int, runner_id: str, hostname: str = "") -> Launch | None:
    """None if another runner has it, or it is no longer wanted. The claimant may repeat it."""
    keys, moment = {"attempt": attempt_pk}, now()
    conn.execute(_BEGIN_TASK, keys | {"now": moment})
    mine = {"runner_id": runner_id, "started_at": moment, "hostname": hostname}
    if not conn.execute(_CLAIM, keys | mine | {"runner": runner_id}).rowcount:
        return None
    return next(iter(launches(conn, [attempt_pk])), None)


def held_by(conn: Conn, runner_id: str) -> dict[int, str | None]:
    """Each live attempt of a runner, with the reason to stop it if there is one."""
    return held(conn, runner_id).stops


def held(conn: Conn, runner_id: str) -> Held:
    rows = conn.execute(_HELD, {"runner": runner_id}).all()
    return Held({row.id: row.stop for row in rows}, {row.id for row in rows if row.holds_slot})


def annotate(conn: Conn, attempt_pk: int, details: Details) -> None:
    """It passes over one that is being ended, since its result brings the same details.

    Several share a commit, so waiting could deadlock, which costs PostgreSQL a second to notice.
    """
    update = _UPDATE_UNLOCKED if conn.dialect.name == "postgresql" else UPDATE_LIVE
    conn.execute(update, {"attempt": attempt_pk} | known_details(details))


def known_details(details: Details) -> dict[str, Any]:
    return {name: value for name, value in msgspec.structs.asdict(details).items() if value}


def write_as(conn: Conn, job: AttemptJob, **values: Any) -> None:
    """Lock the task, and set `values` on it. Raises unless this is still its current attempt."""
    keys = {"ti": job.ti.pk, "attempt": job.attempt_id, "updated_at": now()}
    if not conn.execute(UPDATE_LIVE_TASK, keys | values).rowcount:
        raise Conflict("This attempt has ended, or was cleared or marked, so it cannot write.")


def touch(conn: Conn, job: AttemptJob) -> None:
    """The least write to a task and its attempt, to learn whether they can be written."""
    conn.execute(task_instance.update().where(_ti.id == job.ti.pk).values(updated_at=now()))
    conn.execute(UPDATE_LIVE, {"attempt": job.attempt_id, "is_live": True})


def explain(conn: Conn, job: AttemptJob, reason: str | None) -> None:
    """Say what a running task waits for."""
    conn.execute(UPDATE_LIVE_TASK, {"ti": job.ti.pk, "attempt": job.attempt_id, "reason": reason})


def give_back(conn: Conn, attempt_pks: Iterable[int], **values: Any) -> list[int]:
    """Undo attempts known never to have begun, at no cost in tries. Returns their runs.

    `values` are set on their tasks, which are otherwise ready to start again.
    """
    run_pks = []
    for pk in attempt_pks:
        live = (_attempt.id == pk) & _attempt.is_live
        found = conn.execute(sa.select(_ti.id, _ti.run_pk).join(attempt).where(live)).first()
        if found:
            undone = UPDATE_LIVE_TASK.values(
                state=TaskState.SCHEDULED,
                attempt_pk=0,
                try_number=_ti.try_number - sa.case((_ti.resume.is_(None), 1), else_=0),
                updated_at=now(),
            ).values({"reason": None} | values)
            conn.execute(undone, {"ti": found.id, "attempt": pk})
            conn.execute(attempt.delete().where(live))
            run_pks.append(found.run_pk)
    inbox.post(conn, "run", set(run_pks))
    return run_pks


def postpone(conn: Conn, job: AttemptJob, error: str, most: float) -> bool:
    """Give back an attempt whose DAG file did not load. False if its task has waited enough."""
    moment = now()
    keys = {"ti": job.ti.pk, "attempt": job.attempt_id}
    since = conn.scalar(sa.select(_ti.postponed_since).where(_CURRENT), keys) or moment
    pause = file_waits.next_pause((moment - since).total_seconds(), most)
    if pause is None:
        return False
    give_back(
        conn,
        [job.attempt_id],
        state=TaskState.UP_FOR_RESCHEDULE,
        reason=file_waits.reason(error, most),
        wake_at=moment + timedelta(seconds=pause),
        postponed_since=since,
    )
    return True


def take_back(conn: Conn, attempt_pks: Iterable[int]) -> None:
    """Undo those of the attempts that still no worker has claimed."""
    for pk in attempt_pks:
        if claim(conn, pk, NOBODY):
            give_back(conn, [pk])


def fire(conn: Conn, job: AttemptJob, resume: Resume, fired: Fired) -> Ended | None:
    """A waiting task's trigger has ended, so the task is ready to resume."""
    values: dict[str, Any] = {"state": TaskState.SCHEDULED, "wake_at": None, "reason": None}
    with suppress(key_check.WrongKey):  # then its next attempt fails, as it cannot open its state
        resume = msgspec.structs.replace(resume, event=fired.event, error=fired.error)
        values["resume"] = seal_resume(conn, resume)
    waiting = task_instance.update().where(_CURRENT, _AWAITS_TRIGGER)
    keys = {"ti": job.ti.pk, "attempt": job.attempt_id, "updated_at": now(), "ready_at": now()}
    conn.execute(waiting, keys | values)
    return next(iter(endings(conn, [job.attempt_id])[0]), None)


def endings(conn: Conn, attempt_pks: Collection[int]) -> tuple[list[Ended], dict[int, bool]]:
    """How these attempts ended, and for those still live, whether each holds its slot."""
    ended, live = [], {}
    for batch in batches(attempt_pks):
        for row in conn.execute(_ENDINGS, {"pks": batch}):
            if row.is_live:
                live[row.id] = row.holds_slot
                continue
            change = None
            if row.attempt_pk == row.id:
                state, skips = row.state and TaskState(row.state), json.loads(row.skips or "[]")
                change = TaskChange(
                    state=state, wake_at=row.wake_at, resume=row.resume, skips=skips
                )
            ended.append(
                Ended(attempt_id=row.id, run_pk=row.run_pk, ti_pk=row.ti_pk, change=change)
            )
    return ended, live


def live(conn: Conn, run_pk: int | None = None) -> list[Row]:
    """Live attempts, with what each counts against."""
    return list(conn.execute(_LIVE if run_pk is None else _LIVE.where(_ti.run_pk == run_pk)))


def store_of(conn: Conn, ti_pk: int) -> str:
    return conn.scalar(sa.select(_ti.store).where(_ti.id == ti_pk)) or "{}"


def set_store(conn: Conn, ti_pk: int, value: str) -> None:
    conn.execute(task_instance.update().where(_ti.id == ti_pk).values(store=value))
