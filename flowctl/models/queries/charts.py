"""What the grid, the Gantt chart and the durations are drawn from: a few columns of many rows.

A task has two measures. Its *duration* is Airflow's: the latest try from start to end. Its
*running time* is the sum over all its attempts, and so holds every try and no wait.
"""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from flowctl.models import columns
from flowctl.models.queries.durations import Seconds
from flowctl.models.queries.filters import Column, Like
from flowctl.models.queries.reader import Reader, Record, select_for
from flowctl.models.queries.runs import RunRecord
from flowctl.models.queries.tasks import UNINDEXED_STATE
from flowctl.models.schema.tables import attempt, task_instance
from flowctl.spec.states import TaskState

_ti = task_instance.c
_OF_RUN = _ti.run_pk == sa.bindparam("run")
# A task that was ruled out has dates too.
_BEGAN = _ti.start_date.is_not(None) & (
    (_ti.try_number > 0) | UNINDEXED_STATE.in_([TaskState.SUCCESS])
)
_ENDS = (
    sa.select(_ti.task_id, sa.func.max(_ti.end_date), sa.func.count() - sa.func.count(_ti.end_date))
    .where(_OF_RUN, _BEGAN)
    .group_by(_ti.task_id)
)


class MappedInstance(Record, frozen=True):
    run_pk: int
    map_index: int
    map_label: str | None
    state: str | None


class TaskTimes(Record, frozen=True):
    id: int
    task_id: str
    map_index: int
    iteration: int
    map_label: str | None
    state: TaskState | None
    reason: str | None
    try_number: int
    ready_at: datetime | None
    start_date: datetime | None
    end_date: datetime | None


class AttemptTimes(Record, frozen=True):
    ti_pk: int
    try_number: int
    state: str | None
    reason: str | None
    waited_for: str | None
    ready_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


def first_instances(
    reader: Reader,
    run_pks: Collection[int],
    task_id: str,
    limit: int,
    states: Collection[str | None] | None = None,
) -> list[MappedInstance]:
    """Those at the lowest map indexes, or at the lowest that had one of the states in any run."""
    mine = _ti.run_pk.in_(run_pks) & (_ti.task_id == task_id)
    wanted: sa.ColumnElement[bool] = _ti.map_index.between(0, limit - 1)
    if states is not None:
        in_state = sa.func.coalesce(_ti.state, "").in_([state or "" for state in states])
        indexes = sa.select(_ti.map_index).distinct().where(mine, _ti.map_index >= 0, in_state)
        lowest = reader.rows(indexes.order_by(_ti.map_index).limit(limit))
        wanted = _ti.map_index.in_([index for (index,) in lowest])
    query = select_for(MappedInstance, task_instance).where(mine, wanted)
    return reader.records(MappedInstance, query.order_by(_ti.run_pk))


def first_iterations(
    reader: Reader, run_pks: Collection[int], task_id: str, limit: int
) -> list[tuple[int, int, str | None, int]]:
    """Of a task in a loop: a run, an iteration, a state, and how many instances are in it."""
    keys = _ti.run_pk, _ti.iteration, _ti.state
    mine = _ti.run_pk.in_(run_pks) & (_ti.task_id == task_id) & _ti.iteration.between(1, limit)
    rows = reader.rows(sa.select(*keys, sa.func.count()).where(mine).group_by(*keys))
    return [(run_pk, iteration, state, count) for run_pk, iteration, state, count in rows]


def _running(now: datetime) -> Column:
    """Of a group of attempts."""
    return sa.func.sum(Seconds(attempt.c.started_at, _or_else(attempt.c.ended_at, now)))


def _or_else(end: Column, now: datetime) -> Column:
    return sa.func.coalesce(end, sa.literal(now, end.type))


def running_time(reader: Reader, ti_pk: int, now: datetime) -> float | None:
    [seconds] = reader.column(sa.select(_running(now)).where(attempt.c.ti_pk == ti_pk))
    return None if seconds is None else float(seconds)


def running_times(reader: Reader, run_pk: int) -> dict[str, float]:
    """Of each task that has ended. The instances of a mapped task are added up."""
    query = sa.select(_ti.task_id, sa.func.coalesce(_running(columns.now()), 0))
    query = query.select_from(task_instance.outerjoin(attempt))
    query = query.where(_OF_RUN, _BEGAN, _ti.end_date.is_not(None)).group_by(_ti.task_id)
    return {name: max(0.0, float(seconds)) for name, seconds in reader.rows(query, {"run": run_pk})}


def durations(reader: Reader, run_pk: int) -> dict[str, float]:
    """Of each task that has ended. A mapped task lasts from its first start to its last end."""
    span = sa.select(_ti.task_id, sa.func.min(_ti.start_date), sa.func.max(_ti.end_date))
    ran = _BEGAN & _ti.end_date.is_not(None)
    rows = reader.rows(span.where(_OF_RUN, ran).group_by(_ti.task_id), {"run": run_pk})
    return {task_id: max(0.0, (end - start).total_seconds()) for task_id, start, end in rows}


def task_ends(reader: Reader, run: RunRecord, now: datetime) -> dict[str, datetime]:
    """When each task that began had ended, or `now` if it has not."""
    rows = reader.shared_rows(_ENDS, run.edition, run=run.id)
    return {task_id: now if unfinished else end for task_id, end, unfinished in rows}


def timeline(
    reader: Reader,
    run_pk: int,
    limit: int,
    offset: int,
    search: str | None = None,
    sort: str | None = None,
) -> list[TaskTimes]:
    """A run's task instances as they began, or else by "name", "duration" or "running" time."""
    moment = columns.now()
    running = sa.select(_running(moment)).where(attempt.c.ti_pk == _ti.id).scalar_subquery()
    duration = Seconds(_ti.start_date, _or_else(_ti.end_date, moment))
    orders: dict[str | None, list[Column]] = {
        "name": [_ti.task_id, _ti.iteration, _ti.map_index],
        "duration": [sa.func.coalesce(duration, 0).desc()],
        "running": [sa.func.coalesce(running, 0).desc()],
    }
    query = select_for(TaskTimes, task_instance).where(_OF_RUN)
    if search:
        query = query.where(Like(search).test(_ti.task_id) | Like(search).test(_ti.map_label))
    query = query.order_by(*orders.get(sort, ()), _ti.start_date.is_(None), _ti.start_date, _ti.id)
    return reader.records(TaskTimes, query.limit(limit).offset(offset), {"run": run_pk})


def attempt_times(
    reader: Reader, ti_pks: Collection[int], since: datetime | None
) -> list[AttemptTimes]:
    query = select_for(AttemptTimes, attempt).where(attempt.c.ti_pk.in_(ti_pks))
    if since:
        query = query.where(attempt.c.queued_at >= since)
    return reader.records(AttemptTimes, query.order_by(attempt.c.id))
