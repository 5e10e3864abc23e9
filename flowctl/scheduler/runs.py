"""A run's life in memory: reading it in, its deadlines, and its end."""

from __future__ import annotations

import heapq
import json
from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from flowctl.models import attempts, callbacks, changes, dags, runs, scheduling
from flowctl.models.database import Row
from flowctl.rules import limits
from flowctl.rules.run_graph import Node, RunGraph
from flowctl.rules.versions import dialect
from flowctl.rules.waiting import listed
from flowctl.scheduler import past, tasks
from flowctl.scheduler.board import Board
from flowctl.scheduler.state import Dag, Lane, Run, Waiting
from flowctl.spec.jobs import DagFile
from flowctl.spec.progress import Look, Reconcile
from flowctl.spec.states import ACTIVE_RUN_STATES, FINISHED_STATES, RunState, RunType, TaskState


def hold_attempts(board: Board, live: Sequence[Row]) -> None:
    """Count live attempts against their limits, whatever has become of their runs."""
    for row in live:
        board.live.add(row.id)
        uses = limits.uses(row.dag_pk, row.run_pk, row.task_id, row.pool, row.pool_slots)
        board.slots.hold(row.id, uses if row.holds_slot else ())
    if own := [row.id for row in live if row.runner_id == board.executor.runner.id]:
        board.orders.append(Reconcile(own))


def take(board: Board, pk: int, row: Row | None) -> None:
    """Replace what is remembered of a run. No row means that it has been deleted."""
    before = board.runs.get(pk)
    watched = [each for each, run in board.watched.items() if run is before] if before else []
    if before:
        board.journal.flush(before)
        for instance in before.tasks.by_pk.values():
            if instance.live_attempt:
                board.unsure.add(instance.live_attempt)
    _forget(board, pk)
    dag = row and board.dags.get(row.dag_pk)
    if row and dag:
        past.release(board, dag)
        board.journal.culprit = dag.pk
        lane = dag.lanes.setdefault(row.backfill_pk, Lane())
        board.review(dag)
        in_scope = row.backfill_pk or row.triggered_by == "operator" or not board.backfills_only
        if row.state == RunState.RUNNING and in_scope:
            load(board, dag, lane, row, before.serial if before else None)
        elif row.state in ACTIVE_RUN_STATES and in_scope:
            _queue(board, dag, lane, row)
    for attempt_pk in watched:
        if board.watched.get(attempt_pk) is before:
            tasks.unwatch(board, attempt_pk)


def _forget(board: Board, pk: int) -> None:
    if run := board.runs.pop(pk, None):
        run.dropped = True
        del run.lane.running[pk]
        board.review(run.dag)
    if place := board.queued.pop(pk, None):
        lane = place[0].lanes[place[1]]
        lane.waiting.pop(pk, None)
        lane.early.pop(pk, None)
        board.review(place[0])


def _queue(board: Board, dag: Dag, lane: Lane, row: Row) -> None:
    rank = int(row.run_type != RunType.MANUAL)
    entry = Waiting(
        row.backfill_order or 0 if row.backfill_pk else rank, row.sort_date, row.id, row.run_after
    )
    board.queued[row.id] = dag, row.backfill_pk

    def join() -> None:
        lane.early.pop(row.id, None)
        lane.waiting[row.id] = entry
        lane.unexplained.add(row.id)
        heapq.heappush(lane.heap, entry)
        board.review(dag)

    if row.run_after <= board.clock():
        join()
        return
    lane.early[row.id] = entry
    board.timers.at(row.run_after, dag.pk, lambda: lane.early.get(row.id) is entry, join)
    reason = f"it is not due until {row.run_after.isoformat()}"
    if row.reason != reason:
        scheduling.explain_runs(board.journal.write(), [row.id], reason)


def start(board: Board, dag: Dag, lane: Lane, pk: int) -> None:
    _forget(board, pk)
    conn = board.journal.read()
    row = runs.by_pk(conn, pk)
    if row is None or row.state != RunState.QUEUED:  # the inbox will say what happened
        return
    untouched = not row.revision and row.start_date is None
    if untouched and row.version_pk != dag.row.version_pk:
        runs.move_to_version(board.journal.write(), row, dag.row.version_pk)
        row = runs.by_pk(conn, pk) or row
    run = load(board, dag, lane, row, None)
    board.journal.change_run(run, state=RunState.RUNNING, start_date=board.now, reason=None)
    board.reports.append(f"Run {row.run_id} of {row.dag_id} has started.")


def load(board: Board, dag: Dag, lane: Lane, row: Row, serial: int | None) -> Run:
    conn = board.journal.read()
    # In this order, an attempt that ends between the two reads is still waited for, and heard of.
    touched = row.revision or row.start_date
    live = attempts.live(conn, row.id) if touched else []
    instances = scheduling.instances(conn, row.id)
    hold_attempts(board, live)
    live_by_task = {each.ti_pk: each.id for each in live}
    for instance in instances:
        instance.live_attempt = live_by_task.get(instance.pk, 0)
    graph, info = board.graph(dag, row.version_pk), runs.run_info(row)
    if info.state is RunState.QUEUED:
        info.state, info.start_date = RunState.RUNNING, board.now
    file = DagFile(dag.row.path, board.spec(dag).airflow_version)
    run = Run(dag, lane, row, info, file, RunGraph(graph, instances), serial or next(board.serials))
    board.runs[run.pk] = lane.running[run.pk] = run
    for instance in run.tasks.by_pk.values():
        if instance.state and not instance.outcome:
            tasks.proceed(board, run, instance)
    board.to_judge.extend((run, node, None) for node in run.tasks.nodes.values())
    if not run.tasks.unfinished:
        board.to_close[run] = None
    if graph.spec.fail_fast and touched:
        board.to_halt[run] = None
    _set_deadlines(board, run)
    return run


