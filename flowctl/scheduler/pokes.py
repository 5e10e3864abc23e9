"""Queues the next poke of a sensor that waits in its process, as `models.pokes` describes."""

from __future__ import annotations

from collections.abc import Collection

from flowctl.models.transitions import pokes
from flowctl.rules.run_graph import Instance
from flowctl.scheduler import admission
from flowctl.scheduler.board import Board
from flowctl.scheduler.state import Run, Ticket


def take_in(board: Board, attempt_pks: Collection[int]) -> None:
    """These live attempts hold no slots. Safe to repeat: none loses its place in the queue."""
    for pk in attempt_pks:
        board.slots.release(pk)
    for pause in pokes.pauses(board.journal.read(), attempt_pks):
        run = board.runs.get(pause.run_pk)
        instance = run and run.tasks.by_pk.get(pause.ti_pk)
        if not run or not instance or instance.live_attempt != pause.attempt_pk:
            continue
        if run.next_pokes.get(pause.attempt_pk) != pause.until:
            run.next_pokes[pause.attempt_pk], instance.reason = pause.until, None
            queue(board, run, instance)


def queue(board: Board, run: Run, instance: Instance) -> None:
    instance.ticket += 1
    ticket, moment = Ticket(run, instance, instance.ticket), run.next_pokes[instance.live_attempt]
    board.timers.at(moment, run.dag.pk, ticket.valid, lambda: admission.offer(board, ticket))
