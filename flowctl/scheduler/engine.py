"""One step of scheduling: take in what happened, decide, commit, and only then send."""

from __future__ import annotations

import itertools
import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from datetime import datetime, timedelta

from flowctl.config import settings
from flowctl.executors.base import Executor
from flowctl.models import attempts, dags, inbox, scheduling
from flowctl.models.columns import now
from flowctl.models.database import Database, Deadlock, Duplicate, Row
from flowctl.rules import limits
from flowctl.scheduler import admission, endings, lanes, past, planner, runs, sweep, tasks
from flowctl.scheduler.board import Board
from flowctl.scheduler.journal import Journal
from flowctl.scheduler.state import Dag, Run, Ticket
from flowctl.spec.errors import Unavailable
from flowctl.spec.jobs import Message
from flowctl.spec.progress import (
    FolderRead,
    ForgetTrigger,
    Look,
    News,
    Stored,
    Succeeded,
    TicksFound,
)

log = logging.getLogger(__name__)

_BUDGET = 0.02  # seconds of deciding before a commit, so that a backlog delays nobody for long
_QUARANTINE = timedelta(seconds=60)


class Engine:
    """If a step fails, all that is remembered is dropped and read again."""

    def __init__(
        self,
        db: Database,
        term: int,
        executor: Executor,
        *,
        clock: Callable[[], datetime] = now,
        backfills_only: bool = False,
        unread: Collection[str] = (),
        parallelism: int | None = None,
    ) -> None:
        if parallelism is None:
            parallelism = executor.slots or settings.current().integer("core", "parallelism")
        self._overall = limits.overall(parallelism)
        self._db, self._term, self._executor, self._clock = db, term, executor, clock
        self._backfills_only, self._unread = backfills_only, set(unread)
        self._serials = itertools.count((term << 36) + 1)
        self._board: Board | None = None
        self._heard: deque[Message] = deque()
        self._watched: set[int] = set()  # what the runner may still be watching after a failed step
        self._quarantined: dict[int, datetime] = {}
        self._to_sweep: list[Run] = []
        self._next_sweep = clock()
        self._mail = True

    # What the loop around the engine calls

    def hear(self, messages: Iterable[Message]) -> None:
        self._heard.extend(messages)

    def check_inbox(self) -> None:
        self._mail = True

    def check_attempts(self, still_live: Collection[int]) -> None:
        """Ask about the others, in case word of their end was lost."""
        if self._board:
            self._board.unsure |= self._board.live.difference(still_live)

    def forget(self) -> None:
        if self._board:
            self._watched.update(self._board.watched)
        self._board, self._to_sweep = None, []

    def use(self, executor: Executor) -> None:
        self._executor = executor
        self.forget()

    def next_step(self) -> datetime:
        """When there is something to do, unless news comes first."""
        board = self._board
        if not board or self._heard or self._mail or self._to_sweep or _has_work(board):
            return self._clock()
        deadlines = [self._next_sweep, board.timers.next(), *self._quarantined.values()]
        return min(filter(None, deadlines))

    def step(self) -> bool:
        """Returns whether it was committed. Raises Unavailable if the database is away."""
        fresh = self._board is None
        board = self._board = self._board or self._new_board()
        try:
            with board.journal.step(self._clock()):
                if fresh:
                    self._rebuild(board)
                self._decide(board)
        except (scheduling.Stale, Deadlock, Duplicate):
            self.forget()
        except Unavailable:
            self.forget()
            raise
        except Exception as error:
            self.forget()
            self._quarantine(board.journal.culprit, error)
        else:
            self._send(board)
            return True
        return False

    # Reading

    def _new_board(self) -> Board:
        journal, slots = Journal(self._db, self._term), limits.Slots[Ticket](self._overall)
        board = Board(
            journal, self._executor, slots, self._clock, self._serials, self._backfills_only
        )
        board.unread = self._unread
        return board

    def _rebuild(self, board: Board) -> None:
        conn = board.journal.read()
        self._mail = True
        self._next_sweep = board.now + self._sweep_interval()
        board.pools = scheduling.pools(conn)
        for row in dags.with_digests(conn):
            self._take_dag(board, row.id, row)
        runs.hold_attempts(board, attempts.live(conn))
        for row in scheduling.active_runs(conn):
            runs.take(board, row.id, row)
        for pk in scheduling.open_backfills(conn):
            scheduling.complete_backfill(board.journal.write(), pk)
        board.orders += map(ForgetTrigger, self._watched - board.watched.keys())

    def _take_dag(self, board: Board, pk: int, row: Row | None) -> None:
        dag = board.dags.get(pk)
        board.journal.culprit = pk
        if row is None or pk in self._quarantined:
            if dag:
                for run_pk in _runs_of(dag):
                    runs.take(board, run_pk, None)
                dag.alarm = None
                board.to_review.pop(dag, None)
                del board.dags[pk]
            return
        if dag is None:
            dag = board.dags[pk] = Dag(row, dags.schedule(row), dags.last_tick(row))
            dag.shown = row.next_run_after and (row.next_logical_date, row.next_run_after)
        before, dag.row, dag.has_events = dag.row, row, True
        if before.is_paused:  # pruning may have moved it past the ticks that a backfill ran
            dag.last = dags.last_tick(row)
        if row.digest != before.digest:
            dag.newest, dag.schedule = None, dags.schedule(row)
        switched = (row.is_paused, row.is_stale) != (before.is_paused, before.is_stale)
        custom = dag.schedule.timetable.kind == "custom" and row.digest != before.digest
        if switched or custom or row.schedule != before.schedule:
            dag.planned = False
        if switched or (row.version_pk, row.path) != (before.version_pk, before.path):
            board.to_reload.update(pk for lane in dag.lanes.values() for pk in lane.running)
        for lane in dag.lanes.values():
            lane.backfill = None
        board.review(dag)

    def _read_inbox(self, board: Board) -> None:
        conn = board.journal.read()
        ids, named = inbox.peek(conn)
        self._mail = len(ids) >= inbox.MOST_AT_ONCE
        if not ids:
            return
        if changed := named["dag"]:
            rows = {row.id: row for row in dags.with_digests(conn, changed)}
            for pk in changed:
                if pk in self._quarantined:
                    self._quarantined[pk] = board.now
                self._take_dag(board, pk, rows.get(pk))
        if named["pools"]:
            board.pools = scheduling.pools(conn)
            board.to_reload.update(board.runs)
        if named["run"]:
            board.to_reload |= named["run"]
            board.unsure |= board.live  # a run that was deleted took its attempts' rows with it
            board.orders.append(Look())
        board.unsure |= named["attempt"]
        self._reload(board)
        board.journal.culprit = None
        inbox.consume(board.journal.write(), ids)

    def _reload(self, board: Board) -> None:
        conn = board.journal.read()
        pks, board.to_reload = board.to_reload, set()
        rows = scheduling.some_runs(conn, pks)
        if unknown := {row.dag_pk for row in rows.values()} - board.dags.keys():
            for row in dags.with_digests(conn, unknown):
                self._take_dag(board, row.id, row)
        for pk in sorted(pks):
            runs.take(board, pk, rows.get(pk))
        if pks - rows.keys():  # a deleted run no longer says whose past it was
            for dag in board.dags.values():
                past.release(board, dag)
        pks, board.unsure = board.unsure, set()
        ended, live = attempts.endings(conn, pks)
        for each in ended:
            tasks.take_in(board, each)
        for pk in pks:
            if pk not in live:
                tasks.forget_attempt(board, pk)
            elif not live[pk]:
                board.slots.release(pk)

    def _take_message(self, board: Board, message: Message) -> None:
        if isinstance(message, Succeeded):
            tasks.store(board, message)
        elif isinstance(message, News):
            for ended in message.ended:
                tasks.take_in(board, ended)
            for pk in message.released:
                board.slots.release(pk)
        elif isinstance(message, TicksFound):
            for dag in board.dags.values():
                if dag.asked == message.serial:
                    planner.take_ticks(board, dag, message)
        elif isinstance(message, FolderRead):
            board.to_review |= {
                dag: None for dag in board.dags.values() if dag.row.path in self._unread
            }
            self._unread.clear()

    # Deciding

    def _decide(self, board: Board) -> None:
        journal = board.journal
        if self._mail:
            self._read_inbox(board)
        if board.to_reload or board.unsure:
            self._reload(board)
        while self._heard:
            self._take_message(board, self._heard.popleft())
        for timer in board.timers.due(board.now):
            journal.culprit = timer.dag_pk
            timer.action()
        deadline = time.monotonic() + _BUDGET
        while self._work_once(board) and time.monotonic() < deadline:
            pass
        admission.admit(board)
        if not _has_work(board):
            self._sweep(board)

    def _work_once(self, board: Board) -> bool:
        if board.to_halt or (board.to_close and not board.to_judge):
            agenda, act = (
                (board.to_halt, runs.fail_fast)
                if board.to_halt
                else (board.to_close, endings.close)
            )
            run, _ = agenda.popitem()
            if not run.dropped:
                board.journal.culprit = run.dag.pk
                act(board, run)
        elif board.to_judge:
            run, node, index = board.to_judge.popleft()
            if not run.dropped:
                board.journal.culprit = run.dag.pk
                tasks.judge(board, run, node, index)
        elif board.to_review:
            del board.to_review[dag := next(iter(board.to_review))]
            board.journal.culprit = dag.pk
            planner.review(board, dag)
            lanes.review(board, dag)
        else:
            return False
        return True

    def _sweep_interval(self) -> timedelta:
        return timedelta(seconds=settings.current().seconds("scheduler", "sweep_interval"))

    def _sweep(self, board: Board) -> None:
        """A run at a time, between other work."""
        if self._to_sweep and not (run := self._to_sweep.pop()).dropped:
            board.journal.culprit = run.dag.pk
            if found := sweep.disagreement(board, run):
                log.error(
                    "Disagreement in run %s of %s: %s.", run.info.run_id, run.info.dag_id, found
                )
                board.to_reload.add(run.pk)
        for pk in [pk for pk, until in self._quarantined.items() if until <= board.now]:
            del self._quarantined[pk]
            dags.set_error(board.journal.write(), pk, None)
            inbox.post(board.journal.write(), "dag", [pk])
            board.to_reload.update(
                row.id for row in scheduling.active_runs(board.journal.read(), pk)
            )
        if board.now >= self._next_sweep and not self._to_sweep:
            self._next_sweep = board.now + self._sweep_interval()
            self._to_sweep = list(board.runs.values())
            board.timers.prune()
            board.slots.prune(Ticket.valid)
            board.unsure |= board.live
            for dag in board.dags.values():  # a timetable that had nothing to say may have now
                if dag.schedule.timetable.kind == "custom" and not (dag.upcoming or dag.asked):
                    dag.planned = False
                    board.review(dag)

    # After the commit

    def _send(self, board: Board) -> None:
        self._watched.clear()
        for order in board.orders:
            self._executor.runner.send(order)
        launches, stored, reports = board.launches, board.stored, board.reports
        board.orders, board.launches, board.stored, board.reports = [], [], [], []
        if launches:
            self._executor.submit(launches)
        if stored:
            self._executor.runner.send(Stored(stored))
        for report in reports:
            log.info("%s", report)

    def _quarantine(self, dag_pk: int | None, error: Exception) -> None:
        """Set one DAG aside for a while, so that the others go on."""
        log.error("Scheduling failed", exc_info=error)
        if dag_pk is None or dag_pk in self._quarantined:
            raise Unavailable(f"Scheduling failed: {error!r}") from error
        self._quarantined[dag_pk] = self._clock() + _QUARANTINE
        cause = (
            f"Scheduling it failed with {type(error).__name__}: {str(error).partition(chr(10))[0]}"
        )
        self._db.transact(lambda conn: dags.set_error(conn, dag_pk, cause))


def _has_work(board: Board) -> bool:
    agenda = board.to_judge, board.to_close, board.to_halt, board.to_review
    return any(agenda) or bool(board.to_reload or board.unsure)


def _runs_of(dag: Dag) -> list[int]:
    return [pk for lane in dag.lanes.values() for pk in (*lane.running, *lane.waiting, *lane.early)]
