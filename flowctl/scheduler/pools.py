"""Keeps the slots in step with the pools."""

from __future__ import annotations

from flowctl.models.transitions import scheduling
from flowctl.scheduler import pokes, tasks
from flowctl.scheduler.board import Board
from flowctl.spec.states import TaskState

_UNLOADED = 0  # stands for the tasks of runs that are not loaded; no attempt has this number


def read(board: Board) -> None:
    """Tasks that wait on a pool that has changed are queued again. No run has to be read."""
    before, board.pools = board.pools, scheduling.pools(board.journal.read())
    changed = {
        name for name in {*before, *board.pools} if before.get(name) != board.pools.get(name)
    }
    for run in board.runs.values() if changed else ():
        for node in (node for node in run.tasks.nodes.values() if node.task.pool in changed):
            run.limits.pop(node.task.task_id, None)
            for instance in node.instances.values():
                if instance.live_attempt in run.next_pokes:
                    pokes.queue(board, run, instance)
                elif instance.state is TaskState.SCHEDULED:
                    tasks.proceed(board, run, instance)
                elif instance.state is TaskState.DEFERRED:
                    board.slots.release(instance.attempt_pk)
                    tasks.proceed(board, run, instance)


def hold_for_unloaded(board: Board) -> None:
    """Where deferred tasks count against a pool, they do so before their runs are loaded."""
    counting = [name for name, pool in board.pools.items() if pool.include_deferred]
    uses = []
    if counting and board.unloaded:
        uses = [
            (("pool", row.pool), row.pool_slots)
            for row in scheduling.deferred_in(board.journal.read(), counting)
            if row.attempt_pk not in board.watched and row.attempt_pk not in board.live
        ]
    board.slots.hold(_UNLOADED, uses)
