"""Clearing and marking: the transitions that come from outside the scheduler.

Each raises its run's revision first. That locks the run, and fails any scheduler write that was
decided on what was there before.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sa

from flowctl.models.columns import batches, now
from flowctl.models.database import Conn, Row
from flowctl.models.schema.tables import attempt, dag, dag_file, dag_run, task_instance, xcom
from flowctl.models.transitions import attempts, callbacks, dags, inbox, items, runs, teardowns
from flowctl.rules.graph import Graph
from flowctl.spec.errors import NotFound
from flowctl.spec.states import (
    ACTIVE_RUN_STATES,
    FAILED_STATES,
    FINISHED_STATES,
    LIVE_STATES,
    RunState,
    TaskState,
)
from flowctl.spec.stops import Stop

_ti = task_instance.c
_UNFINISHED = _ti.state.is_(None) | _ti.state.not_in(FINISHED_STATES)
_UNDER_WAY = _ti.state.in_({*LIVE_STATES, TaskState.DEFERRED, TaskState.UP_FOR_RESCHEDULE})
# With no attempt of its own, a task ignores whatever its old attempt still reports.
_DETACHED = {"attempt_pk": 0, "resume": None, "wake_at": None, "postponed_since": None}
_NOT_STOPPED = {"stop": None, "stop_reason": None}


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
    graph, number = Graph(dags.spec(conn, newest)), run.clear_number + 1
    query = sa.select(*_ti["id", "task_id", "map_index"]).where(_ti.run_pk == run_pk)
    rows = list(conn.execute(query))
    if ti_pks is not None:
        rows = _with_teardowns(graph, rows, set(ti_pks))
    alike: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for row in rows:
        task = graph.tasks.get(row.task_id)
        copied = tuple(runs.placement(task).items()) if task else ()
        alike[task.retry.retries if task else 0, copied].append(row.id)
    blank = dict.fromkeys(("state", "reason", "ready_at", "start_date", "end_date", "skips"))
    for (retries, copied), pks in alike.items():
        renewed = {"max_tries": _ti.try_number + retries, "store": None, "cleared_in": number}
        _take_over(conn, pks, blank | dict(copied) | renewed, reason)
        for batch in batches(pks):  # a task that is skipped this time must not pass on old values
            conn.execute(xcom.delete().where(xcom.c.ti_pk.in_(batch)))
    cleared = {row.task_id for row in rows}
    _recall(conn, run, graph.below(cleared))
    _forget_items(conn, run, graph, cleared)
    runs.move_to_version(conn, run, newest)
    only_teardowns = bool(cleared) and cleared <= graph.setups_of.keys()
    _reopen(conn, run, keep_stop=only_teardowns, clear_number=number)


def _with_teardowns(graph: Graph, rows: list[Row], wanted: set[int]) -> list[Row]:
    """The wanted instances. What a setup among them makes again must be torn down again."""
    chosen = [row for row in rows if row.id in wanted]
    places = teardowns.places(chosen)
    return chosen + [
        row
        for row in rows
        if row.task_id in graph.setups_of and row.id not in wanted
        if places.intersection(graph.own_setups(row.task_id, row.map_index))
    ]


def _recall(conn: Conn, run: Row, task_ids: Collection[str]) -> None:
    """Take these tasks' attempts back from the broker, for the scheduler to judge them again."""
    unclaimed = (row for row in attempts.live(conn, run.id) if row.runner_id is None)
    attempts.take_back(conn, [row.id for row in unclaimed if row.task_id in task_ids])


def _forget_items(conn: Conn, run: Row, graph: Graph, cleared: set[str]) -> None:
    """An expansion starts afresh if all of it is to run again, or if its definition changed."""
    before = Graph(dags.spec(conn, run.version_pk))
    afresh = {
        name
        for name, length in before.lengths.items()
        if (length, before.lanes.get(name)) != (graph.lengths.get(name), graph.lanes.get(name))
    }
    for together in {graph.expanded_with[name] for name in cleared & graph.lengths.keys()}:
        if not items.in_use(conn, run.id, together):
            afresh.update(together)
    items.forget(conn, run.id, afresh)


