"""Clearing and marking: the transitions that come from outside the scheduler.

Each raises its run's revision first. That locks the run, and fails any scheduler write that was
decided on what was there before.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from flowctl.models.columns import batches, now
from flowctl.models.database import Conn, Row
from flowctl.models.schema.tables import attempt, dag, dag_file, dag_run, task_instance, xcom
from flowctl.models.transitions import (
    attempts,
    dags,
    inbox,
    items,
    kept_xcoms,
    outbox,
    runs,
    teardowns,
)
from flowctl.rules import marks
from flowctl.rules.graph import Graph, graph_of
from flowctl.spec.errors import NotFound
from flowctl.spec.states import ACTIVE_RUN_STATES, RunState, TaskState
from flowctl.spec.stops import Stop

_ti = task_instance.c
# With no attempt of its own, a task ignores whatever its old attempt still reports.
_DETACHED = {"attempt_pk": 0, "resume": None, "wake_at": None, "postponed_since": None}
_INSTANCES = sa.select(*_ti["id", "task_id", "map_index", "state", "try_number", "is_cut_short"])
_NOT_STOPPED = {"stop": None, "stop_reason": None}


def lock(conn: Conn, run_pk: int) -> Row:
    """Take a run for a change, and tell the scheduler."""
    revised = {"revision": dag_run.c.revision + 1, "updated_at": now()}
    conn.execute(dag_run.update().where(dag_run.c.id == run_pk).values(revised))
    run = _get(conn, run_pk)
    inbox.post(conn, "run", [run_pk])
    return run


def _get(conn: Conn, run_pk: int) -> Row:
    run = runs.by_pk(conn, run_pk)
    if run is None:
        raise NotFound("The run has been deleted.")
    return run


def clear(conn: Conn, run_pk: int, ti_pks: Collection[int] | None, reason: str) -> None:
    """Have tasks run again, on the newest version of their DAG. None is the whole run.

    In a run that was stopped, the tasks that the stop skipped run too.
    """
    run = lock(conn, run_pk)
    newest = conn.execute(sa.select(dag.c.version_pk).where(dag.c.id == run.dag_pk)).scalar_one()
    graph, rows = graph_of(dags.spec(conn, newest)), _instances(conn, run)
    chosen = rows if ti_pks is None else _with_teardowns(graph, rows, set(ti_pks))
    goes_on = marks.lifts_stop(graph, {row.task_id for row in chosen})
    if goes_on:
        chosen = list({row.id: row for row in chosen + marks.resumed(graph, rows)}.values())
    _rerun(conn, run, graph, chosen, reason)
    runs.move_to_version(conn, run, newest)
    _reopen(conn, run, keep_stop=not goes_on)


def _instances(conn: Conn, run: Row) -> list[Row]:
    return list(conn.execute(_INSTANCES.where(_ti.run_pk == run.id)))


def _resume(conn: Conn, run: Row, reason: str, marked: Collection[int] = ()) -> None:
    """Have what a stop skipped run after all."""
    graph = graph_of(dags.spec(conn, run.version_pk))
    if rows := marks.resumed(graph, _instances(conn, run), marked):
        _rerun(conn, run, graph, rows, reason)


def _rerun(conn: Conn, run: Row, graph: Graph, rows: list[Row], reason: str) -> None:
    number = run.clear_number + 1
    alike: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for row in rows:
        task = graph.tasks.get(row.task_id)
        copied = tuple(runs.placement(task).items()) if task else ()
        alike[task.retry.retries if task else 0, copied].append(row.id)
    blank = dict.fromkeys(("state", "reason", "ready_at", "start_date", "end_date", "skips"))
    for (retries, copied), pks in alike.items():
        renewed = {"max_tries": _ti.try_number + retries, "store": None, "cleared_in": number}
        _take_over(conn, pks, blank | dict(copied) | renewed, reason)
    kept_xcoms.keep(conn, [row.id for row in rows if _outlives_clear(graph, row)])
    for batch in batches(row.id for row in rows):  # one that is skipped this time passes on nothing
        conn.execute(xcom.delete().where(xcom.c.ti_pk.in_(batch)))
    cleared = {row.task_id for row in rows}
    _recall(conn, run, graph.below(cleared))
    _forget_items(conn, run, graph, cleared)
    _set(conn, run, clear_number=number)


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


def _outlives_clear(graph: Graph, row: Row) -> bool:
    """Whether its XComs are to be kept: those of a setup, or a list that is expanded over."""
    task = graph.tasks.get(row.task_id)
    return task is not None and (task.is_setup or (bool(task.mapped_keys) and row.map_index < 0))


def _recall(conn: Conn, run: Row, task_ids: Collection[str]) -> None:
    """Take these tasks' attempts back from the broker, for the scheduler to judge them again."""
    unclaimed = (row for row in attempts.live(conn, run.id) if row.runner_id is None)
    attempts.take_back(conn, [row.id for row in unclaimed if row.task_id in task_ids])


