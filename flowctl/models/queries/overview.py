"""What the pages show of DAGs and runs. No query here reads more history than it returns."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from flowctl.models.database import Conn, Row
from flowctl.models.schema.tables import attempt, dag, dag_run, dag_tag, task_instance, xcom
from flowctl.models.transitions.runs import RUNS
from flowctl.spec.states import ACTIVE_RUN_STATES, RunState, TaskState

_run, _ti = dag_run.c, task_instance.c
_NEWEST_FIRST = _run.sort_date.desc(), _run.id.desc()
# As an expression, the state cannot lead the planner to its index, which spans all history.
_TASK_STATE = _ti.state.concat("")
_BRIEF = _run["id", "dag_pk", "run_id", "state", "sort_date", "start_date", "end_date"]
# A task that was ruled out has dates too.
_BEGAN = _ti.start_date.is_not(None) & ((_ti.try_number > 0) | _TASK_STATE.in_([TaskState.SUCCESS]))
_OF_RUN = _ti.run_pk == sa.bindparam("run")
_STATE_COUNTS = (
    sa.select(_ti.task_id, _ti.state, sa.func.count())
    .where(_OF_RUN)
    .group_by(_ti.task_id, _ti.state)
)


def _last_ended(order: sa.ColumnElement[Any], column: sa.ColumnElement[Any]) -> Any:
    ended = sa.select(column).where(_run.dag_pk == dag.c.id, _run.end_date.is_not(None))
    return ended.order_by(order.desc()).limit(1).scalar_subquery()


_IF_FAILED = sa.case((_run.state == RunState.FAILED, _run.id))
_FAILED_LAST = sa.select(
    dag.c.id,
    sa.func.coalesce(
        _last_ended(_run.end_date, _IF_FAILED), _last_ended(_run.sort_date, _IF_FAILED)
    ),
).where(~dag.c.is_stale)
_FAILING_NOW = sa.select(_run.dag_pk, _run.id).where(
    _run.state == RunState.RUNNING,
    sa.exists().where(_ti.run_pk == _run.id, _TASK_STATE.is_not_distinct_from(TaskState.FAILED)),
)


def failing(conn: Conn) -> dict[int, int]:
    """For each DAG in trouble, the key of the run that shows it.

    That is a run under way with a failed task, or else a failed run that no other has ended
    after, or that is the latest by date.
    """
    rows = (*conn.execute(_FAILED_LAST), *conn.execute(_FAILING_NOW.order_by(_run.id)))
    return {dag_pk: run_pk for dag_pk, run_pk in rows if run_pk}


def running(conn: Conn) -> set[int]:
    """The keys of the DAGs that have a run under way."""
    return set(conn.scalars(sa.select(_run.dag_pk).where(_run.state.in_(ACTIVE_RUN_STATES))))


def failed_tasks(conn: Conn, run_pk: int, limit: int) -> list[Row]:
    """The first to fail comes first: it is the likeliest cause."""
    failed = sa.select(*_ti["task_id", "map_index", "reason", "end_date"])
    failed = failed.where(_ti.run_pk == run_pk, _TASK_STATE.in_([TaskState.FAILED]))
    return list(conn.execute(failed.order_by(_ti.end_date, _ti.id).limit(limit)))


@functools.cache
def _recent(dags: int, each: int) -> sa.CompoundSelect[Any]:
    """One short walk of an index for each DAG. A window function would read all their runs."""
    walks = (
        sa.select(*_BRIEF).where(_run.dag_pk == sa.bindparam(f"dag{n}")).order_by(*_NEWEST_FIRST)
        for n in range(dags)
    )
    return sa.union_all(*(sa.select(walk.limit(each).subquery()) for walk in walks))


def recent_runs(conn: Conn, dag_pks: Sequence[int], each: int) -> dict[int, list[Row]]:
    """Oldest first."""
    found = defaultdict(list)
    if dag_pks:
        keys = {f"dag{n}": pk for n, pk in enumerate(dag_pks)}
        rows = conn.execute(_recent(len(dag_pks), each), keys)
        for row in sorted(rows, key=lambda row: (row.sort_date, row.id)):
            found[row.dag_pk].append(row)
    return found


def tag_names(conn: Conn) -> list[str]:
    used = sa.select(dag_tag.c.name).join(dag).where(~dag.c.is_stale).distinct()
    return list(conn.scalars(used.order_by(dag_tag.c.name)))


def runs_beside(
    conn: Conn, dag_pk: int, limit: int, anchor: tuple[datetime, int] | None, later: bool = False
) -> list[Row]:
    """The runs just before a run's date and key, or just after them, nearest first."""
    query = RUNS.where(_run.dag_pk == dag_pk).limit(limit)
    if anchor:
        date, pk = anchor
        # The first test alone gives every database a range of the index.
        if later:
            query = query.where(_run.sort_date >= date, (_run.sort_date > date) | (_run.id > pk))
        else:
            query = query.where(_run.sort_date <= date, (_run.sort_date < date) | (_run.id < pk))
    order = (_run.sort_date, _run.id) if later else _NEWEST_FIRST
    return list(conn.execute(query.order_by(*order)))


