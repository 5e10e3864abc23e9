"""What the metrics are made from. No query here grows with the length of history."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from datetime import datetime

import sqlalchemy as sa

from flowctl.models.columns import batches
from flowctl.models.queries.reader import Reader, Record, select_for
from flowctl.models.queries.runs import RUNS
from flowctl.models.queries.tasks import TASKS
from flowctl.models.schema.tables import attempt, dag, dag_run, task_instance
from flowctl.spec.states import ACTIVE_RUN_STATES, FINISHED_STATES, TaskState

UNDER_WAY = sorted(set(TaskState) - FINISHED_STATES - {TaskState.RESTARTING})
_PAGE = 5000

_ti, _attempt, _run = task_instance.c, attempt.c, dag_run.c


class AttemptFigures(Record, frozen=True):
    id: int
    dag_id: str
    is_live: bool
    runner_id: str | None
    state: str | None
    waited_for: str | None
    ready_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


_ATTEMPTS = select_for(AttemptFigures, attempt, dag_id=dag.c.dag_id).select_from(
    attempt.join(task_instance).join(dag, dag.c.id == _ti.dag_pk)
)


def newest_attempt(reader: Reader) -> int:
    return reader.column(sa.select(sa.func.max(_attempt.id)))[0] or 0


def live_attempts(reader: Reader) -> list[AttemptFigures]:
    return reader.records(AttemptFigures, _ATTEMPTS.where(_attempt.is_live == sa.true()))


def attempts_since(reader: Reader, after: int, also: Collection[int]) -> Iterator[AttemptFigures]:
    """One leader at a time numbers attempts, so they are committed in the order of their ids."""
    for batch in batches(also):
        yield from reader.records(AttemptFigures, _ATTEMPTS.where(_attempt.id.in_(batch)))
    newer = _ATTEMPTS.where(_attempt.id > sa.bindparam("after")).order_by(_attempt.id).limit(_PAGE)
    while found := reader.records(AttemptFigures, newer, {"after": after}):
        yield from found
        after = found[-1].id


def runs_ended(reader: Reader, after: datetime, until: datetime) -> dict[tuple[str, str], int]:
    """By DAG id and state."""
    counts = sa.select(dag.c.dag_id, _run.state, sa.func.count()).join(dag_run)
    ended = counts.where(_run.end_date > after, _run.end_date <= until)
    rows = reader.rows(ended.group_by(dag.c.dag_id, _run.state))
    return {(dag_id, state): count for dag_id, state, count in rows}


def active_runs(reader: Reader) -> dict[str, int]:
    """By state."""
    counts = RUNS.tally(reader, {"state": ACTIVE_RUN_STATES}, "state")
    return {state.value: counts.get((state,), 0) for state in ACTIVE_RUN_STATES}


def tasks_under_way(reader: Reader) -> dict[tuple[str, ...], int]:
    """By queue and state."""
    return TASKS.tally(reader, {"state": UNDER_WAY}, "queue", "state")