def _forget_items(conn: Conn, run: Row, graph: Graph, cleared: set[str]) -> None:
    """An expansion starts afresh if its definition changed, or if nothing relies on its indexes.

    That is when all of it is to run again, and so is all that expands over it.
    """
    before = graph_of(dags.spec(conn, run.version_pk))
    afresh = {
        name
        for name, length in before.lengths.items()
        if (length, before.mapped_group.get(name))
        != (graph.lengths.get(name), graph.mapped_group.get(name))
    }
    for together in {graph.expanded_with[name] for name in cleared & graph.lengths.keys()}:
        if not items.in_use(conn, run.id, graph.expanded_from(together)):
            afresh.update(together)
    items.forget(conn, run.id, afresh)


def mark(conn: Conn, run_pk: int, ti_pks: Collection[int], state: TaskState, reason: str) -> None:
    """End tasks by hand. What their failure had ruled out, or a stop skipped, is judged again."""
    run = lock(conn, run_pk)
    graph = graph_of(dags.spec(conn, run.version_pk))
    rows = _tasks(conn, run)
    chosen = set(ti_pks)
    if plan := marks.mark(graph, rows, chosen, state):
        _carry_out(conn, run, rows, plan, reason)
        marked = {row.task_id for row in rows if plan.get(row.id)}
        if goes_on := marks.lifts_stop(graph, marked, state):
            _resume(conn, run, reason, chosen)
        # A failure does overturn a run that was marked a success.
        overturns = run.stop == Stop.SUCCESS and marks.lifts_stop(graph, marked)
        _reopen(conn, run, keep_stop=not (goes_on or overturns))


def mark_run(conn: Conn, run_pk: int, state: RunState, reason: str) -> None:
    """Stop a run as a success or a failure, or queue it to be judged again."""
    run = lock(conn, run_pk)
    if state in ACTIVE_RUN_STATES:
        _resume(conn, run, reason)
        _reopen(conn, run)
    else:
        stop_run(conn, run, Stop(state), reason)


class StopPlan(NamedTuple):
    changes: marks.Plan
    owed: set[int]  # the teardowns that run before the run ends


def plan_stop(conn: Conn, run_pk: int, stop: Stop) -> StopPlan:
    """What `stop_run` would do."""
    run = _get(conn, run_pk)
    return _plan_stop(conn, run, list(conn.execute(runs.TASKS.where(_ti.run_pk == run_pk))), stop)


def _plan_stop(conn: Conn, run: Row, rows: list[Row], stop: Stop) -> StopPlan:
    graph = graph_of(dags.spec(conn, run.version_pk))
    owed = teardowns.owed(conn, graph, run.id, stop)
    return StopPlan(marks.stop(graph, rows, stop, owed), owed)


def stop_run(conn: Conn, run: Row, stop: Stop, reason: str) -> None:
    """End a locked run's work. If teardowns are owed, the scheduler ends the run after them."""
    rows = _tasks(conn, run)
    plan = _plan_stop(conn, run, rows, stop)
    _carry_out(conn, run, rows, plan.changes, reason, is_stop=True)
    if stop is Stop.SUCCESS:  # it leaves nothing to go on with
        conn.execute(task_instance.update().where(_cut_short(run)).values(is_cut_short=None))
    if plan.owed:
        _tear_down(conn, run, stop, reason)
    else:
        ended = run.end_date or now()
        _set(conn, run, state=stop.state, reason=reason, end_date=ended, **_NOT_STOPPED)


def has_cut_short(conn: Conn, run: Row) -> bool:
    """Whether a stop has skipped some of its tasks."""
    return conn.scalar(sa.select(_ti.id).where(_cut_short(run)).limit(1)) is not None


def _cut_short(run: Row) -> sa.ColumnElement[bool]:
    return sa.and_(_ti.run_pk == run.id, _ti.is_cut_short == sa.true())


def time_out(conn: Conn, run: Row, reason: str, *, skip_stateless: bool) -> bool:
    """Skip the work of a locked run that is past its deadline. Returns whether it owes teardowns.

    If it owes none, the caller ends it. Then, without `skip_stateless`, tasks that have no state
    get only the reason.
    """
    rows = _tasks(conn, run)
    plan = _plan_stop(conn, run, rows, Stop.TIMED_OUT)
    if plan.owed:
        _tear_down(conn, run, Stop.TIMED_OUT, reason)
    elif not skip_stateless:
        blank = task_instance.update().where(_ti.run_pk == run.id, _ti.state.is_(None))
        conn.execute(blank.values(reason=reason, updated_at=now()))
        rows = [row for row in rows if row.state]
    _carry_out(conn, run, rows, plan.changes, reason, is_stop=True)
    return bool(plan.owed)


