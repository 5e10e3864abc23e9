"""Derives a run afresh from the database, to catch a fault in what the scheduler remembers."""

from __future__ import annotations

from flowctl.models.transitions import runs, scheduling
from flowctl.rules.run_graph import RunGraph
from flowctl.rules.trigger_rules import Verdict
from flowctl.scheduler.board import Board
from flowctl.scheduler.state import Run
from flowctl.spec.states import LIVE_STATES, TaskState

_RUNNERS_WRITE = LIVE_STATES | {TaskState.DEFERRED}


def disagreement(board: Board, run: Run) -> str | None:
    """Call it with nothing left to judge. News that is still on its way is no disagreement."""
    conn = board.journal.read()
    board.journal.flush(run)
    stored = [
        each for each in scheduling.instances(conn, run.pk) if each.task_id in run.tasks.graph.tasks
    ]
    if runs.revision(conn, run.pk) != run.row.revision:
        board.to_reload.add(run.pk)
        return None
    if {each.pk for each in stored} != run.tasks.by_pk.keys():
        return "the database has other task instances"
    for row in stored:
        mine = run.tasks.by_pk[row.pk]
        if mine.state in _RUNNERS_WRITE:
            board.unsure.add(mine.attempt_pk)
        elif mine.state is not row.state:
            return f"`{mine.name}` is {row.state} in the database and {mine.state} in memory"
        row.state, row.live_attempt, row.skips = mine.state, mine.live_attempt, mine.skips
    fresh = RunGraph(run.tasks.graph, stored)
    if not fresh.unfinished:
        return "it has finished"
    for row in stored:
        node = fresh.nodes[row.task_id]
        # A wait for the past or for an expansion is not in the run's graph.
        judged = run.tasks.nodes[row.task_id].sized and not node.task.depends_on_past
        if judged and not (row.state or row.live_attempt):
            verdict, _ = fresh.verdict(node, row.index)
            if verdict is not Verdict.WAIT:
                return f"`{row.name}` still waits, and should be {verdict.value}"
    return None
