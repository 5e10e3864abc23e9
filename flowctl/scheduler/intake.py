"""Takes in what has happened outside the scheduler: the inbox, and its runner's messages."""

from __future__ import annotations

from flowctl.models.transitions import attempts, inbox
from flowctl.scheduler import loading, planner, pokes, pools, tasks
from flowctl.scheduler.board import Board
from flowctl.spec.jobs import Message
from flowctl.spec.progress import FolderRead, Look, News, Succeeded, TicksFound


def read_inbox(board: Board) -> bool:
    """Returns whether it may have more rows."""
    ids, named = inbox.peek(board.journal.read())
    if not ids:
        return False
    if named["dag"]:
        for pk in named["dag"] & board.quarantined.keys():  # the change may have mended it
            board.quarantined[pk] = board.now
        loading.read_dags(board, named["dag"])
    if named["pools"]:
        pools.read(board)
    if named["run"]:
        board.to_reload |= named["run"]
        board.unsure |= board.live  # a run that was deleted took its attempts' rows with it
        board.orders.append(Look())
    board.unsure |= named["attempt"]
    inbox.consume(board.journal.write(), ids)
    return len(ids) >= inbox.MOST_AT_ONCE


def read_attempts(board: Board) -> None:
    """Ask the database about those that the scheduler is unsure of."""
    ended, live = attempts.endings(board.journal.read(), board.unsure)
    for each in ended:
        tasks.take_in(board, each)
    board.journal.culprit = None
    for pk in board.unsure - live.keys():
        tasks.forget_attempt(board, pk)
    pokes.take_in(board, [pk for pk, holds_slot in live.items() if not holds_slot])
    board.unsure.clear()


def take_message(board: Board, message: Message) -> None:
    if isinstance(message, Succeeded):
        tasks.store(board, message)
    elif isinstance(message, News):
        for ended in message.ended:
            tasks.take_in(board, ended)
        board.unsure.update(message.released)
    elif isinstance(message, TicksFound):
        for dag in board.dags.values():
            if dag.asked == message.serial:
                planner.take_ticks(board, dag, message)
    elif isinstance(message, FolderRead):
        for dag in board.dags.values():
            if dag.row.path in board.unread:
                board.review(dag)
        board.unread.clear()
