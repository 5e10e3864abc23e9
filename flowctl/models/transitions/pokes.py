"""A sensor that keeps its process between pokes, and holds its slots only during them.

Its runner releases the slots, and sets the task's `wake_at` to the time of the next poke. From then
on the scheduler queues it like any ready task, and hands the slots back by setting `holds_slot`.
"""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from flowctl.models.columns import batches, now
from flowctl.models.database import Conn
from flowctl.models.schema.tables import attempt, pool, task_instance
from flowctl.spec.dag import DEFAULT_POOL
from flowctl.spec.jobs import AttemptJob
from flowctl.spec.states import TaskState

_ti, _attempt = task_instance.c, attempt.c
_LIVE = _attempt.is_live == sa.true()
_AMONG = _attempt.id.in_(sa.bindparam("pks", expanding=True))
_SET_HOLDING = attempt.update().where(_attempt.id == sa.bindparam("attempt"), _LIVE)
_UPDATE_TASK = task_instance.update().where(
    _ti.id == sa.bindparam("ti"),
    _ti.attempt_pk == sa.bindparam("attempt"),
    _ti.state == TaskState.RUNNING,
)
_PAUSED = (
    sa.select(_attempt.id, _ti.run_pk, _attempt.ti_pk, _ti.wake_at, _ti.reason)
    .join(task_instance)
    .where(_AMONG, _LIVE, ~_attempt.holds_slot, _ti.wake_at.is_not(None))
)
# A sensor keeps its place during a poke, or another could take it and cost this one its state.
_OTHER_RESIDENTS = (
    sa.select(sa.func.count())
    .select_from(attempt.join(task_instance))
    .where(_LIVE, _attempt.id != sa.bindparam("attempt"))
    .where(~_attempt.holds_slot | _ti.wake_at.is_not(None))
)
# A row that always exists, and whose lock makes workers count one at a time.
_TAKE_TURN = sa.select(pool.c.name).where(pool.c.name == DEFAULT_POOL).with_for_update()


class Pause(NamedTuple):
    """An attempt that will want its slots back."""

    attempt_pk: int
    run_pk: int
    ti_pk: int
    until: datetime
    reason: str | None


def has_room(conn: Conn, attempt_pk: int, most: int) -> bool:
    """Whether one more process may wait. If so, `pause` it in the same transaction."""
    conn.execute(_TAKE_TURN)
    return int(conn.execute(_OTHER_RESIDENTS, {"attempt": attempt_pk}).scalar_one()) < most


def pause(conn: Conn, job: AttemptJob, reason: str, until: datetime) -> None:
    keys = {"attempt": job.attempt_id}
    values = {"ti": job.ti.pk, "reason": reason, "wake_at": until, "updated_at": now()}
    conn.execute(_UPDATE_TASK, keys | values)
    conn.execute(_SET_HOLDING, keys | {"holds_slot": False})


def pauses(conn: Conn, attempt_pks: Iterable[int]) -> list[Pause]:
    found = (conn.execute(_PAUSED, {"pks": batch}).all() for batch in batches(attempt_pks))
    return [Pause(*row) for rows in found for row in rows]


def explain(conn: Conn, ti_pk: int, attempt_pk: int, reason: str | None) -> None:
    keys = {"ti": ti_pk, "attempt": attempt_pk}
    conn.execute(_UPDATE_TASK, keys | {"reason": reason, "updated_at": now()})


def grant(conn: Conn, attempt_pk: int) -> None:
    conn.execute(_SET_HOLDING, {"attempt": attempt_pk, "holds_slot": True})


def first_reschedule(conn: Conn, ti_pk: int, since_try: int) -> datetime | None:
    """When the first attempt began that was rescheduled, in that try or a later one."""
    first = sa.select(sa.func.min(_attempt.started_at)).where(
        _attempt.ti_pk == ti_pk,
        _attempt.try_number >= since_try,
        _attempt.state == TaskState.UP_FOR_RESCHEDULE,
    )
    moment: datetime | None = conn.scalar(first)
    return moment
