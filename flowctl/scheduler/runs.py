"""Reads runs into memory, and starts those that are queued."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from flowctl.models.database import Row
from flowctl.models.transitions import attempts, runs, scheduling
from flowctl.rules import limits
from flowctl.rules.run_graph import Instance, RunGraph
from flowctl.scheduler import endings, past, tasks
from flowctl.scheduler.board import Board, graph_of
from flowctl.scheduler.state import Dag, Lane, Run, Waiting
from flowctl.spec.dag import DagSpec
from flowctl.spec.jobs import DagFile
from flowctl.spec.progress import Reconcile
from flowctl.spec.states import ACTIVE_RUN_STATES, RunState, RunType


class Contents(NamedTuple):
    """What loading a run takes besides its row."""

    live: Sequence[Row]  # attempts
    instances: list[Instance]
    spec: DagSpec


def hold_attempts(board: Board, live: Sequence[Row]) -> None:
    """Count live attempts against their limits, whatever has become of their runs."""
    for row in live:
        board.live.add(row.id)
        uses = limits.uses(row.dag_pk, row.run_pk, row.task_id, row.pool, row.pool_slots)
        board.slots.hold(row.id, uses if row.holds_slot else ())
        if not row.holds_slot:  # it may want its slots back
            board.unsure.add(row.id)
    if own := [row.id for row in live if row.runner_id == board.executor.runner.id]:
        board.orders.append(Reconcile(own))


def take(board: Board, pk: int, row: Row | None, contents: Contents | None = None) -> None:
    """Replace what is remembered of a run. No row means that it has been deleted."""
    before = board.runs.get(pk)
    watched = [each for each, run in board.watched.items() if run is before] if before else []
    if before:
        board.journal.flush(before)
        for instance in before.tasks.by_pk.values():
            if instance.live_attempt:
                board.unsure.add(instance.live_attempt)
    board.forget_run(pk)
    dag = row and board.dags.get(row.dag_pk)
    if row and dag:
        past.release(board, dag)
        board.journal.culprit = dag.pk
        lane = dag.lanes.setdefault(row.backfill_pk, Lane())
        board.review(dag)
        in_scope = row.backfill_pk or row.triggered_by == "operator" or not board.backfills_only
        if row.state == RunState.RUNNING and in_scope:
            contents = contents or _read(board, dag, row)
            _load(board, dag, lane, row, contents, before.serial if before else None)
        elif row.state in ACTIVE_RUN_STATES and in_scope:
            _queue(board, dag, lane, row)
    for attempt_pk in watched:
        if board.watched.get(attempt_pk) is before:
            tasks.unwatch(board, attempt_pk)


def _queue(board: Board, dag: Dag, lane: Lane, row: Row) -> None:
    rank = int(row.run_type != RunType.MANUAL)
    entry = Waiting(
        row.backfill_order or 0 if row.backfill_pk else rank, row.sort_date, row.id, row.run_after
    )
    board.queued[row.id] = dag, row.backfill_pk

    def join() -> None:
        if not lane.waiting:  # so that a new leader does not write again what is stored
            lane.reason = row.reason
        if lane.early.pop(row.id, None) or row.reason != lane.reason:
            lane.unexplained.add(row.id)
        lane.waiting[row.id] = entry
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
    board.forget_run(pk)
    conn = board.journal.read()
    row = runs.by_pk(conn, pk)
    if row is None or row.state != RunState.QUEUED:  # the inbox will say what happened
        return
    if not _is_touched(row) and row.version_pk != dag.row.version_pk:
        runs.move_to_version(board.journal.write(), row, dag.row.version_pk)
        row = runs.by_pk(conn, pk) or row
    run = _load(board, dag, lane, row, _read(board, dag, row), None)
    board.journal.change_run(run, state=RunState.RUNNING, start_date=board.now, reason=None)
    board.reports.append(f"Run {row.run_id} of {row.dag_id} has started.")


def _is_touched(row: Row) -> bool:
    return bool(row.revision or row.start_date)


def _read(board: Board, dag: Dag, row: Row) -> Contents:
    conn = board.journal.read()
    live = attempts.live(conn, row.id) if _is_touched(row) else []  # first, as in `load_batch`
    return Contents(live, scheduling.instances(conn, row.id), board.spec_of(dag, row.version_pk))


def _load(
    board: Board, dag: Dag, lane: Lane, row: Row, contents: Contents, serial: int | None
) -> Run:
    live, instances, spec = contents
    hold_attempts(board, live)
    live_by_task = {each.ti_pk: each.id for each in live}
    for instance in instances:
        instance.live_attempt = live_by_task.get(instance.pk, 0)
    graph, info = graph_of(spec), runs.run_info(row)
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
    if graph.spec.fail_fast and _is_touched(row):
        board.to_halt[run] = None
    endings.set_deadlines(board, run)
    return run


def fail_fast(board: Board, run: Run) -> None:
    if endings.halt_after_failure(board, run):
        take(board, run.pk, runs.by_pk(board.journal.read(), run.pk))


def give_way(board: Board, run: Run) -> None:
    """Back to the queue, so that the earlier run that it waits for can have its place."""
    board.journal.change_run(run, state=RunState.QUEUED)
    take(board, run.pk, runs.by_pk(board.journal.write(run), run.pk))
