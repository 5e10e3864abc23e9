"""Pools, and the tasks that hold their slots."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import sqlalchemy as sa

from flowctl.models.database import Conn, Row
from flowctl.models.queries.paging import Listing
from flowctl.models.schema.tables import attempt, pool, task_instance
from flowctl.models.transitions import inbox, runs
from flowctl.spec.states import TaskState

POOLS = Listing(sa.select(pool), order=["name"])

_ti = task_instance.c
_HOLDING = attempt.c.is_live & attempt.c.holds_slot


@dataclass
class Usage:
    """Slots, by what their tasks are doing."""

    running: int = 0
    queued: int = 0
    scheduled: int = 0
    deferred: int = 0

    def occupied(self, row: Row) -> int:
        return self.running + self.queued + (self.deferred if row.include_deferred else 0)

    def open(self, row: Row) -> int | None:
        """None if the pool has no limit."""
        return None if row.slots < 0 else max(0, int(row.slots) - self.occupied(row))


def find(conn: Conn, name: str) -> Row | None:
    return POOLS.first(conn, {"name": name})


def usage(conn: Conn) -> dict[str, Usage]:
    """By pool. An idle pool gives zeros."""
    found: dict[str, Usage] = defaultdict(Usage)
    sums = sa.select(_ti.pool, _ti.state, sa.func.sum(_ti.pool_slots)).group_by(_ti.pool, _ti.state)
    holding = _ti.id.in_(sa.select(attempt.c.ti_pk).where(_HOLDING))
    for name, state, slots in conn.execute(sums.where(holding)):
        if state == TaskState.QUEUED:
            found[name].queued += int(slots)
        else:
            found[name].running += int(slots)
    waiting = _ti.state.in_((TaskState.SCHEDULED, TaskState.DEFERRED))
    for name, state, slots in conn.execute(sums.where(waiting)):
        setattr(found[name], state, int(slots))
    return found


def holders(conn: Conn, row: Row) -> list[Row]:
    """Rows of `runs.TASKS`, oldest first."""
    mine = runs.TASKS.where(_ti.pool == row.name).order_by(_ti.id)
    found = list(conn.execute(mine.where(_ti.id.in_(sa.select(attempt.c.ti_pk).where(_HOLDING)))))
    if row.include_deferred:
        found += conn.execute(mine.where(_ti.state == TaskState.DEFERRED))
    return found


def put(conn: Conn, name: str, slots: int, description: str | None, include_deferred: bool) -> None:
    row = {"slots": slots, "description": description, "include_deferred": include_deferred}
    if not conn.execute(pool.update().where(pool.c.name == name).values(row)).rowcount:
        conn.execute(pool.insert(), row | {"name": name})
    inbox.post(conn, "pools")


def delete(conn: Conn, name: str) -> None:
    conn.execute(pool.delete().where(pool.c.name == name))
    inbox.post(conn, "pools")