def _set_deadlines(board: Board, run: Run) -> None:
    def valid() -> bool:
        return not run.dropped

    seconds = run.tasks.graph.spec.dagrun_timeout
    if seconds is not None and run.info.start_date:
        deadline = run.info.start_date + timedelta(seconds=seconds)
        board.timers.at(deadline, run.dag.pk, valid, partial(_time_out, board, run, seconds))
    if run.info.run_type is RunType.SCHEDULED:
        for node in run.tasks.nodes.values():
            if node.task.sla is not None:
                deadline = run.info.run_after + timedelta(seconds=node.task.sla)
                board.timers.at(deadline, run.dag.pk, valid, partial(_check_sla, board, run, node))


def _check_sla(board: Board, run: Run, node: Node) -> None:
    task = node.task
    if not (node.own.pending or node.own.broken):
        return
    conn = board.journal.write(run)
    if not scheduling.miss_sla(conn, run.pk, task.task_id):
        return
    late = next(iter(node.instances.values()))
    allowed = timedelta(seconds=task.sla or 0)
    reason = f"task `{task.task_id}` had not succeeded within its SLA of {allowed}"
    about = {"ti_pk": late.pk, "try_number": late.try_number}
    if "sla_miss" in run.tasks.graph.spec.callbacks:
        callbacks.owe(conn, run.pk, "sla_miss", reason, **about)
    if task.email:
        callbacks.owe(conn, run.pk, "sla_miss", reason, mail_to=json.dumps(task.email), **about)
    board.orders.append(Look())
    board.reports.append(f"In run {run.info.run_id} of {run.info.dag_id}, {reason}.")


def _time_out(board: Board, run: Run, seconds: float) -> None:
    if not run.tasks.unfinished:
        return
    reason = f"the run passed its dagrun_timeout of {seconds:g} s"
    _end(board, run, reason, "timed_out")
    conn = board.journal.write(run)
    stateless = dialect(run.file.airflow_version).timeout_skips_stateless
    locked = changes.lock(conn, run.pk)
    changes.halt(conn, locked, reason, under_way=TaskState.SKIPPED, stateless=stateless)
    board.orders.append(Look())


def fail_fast(board: Board, run: Run) -> None:
    nodes = run.tasks.nodes.values()
    teardowns = {node.task.task_id for node in nodes if node.task.is_teardown}
    others = (each for each in run.tasks.by_pk.values() if each.task_id not in teardowns)
    if all(each.state in FINISHED_STATES for each in others):
        return
    board.journal.flush(run)
    if failed := scheduling.failed_since(
        board.journal.read(), run.pk, run.info.start_date or board.now
    ):
        conn = board.journal.write(run)
        reason = f"task `{failed}` failed, and the DAG has fail_fast"
        changes.halt(conn, changes.lock(conn, run.pk), reason, sparing=teardowns)
        take(board, run.pk, runs.by_pk(conn, run.pk))
        board.orders.append(Look())


def close(board: Board, run: Run) -> None:
    if run.tasks.unfinished:
        return
    failures = run.tasks.failures()
    if not failures:
        _end(board, run, None, "success")
        return
    names = listed([each.name for each in failures])
    if len(failures) > 1:
        _end(board, run, f"tasks {names} failed", "task_failure")
    else:
        board.journal.flush(run)
        cause = scheduling.reason_of(board.journal.read(), failures[0].pk)
        _end(
            board,
            run,
            f"task {names} failed: {cause}" if cause else f"task {names} failed",
            "task_failure",
        )


def _end(board: Board, run: Run, failure: str | None, word: str) -> None:
    """`word` is Airflow's, which a DAG's callback finds in `context["reason"]`."""
    journal, spec = board.journal, run.tasks.graph.spec
    state, event = (RunState.FAILED, "failure") if failure else (RunState.SUCCESS, "success")
    journal.change_run(run, state=state, reason=failure, end_date=board.now)
    journal.flush(run)
    _forget(board, run.pk)
    for attempt_pk in (
        [pk for pk, owner in board.watched.items() if owner is run] if run.tasks.unfinished else ()
    ):
        tasks.unwatch(board, attempt_pk)
    if event in spec.callbacks:
        callbacks.owe(journal.write(), run.pk, event, word)
        board.orders.append(Look())
    ending = f"failed: {failure}" if failure else "succeeded"
    board.reports.append(f"Run {run.info.run_id} of {run.info.dag_id} {ending}.")
    most = board.spec(run.dag).max_consecutive_failed_dag_runs
    if failure and most and scheduling.last_failures(journal.read(), run.dag.pk, most):
        why = f"its last {most} runs failed (max_consecutive_failed_dag_runs)"
        dags.set_paused(journal.write(), run.dag.pk, True, why)
        run.dag.row = dags.with_digests(journal.read(), [run.dag.pk])[0]
        board.to_reload.update(pk for lane in run.dag.lanes.values() for pk in lane.running)


def give_way(board: Board, run: Run) -> None:
    """Back to the queue, so that the earlier run that it waits for can have its place."""
    board.journal.change_run(run, state=RunState.QUEUED)
    take(board, run.pk, runs.by_pk(board.journal.write(run), run.pk))
