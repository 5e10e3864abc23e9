"""What the metrics are made from. No query here grows with the length of history."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from datetime import datetime

import sqlalchemy as sa

from flowctl.models.columns import batches
from flowctl.models.database import Conn, Row
from flowctl.models.schema.tables import attempt, dag, dag_file, dag_run, task_instance
from flowctl.spec.states import ACTIVE_RUN_STATES, FINISHED_STATES, TaskState

UNDER_WAY = sorted(set(TaskState) - FINISHED_STATES - {TaskState.RESTARTING})

_PAGE = 5000
_ti, _attempt, _run = task_instance.c, attempt.c, dag_run.c
_ATTEMPTS = (
    sa.select(*_attempt["id", "is_live", "state", "waited_for"], dag.c.dag_id)
    .add_columns(*_attempt["ready_at", "started_at", "ended_at"])
    .select_from(attempt.join(task_instance).join(dag, dag.c.id == _ti.dag_pk))
)


def newest_attempt(conn: Conn) -> int:
    return conn.scalar(sa.select(sa.func.max(_attempt.id))) or 0


def attempts_since(conn: Conn, after: int, also: Collection[int]) -> Iterator[Row]:
    """One leader at a time numbers attempts, so they are committed in the order of their ids."""
    for batch in batches(also):
        yield from conn.execute(_ATTEMPTS.where(_attempt.id.in_(batch))).all()
    newer = _ATTEMPTS.where(_attempt.id > sa.bindparam("after")).order_by(_attempt.id).limit(_PAGE)
    while rows := conn.execute(newer, {"after": after}).all():
        yield from rows
        after = rows[-1].id


def runs_ended(conn: Conn, after: datetime, until: datetime) -> list[Row]:
    """Rows of a DAG's id, a state and a count."""
    counts = sa.select(dag.c.dag_id, _run.state, sa.func.count()).join(dag_run)
    ended = counts.where(_run.end_date > after, _run.end_date <= until)
    return list(conn.execute(ended.group_by(dag.c.dag_id, _run.state)))


def active_runs(conn: Conn) -> dict[str, int]:
    counts = sa.select(_run.state, sa.func.count()).group_by(_run.state)
    found = conn.execute(counts.where(_run.state.in_(ACTIVE_RUN_STATES)))
    return dict.fromkeys(map(str, ACTIVE_RUN_STATES), 0) | {row[0]: row[1] for row in found}


def tasks_under_way(conn: Conn) -> dict[tuple[str, str], int]:
    """By queue and state."""
    counts = sa.select(_ti.queue, _ti.state, sa.func.count()).group_by(_ti.queue, _ti.state)
    found = conn.execute(counts.where(_ti.state.in_(UNDER_WAY)))
    return {(queue, state): count for queue, state, count in found}


def files(conn: Conn) -> list[Row]:
    failed = dag_file.c.error.is_not(None).label("failed")
    return list(conn.execute(sa.select(dag_file.c.path, dag_file.c.parse_seconds, failed)))
