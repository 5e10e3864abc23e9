"""Writes the states that a change gives to tasks, and stops their attempts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from flowctl.models.columns import batches, now
from flowctl.models.database import Conn, Row
from flowctl.models.schema.tables import attempt, task_instance
from flowctl.models.transitions import dags, observed, outbox, runs
from flowctl.rules import marks
from flowctl.rules.graph import graph_of
from flowctl.rules.subscriptions import TRIGGER
from flowctl.spec.events import Event
from flowctl.spec.jobs import Facts
from flowctl.spec.states import BEGUN_STATES, TaskState

_ti = task_instance.c
# With no attempt of its own, a task ignores whatever its old attempt still reports.
_DETACHED = {"attempt_pk": 0, "resume": None, "wake_at": None, "postponed_since": None}


def locked_tasks(conn: Conn, run: Row, *tests: sa.ColumnElement[bool]) -> list[Row]:
    """Locked, so that none can end between a plan and its commit."""
    query = runs.TASKS.where(_ti.run_pk == run.id, *tests)
    return list(conn.execute(query.with_for_update(of=task_instance)))


def locked_for_mark(conn: Conn, run: Row, ti_pks: Collection[int]) -> list[Row]:
    """These instances, and those that a failure ruled out. A mark changes no other."""
    # As an expression, the state cannot lead a database to its index, which spans all history.
    ruled_out = sa.func.coalesce(_ti.state, "") == TaskState.UPSTREAM_FAILED
    tests = [*(_ti.id.in_(batch) for batch in batches(sorted(ti_pks))), ruled_out]
    return list({row.id: row for test in tests for row in locked_tasks(conn, run, test)}.values())


def carry_out(
    conn: Conn, run: Row, rows: list[Row], plan: marks.Plan, reason: str, *, is_stop: bool = False
) -> None:
    alike: dict[TaskState | None, list[Row]] = defaultdict(list)
    for row in rows:
        if row.id in plan:
            alike[plan[row.id]].append(row)
    for state, changed in alike.items():
        if state:
            _end(conn, run, changed, state, reason, is_stop)
        else:
            blank = dict.fromkeys(("state", "reason", "start_date", "end_date"))
            take_over(conn, [row.id for row in changed], blank, reason)


def _end(
    conn: Conn, run: Row, rows: list[Row], state: TaskState, reason: str, is_stop: bool
) -> None:
    """A try that had ended keeps its dates, and so its duration."""
    ended = sa.func.coalesce(_ti.end_date, sa.literal(now(), _ti.end_date.type))
    values = {"state": state, "reason": reason, "end_date": ended, "skips": None}
    cut_short = {"is_cut_short": is_stop and state is TaskState.SKIPPED}
    take_over(conn, [row.id for row in rows], {**values, **cut_short}, reason)
    spec = dags.spec(conn, run.version_pk)
    specs = graph_of(spec).tasks
    for row in rows:
        # Of a stop, listeners hear only for the tasks that had begun.
        if spec.listeners and row.task_id in specs and (row.state in BEGUN_STATES or not is_stop):
            _tell_listeners(conn, spec.listeners, run, row, state, reason)
        # As in Airflow, only a task that was running has its callback called.
        called = row.state == TaskState.RUNNING and state is not TaskState.SKIPPED
        if called and (task := specs.get(row.task_id)):
            outbox.task_ended(
                conn, run.id, runs.task_info(row), task, state, reason, row.attempt_pk
            )


def tell_of_cut_tries(conn: Conn, run: Row, rows: list[Row], reason: str) -> None:
    """Before a clear. To listeners, a try that it stops has failed."""
    begun = [row.id for row in rows if row.state in BEGUN_STATES]
    if begun and (hooks := dags.spec(conn, run.version_pk).listeners):
        for batch in batches(begun):
            for row in conn.execute(runs.TASKS.where(_ti.id.in_(batch))).all():
                _tell_listeners(conn, hooks, run, row, TaskState.FAILED, reason)


def _tell_listeners(
    conn: Conn, hooks: list[str], run: Row, row: Row, state: TaskState, reason: str
) -> None:
    ti = replace(runs.task_info(row), state=state, end_date=row.end_date or now())
    observed.task_ended(conn, hooks, runs.run_info(run), ti, reason, row.attempt_pk, is_marked=True)


def take_over(conn: Conn, ti_pks: Iterable[int], values: dict[str, Any], reason: str) -> None:
    values = {"is_cut_short": None} | values | _DETACHED | {"updated_at": now()}
    for batch in batches(ti_pks):
        _owe_on_kill(conn, batch, reason)
        conn.execute(task_instance.update().where(_ti.id.in_(batch)).values(values))
        live = attempt.c.ti_pk.in_(batch) & attempt.c.is_live
        conn.execute(attempt.delete().where(live, attempt.c.runner_id.is_(None)))
        conn.execute(attempt.update().where(live, attempt.c.stop.is_(None)).values(stop=reason))


def _owe_on_kill(conn: Conn, ti_pks: Collection[int], reason: str) -> None:
    """What a trigger waits for, such as a pod, must be stopped even if no scheduler runs now."""
    query = sa.select(*_ti["id", "run_pk", "try_number", "attempt_pk", "state", "resume"])
    for row in conn.execute(query.where(_ti.id.in_(ti_pks), _ti.resume.is_not(None))).all():
        if row.state == TaskState.DEFERRED:
            about = row.run_pk, row.id, row.try_number, row.attempt_pk
            event = Event("on_kill", reason, *about, Facts(resume=row.resume))
            outbox.publish(conn, event, {TRIGGER: []}, keeps_place=False)
