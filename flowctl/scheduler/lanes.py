"""Starts queued runs as far as `max_active_runs` allows, and tells the rest why they wait."""

from __future__ import annotations

import heapq

from flowctl.models.transitions import scheduling
from flowctl.scheduler import past, runs
from flowctl.scheduler.board import Board
from flowctl.scheduler.state import Dag, Lane

_AT_ONCE = 16  # then other DAGs have their turn


def review(board: Board, dag: Dag) -> None:
    for backfill_pk, lane in list(dag.lanes.items()):
        if backfill_pk and not (lane or lane.early):
            scheduling.complete_backfills(board.journal.write(), backfill_pk)
            del dag.lanes[backfill_pk]
        elif lane.waiting:
            if backfill_pk and lane.backfill is None:
                lane.backfill = scheduling.backfill_of(board.journal.read(), backfill_pk)
            _explain(board, lane, _closed(dag, lane) or _fill(board, dag, lane))


def _closed(dag: Dag, lane: Lane) -> str | None:
    if dag.row.is_stale:
        return f"the DAG's file, {dag.row.path}, is gone, has an error or no longer defines it"
    if lane.backfill:
        return "its backfill is paused" if lane.backfill.is_paused else None
    return "the DAG is paused" if dag.row.is_paused else None


def _fill(board: Board, dag: Dag, lane: Lane) -> str | None:
    """Returns why any runs that are left must wait."""
    if dag.row.path in board.unread:
        return "the DAG's file has changed, and is being read"
    most = (lane.backfill or board.spec(dag)).max_active_runs
    for _ in range(_AT_ONCE):
        if not lane.waiting:
            return None
        if len(lane.running) < most:
            while lane.waiting.get((first := heapq.heappop(lane.heap)).pk) is not first:
                pass
            runs.start(board, dag, lane, first.pk)
        elif not _swap(board, dag, lane):
            whose = "the backfill's" if lane.backfill else "the DAG's"
            return f"{whose} max_active_runs is reached ({most} of {most} runs running)"
    board.review(dag)
    return None


def _swap(board: Board, dag: Dag, lane: Lane) -> bool:
    """A run that only waits for the past must not keep an earlier run from starting."""
    if not dag.past_waits or board.to_judge:
        if dag.past_waits:
            board.review(dag)  # once every verdict is in
        return False
    earliest = min(lane.waiting.values(), key=lambda entry: entry.sort_date)
    later = [run for run in lane.running.values() if run.row.sort_date > earliest.sort_date]
    for run in sorted(later, key=lambda run: run.row.sort_date, reverse=True):
        if past.stalled(dag, run):
            runs.give_way(board, run)
            runs.start(board, dag, lane, earliest.pk)
            return True
    return False


def _explain(board: Board, lane: Lane, reason: str | None) -> None:
    if not lane.waiting:
        lane.heap.clear()
        lane.unexplained.clear()
    elif reason:
        pks = (
            lane.waiting.keys() if reason != lane.reason else lane.unexplained & lane.waiting.keys()
        )
        if pks:
            scheduling.explain_runs(board.journal.write(), pks, reason)
        lane.reason, lane.unexplained = reason, set()