def mark(conn: Conn, run_pk: int, ti_pks: Collection[int], state: TaskState, reason: str) -> None:
    """End tasks by hand. Downstream tasks that their failure had ruled out are judged again."""
    run = lock(conn, run_pk)
    graph = Graph(dags.spec(conn, run.version_pk))
    wanted = set(ti_pks)
    rows = conn.execute(runs.TASKS.where(_ti.run_pk == run_pk)).all()
    changed = [row for row in rows if row.id in wanted and row.state != state]
    if not changed:
        return
    _end(conn, run, changed, state, reason)
    marked = {row.task_id for row in changed}
    if state not in FAILED_STATES:
        below = graph.below(marked)
        freed = [
            row.id
            for row in rows
            if row.task_id in below and row.id not in wanted
            if row.state == TaskState.UPSTREAM_FAILED
        ]
        _take_over(
            conn, freed, dict.fromkeys(("state", "reason", "start_date", "end_date")), reason
        )
    _reopen(conn, run, keep_stop=marked <= graph.setups_of.keys())


def mark_run(conn: Conn, run_pk: int, state: RunState, reason: str) -> None:
    """Stop a run as a success or a failure, or queue it to be judged again."""
    run = lock(conn, run_pk)
    if state in ACTIVE_RUN_STATES:
        _reopen(conn, run)
    else:
        stop_run(conn, run, Stop(state), reason)


def stop_run(conn: Conn, run: Row, stop: Stop, reason: str) -> None:
    """End a locked run's work. If teardowns are owed, the scheduler ends the run after them.

    Success marks all the work so. Any other stop ends what is under way, and skips the rest.
    """
    graph = Graph(dags.spec(conn, run.version_pk))
    owed = teardowns.owed(conn, graph, run.id, stop)
    if stop is Stop.SUCCESS:
        others = _ti.state.is_(None) | _ti.state.not_in((TaskState.SUCCESS, TaskState.REMOVED))
        work = [row for row in _tasks(conn, run, others) if row.task_id not in graph.setups_of]
        _end(conn, run, work, TaskState.SUCCESS, reason)
    under_way = TaskState.SKIPPED if stop is Stop.TIMED_OUT else TaskState.FAILED
    halt(conn, run, reason, sparing=owed, under_way=under_way)
    if owed:
        _reopen(conn, run, keep_stop=True, stop=stop, stop_reason=reason)
    else:
        ended = {"state": stop.state, "reason": reason, "end_date": now()}
        conn.execute(dag_run.update().where(dag_run.c.id == run.id), ended | _NOT_STOPPED)


def halt(
    conn: Conn,
    run: Row,
    reason: str,
    sparing: Collection[int] = (),
    under_way: TaskState = TaskState.FAILED,
    stateless: bool = True,
) -> None:
    """End a locked run's tasks that are under way, and skip those that have not begun.

    `sparing` holds the keys of instances to leave alone. Without `stateless`, those that have no
    state get only the reason.
    """
    waiting = _UNFINISHED
    if not stateless:
        blank = task_instance.update().where(_ti.run_pk == run.id, _ti.state.is_(None))
        conn.execute(blank.values(reason=reason, updated_at=now()))
        waiting &= _ti.state.is_not(None)
    for which, state in (_UNDER_WAY, under_way), (waiting, TaskState.SKIPPED):
        rows = [row for row in _tasks(conn, run, which) if row.id not in sparing]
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


def _reopen(conn: Conn, run: Row, *, keep_stop: bool = False, **values: Any) -> None:
    """Have the scheduler look after a run again. A change to teardowns alone keeps its stop."""
    revived = run.stop and not keep_stop
    if revived:
        values |= _NOT_STOPPED
    if revived or run.state not in ACTIVE_RUN_STATES:
        values |= {"state": RunState.QUEUED, "queued_at": now()}
        values |= dict.fromkeys(("reason", "start_date", "end_date"))
    if values:
        conn.execute(dag_run.update().where(dag_run.c.id == run.id), values)


def delete_runs(conn: Conn, run_pks: Collection[int]) -> None:
    """Runners stop attempts whose rows are gone."""
    for batch in batches(run_pks):
        callbacks.warn_of_loss(conn, batch)
        conn.execute(dag_run.delete().where(dag_run.c.id.in_(batch)))
    inbox.post(conn, "run", run_pks)


def delete_dag(conn: Conn, dag_pk: int) -> None:
    """With all its history. If its file is still there, it comes back as a new DAG."""
    path = conn.scalar(sa.select(dag.c.path).where(dag.c.id == dag_pk))
    conn.execute(dag.delete().where(dag.c.id == dag_pk))
    conn.execute(dag_file.delete().where(dag_file.c.path == path))
    inbox.post(conn, "dag", [dag_pk])