def halt(conn: Conn, run: Row, reason: str, sparing: Collection[int]) -> None:
    """Fail a locked run's tasks that are under way and skip the rest, but for those spared."""
    rows = _tasks(conn, run)
    _carry_out(conn, run, rows, marks.halt(rows, TaskState.FAILED, sparing), reason, is_stop=True)


def _tear_down(conn: Conn, run: Row, stop: Stop, reason: str) -> None:
    """The run is running from now on. In the queue, a pause or a limit could hold it back."""
    running = {"state": RunState.RUNNING, "start_date": run.start_date or now(), "end_date": None}
    _set(conn, run, stop=stop, stop_reason=reason, reason=None, **running)


def _tasks(conn: Conn, run: Row) -> list[Row]:
    """Locked, so that none can end between a plan and its commit."""
    query = runs.TASKS.where(_ti.run_pk == run.id)
    return list(conn.execute(query.with_for_update(of=task_instance)))


def _carry_out(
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
            _take_over(conn, [row.id for row in changed], blank, reason)


def _end(
    conn: Conn, run: Row, rows: list[Row], state: TaskState, reason: str, is_stop: bool
) -> None:
    """A try that had ended keeps its dates, and so its duration."""
    ended = sa.func.coalesce(_ti.end_date, sa.literal(now(), _ti.end_date.type))
    values = {"state": state, "reason": reason, "end_date": ended, "skips": None}
    cut_short = {"is_cut_short": is_stop and state is TaskState.SKIPPED}
    _take_over(conn, [row.id for row in rows], {**values, **cut_short}, reason)
    specs = graph_of(dags.spec(conn, run.version_pk)).tasks
    for row in rows:
        # As in Airflow, only a task that was running has its callback called.
        called = row.state == TaskState.RUNNING and state is not TaskState.SKIPPED
        if called and (task := specs.get(row.task_id)):
            outbox.task_ended(
                conn, run.id, runs.task_info(row), task, state, reason, row.attempt_pk
            )


def _take_over(conn: Conn, ti_pks: Iterable[int], values: dict[str, Any], reason: str) -> None:
    values = {"is_cut_short": None} | values | _DETACHED | {"updated_at": now()}
    for batch in batches(ti_pks):
        conn.execute(task_instance.update().where(_ti.id.in_(batch)).values(values))
        live = attempt.c.ti_pk.in_(batch) & attempt.c.is_live
        conn.execute(attempt.delete().where(live, attempt.c.runner_id.is_(None)))
        conn.execute(attempt.update().where(live, attempt.c.stop.is_(None)).values(stop=reason))


def _reopen(conn: Conn, run: Row, *, keep_stop: bool = False) -> None:
    """Have the scheduler look after a run again. With `keep_stop`, it ends as it was stopped."""
    values: dict[str, Any] = {}
    revived = run.stop and not keep_stop
    if revived:
        values |= _NOT_STOPPED
    elif keep_stop and run.state == RunState.FAILED and not run.stop and has_cut_short(conn, run):
        # Judged by its tasks alone, it could succeed with its work skipped.
        values |= {"stop": Stop.FAILED, "stop_reason": run.reason}
    if revived or run.state not in ACTIVE_RUN_STATES:
        values |= {"state": RunState.QUEUED, "queued_at": now()}
        values |= dict.fromkeys(("reason", "start_date", "end_date"))
    if values:
        _set(conn, run, **values)


def _set(conn: Conn, run: Row, **values: Any) -> None:
    conn.execute(dag_run.update().where(dag_run.c.id == run.id), values)


def delete_runs(conn: Conn, run_pks: Collection[int]) -> None:
    """Runners stop attempts whose rows are gone."""
    for batch in batches(run_pks):
        outbox.warn_of_loss(conn, batch)
        conn.execute(dag_run.delete().where(dag_run.c.id.in_(batch)))
    inbox.post(conn, "run", run_pks)


def delete_dag(conn: Conn, dag_pk: int) -> None:
    """With all its history. If its file is still there, it comes back as a new DAG."""
    path = conn.scalar(sa.select(dag.c.path).where(dag.c.id == dag_pk))
    conn.execute(dag.delete().where(dag.c.id == dag_pk))
    conn.execute(dag_file.delete().where(dag_file.c.path == path))
    inbox.post(conn, "dag", [dag_pk])