def state_counts(conn: Conn, run_pk: int) -> Sequence[Row]:
    """Rows of task id, state and count."""
    return conn.execute(_STATE_COUNTS, {"run": run_pk}).all()


def first_instances(conn: Conn, run_pks: Collection[int], task_id: str, limit: int) -> list[Row]:
    query = sa.select(*_ti["run_pk", "map_index", "map_label", "state"]).where(
        _ti.run_pk.in_(run_pks), _ti.task_id == task_id, _ti.map_index.between(0, limit - 1)
    )
    return list(conn.execute(query.order_by(_ti.run_pk)))


def task_seconds(conn: Conn, run_pk: int) -> dict[str, float]:
    span = sa.select(_ti.task_id, sa.func.min(_ti.start_date), sa.func.max(_ti.end_date))
    ran = _BEGAN & _ti.end_date.is_not(None)
    rows = conn.execute(span.where(_OF_RUN, ran).group_by(_ti.task_id), {"run": run_pk})
    return {task_id: max(0.0, (end - start).total_seconds()) for task_id, start, end in rows}


def task_ends(conn: Conn, run_pk: int, now: datetime) -> dict[str, datetime]:
    """When each task that began had ended, or `now` if it has not."""
    going = sa.func.count() - sa.func.count(_ti.end_date)
    query = sa.select(_ti.task_id, sa.func.max(_ti.end_date), going).where(_OF_RUN, _BEGAN)
    rows = conn.execute(query.group_by(_ti.task_id), {"run": run_pk})
    return {task_id: now if unfinished else end for task_id, end, unfinished in rows}


def timeline(conn: Conn, run_pk: int, limit: int, offset: int) -> list[Row]:
    """A run's task instances in the order that they began."""
    names = "id", "task_id", "map_index", "map_label", "state", "reason", "try_number"
    query = sa.select(*_ti[names], *_ti["ready_at", "start_date", "end_date"]).where(_OF_RUN)
    query = query.order_by(_ti.start_date.is_(None), _ti.start_date, _ti.id)
    return list(conn.execute(query.limit(limit).offset(offset), {"run": run_pk}))


def attempt_times(conn: Conn, ti_pks: Collection[int], since: datetime | None) -> list[Row]:
    names = "ti_pk", "try_number", "state", "reason", "waited_for"
    query = sa.select(*attempt.c[names], *attempt.c["ready_at", "started_at", "ended_at"])
    query = query.where(attempt.c.ti_pk.in_(ti_pks)).order_by(attempt.c.id)
    return list(conn.execute(query.where(attempt.c.queued_at >= since) if since else query))


def xcoms(conn: Conn, ti_pk: int, longest: int, limit: int, offset: int) -> list[Row]:
    """Rows of key, created_at, secret_spans and value, but for a value longer than `longest`."""
    value = sa.case((sa.func.length(xcom.c.value) <= longest, xcom.c.value)).label("value")
    query = sa.select(*xcom.c["key", "created_at", "secret_spans"], value).where(
        xcom.c.ti_pk == ti_pk
    )
    return list(conn.execute(query.order_by(xcom.c.key).limit(limit).offset(offset)))
