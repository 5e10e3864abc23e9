"""Clearing and marking: the transitions that come from outside the scheduler.

Each raises its run's revision first. That locks the run, and fails any scheduler write that was
decided on what was there before.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sa

from flowctl.models import callbacks, dags, inbox, runs
from flowctl.models.columns import batches, now
from flowctl.models.database import Conn, Row
from flowctl.models.tables import attempt, dag, dag_file, dag_run, task_instance, xcom
from flowctl.spec.errors import NotFound
from flowctl.spec.states import (
    ACTIVE_RUN_STATES,
    FAILED_STATES,
    FINISHED_STATES,
    LIVE_STATES,
    RunState,
    TaskState,
)

_ti = task_instance.c
_UNFINISHED = _ti.state.is_(None) | _ti.state.not_in(FINISHED_STATES)
_UNDER_WAY = _ti.state.in_({*LIVE_STATES, TaskState.DEFERRED, TaskState.UP_FOR_RESCHEDULE})
# With no attempt of its own, a task ignores whatever its old attempt still reports.
_DETACHED = {"attempt_pk": 0, "resume": None, "wake_at": None}


def lock(conn: Conn, run_pk: int) -> Row:
    """Take a run for a change, and tell the scheduler."""
    revised = {"revision": dag_run.c.revision + 1, "updated_at": now()}
    conn.execute(dag_run.update().where(dag_run.c.id == run_pk).values(revised))
    run = runs.by_pk(conn, run_pk)
    if run is None:
        raise NotFound("The run has been deleted.")
    inbox.post(conn, "run", [run_pk])
    return run


def clear(conn: Conn, run_pk: int, ti_pks: Collection[int] | None, reason: str) -> None:
    """Have tasks run again, on the newest version of their DAG. None is the whole run."""
    run = lock(conn, run_pk)
    newest = conn.execute(sa.select(dag.c.version_pk).where(dag.c.id == run.dag_pk)).scalar_one()
    specs = {task.task_id: task for task in dags.spec(conn, newest).tasks}
    found = conn.execute(sa.select(_ti.id, _ti.task_id).where(_ti.run_pk == run_pk)).all()
    wanted = None if ti_pks is None else set(ti_pks)
    alike: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for pk, task_id in found:
        if wanted is None or pk in wanted:
            task = specs.get(task_id)
            copied = tuple(runs.placement(task).items()) if task else ()
            alike[task.retry.retries if task else 0, copied].append(pk)
    blank = dict.fromkeys(("state", "reason", "ready_at", "start_date", "end_date", "skips"))
    for (retries, copied), pks in alike.items():
        values = blank | dict(copied) | {"max_tries": _ti.try_number + retries, "store": None}
        _take_over(conn, pks, values, reason)
        for batch in batches(pks):  # a task that is skipped this time must not pass on old values
            conn.execute(xcom.delete().where(xcom.c.ti_pk.in_(batch)))
    runs.move_to_version(conn, run, newest)
    _reopen(conn, run, clear_number=run.clear_number + 1)


def mark(conn: Conn, run_pk: int, ti_pks: Collection[int], state: TaskState, reason: str) -> None:
    """End tasks by hand. Downstream tasks that their failure had ruled out are judged again."""
    run = lock(conn, run_pk)
    spec = dags.spec(conn, run.version_pk)
    wanted = set(ti_pks)
    rows = conn.execute(runs.TASKS.where(_ti.run_pk == run_pk)).all()
    changed = [row for row in rows if row.id in wanted and row.state != state]
    if not changed:
        return
    _end(conn, run, changed, state, reason)
    if state not in FAILED_STATES:
        below: set[str] = set()
        pending = [row.task_id for row in changed]
        while pending:
            fresh = set(spec.downstream.get(pending.pop(), ())) - below
            below |= fresh
            pending += fresh
        freed = [
            row.id
            for row in rows
            if row.task_id in below and row.id not in wanted
            if row.state == TaskState.UPSTREAM_FAILED
        ]
        _take_over(
            conn, freed, dict.fromkeys(("state", "reason", "start_date", "end_date")), reason
        )
    _reopen(conn, run)


def mark_run(conn: Conn, run_pk: int, state: RunState, reason: str) -> None:
    """Success marks every task so. Failure stops what is under way and skips what is not."""
    run = lock(conn, run_pk)
    if state in ACTIVE_RUN_STATES:
        _reopen(conn, run)
        return
    if state is RunState.SUCCESS:
        others = _ti.state.is_(None) | _ti.state.not_in((TaskState.SUCCESS, TaskState.REMOVED))
        _end(conn, run, _tasks(conn, run, others), TaskState.SUCCESS, reason)
    else:
        halt(conn, run, reason)
    ended = {"state": state, "reason": reason, "end_date": now()}
    conn.execute(dag_run.update().where(dag_run.c.id == run_pk), ended)


def halt(
    conn: Conn,
    run: Row,
    reason: str,
    sparing: Collection[str] = (),
    under_way: TaskState = TaskState.FAILED,
    stateless: bool = True,
) -> None:
    """End a locked run's tasks that are under way, and skip those that have not begun.

    Without `stateless`, those that have no state get only the reason.
    """
    waiting = _UNFINISHED
    if not stateless:
        blank = task_instance.update().where(_ti.run_pk == run.id, _ti.state.is_(None))
        conn.execute(blank.values(reason=reason, updated_at=now()))
        waiting &= _ti.state.is_not(None)
    for which, state in (_UNDER_WAY, under_way), (waiting, TaskState.SKIPPED):
        rows = [row for row in _tasks(conn, run, which) if row.task_id not in sparing]
        _end(conn, run, rows, state, reason)


def _tasks(conn: Conn, run: Row, which: sa.ColumnElement[bool]) -> list[Row]:
    return list(
        conn.execute(
            runs.TASKS.where(_ti.run_pk == run.id, which).with_for_update(of=task_instance)
        )
    )


def _end(conn: Conn, run: Row, rows: list[Row], state: TaskState, reason: str) -> None:
    values = {"state": state, "reason": reason, "end_date": now(), "skips": None}
    _take_over(conn, [row.id for row in rows], values, reason)
    specs = {task.task_id: task for task in dags.spec(conn, run.version_pk).tasks}
    for row in rows:
        # As in Airflow, only a task that was running has its callback called.
        called = row.state == TaskState.RUNNING and state is not TaskState.SKIPPED
        if called and (task := specs.get(row.task_id)):
            callbacks.owe_task(
                conn, run.id, runs.task_info(row), task, state, reason, row.attempt_pk
            )


def _take_over(conn: Conn, ti_pks: Iterable[int], values: dict[str, Any], reason: str) -> None:
    values = values | _DETACHED | {"updated_at": now()}
    for batch in batches(ti_pks):
        conn.execute(task_instance.update().where(_ti.id.in_(batch)).values(values))
        live = attempt.c.ti_pk.in_(batch) & attempt.c.is_live
        conn.execute(attempt.delete().where(live, attempt.c.runner_id.is_(None)))
        conn.execute(attempt.update().where(live, attempt.c.stop.is_(None)).values(stop=reason))


def _reopen(conn: Conn, run: Row, **values: Any) -> None:
    if run.state not in ACTIVE_RUN_STATES:
        values |= {"state": RunState.QUEUED, "queued_at": now()}
        values |= dict.fromkeys(("reason", "start_date", "end_date"))
    if values:
        conn.execute(dag_run.update().where(dag_run.c.id == run.id), values)


def delete_runs(conn: Conn, run_pks: Collection[int]) -> None:
    """Runners stop attempts whose rows are gone."""
    for batch in batches(run_pks):
        conn.execute(dag_run.delete().where(dag_run.c.id.in_(batch)))
    inbox.post(conn, "run", run_pks)


def delete_dag(conn: Conn, dag_pk: int) -> None:
    """With all its history. If its file is still there, it comes back as a new DAG."""
    path = conn.scalar(sa.select(dag.c.path).where(dag.c.id == dag_pk))
    conn.execute(dag.delete().where(dag.c.id == dag_pk))
    conn.execute(dag_file.delete().where(dag_file.c.path == path))
    inbox.post(conn, "dag", [dag_pk])
