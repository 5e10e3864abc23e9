"""One step of scheduling: take in what happened, decide, commit, and only then send."""

from __future__ import annotations

import itertools
import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable
from datetime import datetime, timedelta
from functools import partial

from flowctl.config import settings
from flowctl.executors.base import Executor
from flowctl.models.columns import now
from flowctl.models.database import Database, Deadlock, Dropped, Duplicate
from flowctl.models.transitions import dags, scheduling
from flowctl.rules import limits
from flowctl.scheduler import (
    admission,
    endings,
    intake,
    lanes,
    loading,
    planner,
    pools,
    runs,
    sweep,
    tasks,
)
from flowctl.scheduler.board import Board
from flowctl.scheduler.journal import Journal
from flowctl.scheduler.state import Run, Ticket
from flowctl.spec.errors import DatabaseFault, Unavailable, first_line
from flowctl.spec.jobs import Message
from flowctl.spec.progress import ForgetTrigger, Stored

log = logging.getLogger(__name__)

_BUDGET = 0.02  # seconds of deciding before a commit, so that a backlog delays nobody for long
_QUARANTINE = timedelta(seconds=60)
_MOST_FAULTS = 4  # of the database, for one DAG between two sweeps, before that DAG is blamed


class Engine:
    """Turns news and the passing of time into decisions, a step and a transaction at a time.

    After a step that fails, the DAGs that it touched are read again. After an outage, all are.
    """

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
        self._doubted: set[int] | None = None  # the DAGs to read again, if a step has failed
        self._quarantined: dict[int, datetime] = {}
        self._faults: Counter[int] = Counter()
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
            self._discard_unsent(self._board)
        self._board, self._doubted, self._to_sweep = None, None, []

    def use(self, executor: Executor) -> None:
        self._executor = executor
        self.forget()

    def next_step(self) -> datetime:
        """When there is something to do, unless news comes first."""
        board = self._board
        if not board or self._heard or self._mail or self._to_sweep or board.has_work():
            return self._clock()
        deadlines = [self._next_sweep, board.timers.next(), *self._quarantined.values()]
        return min(filter(None, deadlines))

    def step(self) -> bool:
        """Returns whether it was committed. Raises if the database is away, or at fault."""
        self._end_quarantines()
        fresh = self._board is None
        board = self._board = self._board or self._new_board()
        try:
            with board.journal.step(self._clock()):
                if fresh or self._doubted is not None:
                    loading.survey(board, None if fresh else self._doubted)
                began = time.monotonic()
                self._take_in(board)
                # On a slow database, news alone would otherwise leave no time to end or start runs.
                self._decide(board, max(_BUDGET, time.monotonic() - began))
        except Exception as error:
            self._recover(board, error)
            if fresh:
                self.forget()
            return False
        self._doubted = None
        self._send(board)
        return True

    # After a step that failed

    def _recover(self, board: Board, error: Exception) -> None:
        culprit = board.journal.culprit
        self._discard_unsent(board)
        self._doubt(board.journal.touched)
        if isinstance(error, scheduling.Stale | Deadlock | Duplicate):
            return
        if isinstance(error, Dropped | DatabaseFault) and culprit is not None:
            self._faults[culprit] += 1
            if self._faults[culprit] < _MOST_FAULTS:
                return
        elif isinstance(error, Unavailable | DatabaseFault):
            self.forget()
            raise error
        log.error("Scheduling failed", exc_info=error)
        if culprit is None or culprit in self._quarantined:
            self.forget()
            raise Unavailable(f"Scheduling failed: {error!r}") from error
        self._quarantine(culprit, error)

    def _doubt(self, dag_pks: Iterable[int]) -> None:
        self._doubted, self._mail = {*(self._doubted or ()), *dag_pks}, True

    def _discard_unsent(self, board: Board) -> None:
        self._watched.update(
            order.attempt_id for order in board.orders if isinstance(order, ForgetTrigger)
        )
        board.orders, board.launches, board.stored, board.reports = [], [], [], []

    def _quarantine(self, dag_pk: int, error: Exception) -> None:
        """Set one DAG aside for a while, so that the others go on."""
        self._quarantined[dag_pk] = self._clock() + _QUARANTINE
        cause = f"Scheduling it failed with {type(error).__name__}: {first_line(error)}"
        self._db.transact(lambda conn: dags.set_error(conn, dag_pk, cause))

    def _end_quarantines(self) -> None:
        for pk in [pk for pk, until in self._quarantined.items() if until <= self._clock()]:
            self._db.transact(partial(dags.set_error, pk=pk, error=None))
            del self._quarantined[pk]
            self._doubt([pk])

    # Reading

    def _new_board(self) -> Board:
        journal, slots = Journal(self._db, self._term), limits.Slots[Ticket](self._overall)
        board = Board(
            journal, self._executor, slots, self._clock, self._serials, self._backfills_only
        )
        board.unread, board.quarantined = self._unread, self._quarantined
        self._mail, self._next_sweep = True, self._clock() + self._sweep_interval()
        return board

    def _take_in(self, board: Board) -> None:
        if self._mail:
            self._mail = intake.read_inbox(board)
        if board.to_reload:
            loading.note_reloads(board)
        deadline = time.monotonic() + _BUDGET
        while board.unloaded:
            loading.load_batch(board)
            if time.monotonic() >= deadline:
                break
        if board.unsure:
            intake.read_attempts(board)
        while self._heard:
            intake.take_message(board, self._heard.popleft())
        board.journal.culprit = None
        pools.hold_for_unloaded(board)

    # Deciding

    def _decide(self, board: Board, budget: float) -> None:
        journal, deadline = board.journal, time.monotonic() + budget

        def is_spent() -> bool:
            return journal.is_full or time.monotonic() >= deadline

        for timer in board.timers.due(board.now):
            journal.culprit = timer.dag_pk
            timer.action()
            if is_spent() and board.timers.is_due(board.now):
                return  # nothing may start in a run whose timeout is among those that are left
        while self._work_once(board) and not is_spent():
            pass
        admission.admit(board)
        if not board.has_work():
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
            if not dag.unloaded:  # or else once its last run is loaded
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
        if board.now >= self._next_sweep and not self._to_sweep:
            self._next_sweep = board.now + self._sweep_interval()
            self._to_sweep = list(board.runs.values())
            self._faults.clear()
            board.timers.prune()
            board.slots.prune(Ticket.valid)
            board.unsure |= board.live
            for dag in board.dags.values():  # a timetable that had nothing to say may have now
                if dag.schedule.timetable.kind == "custom" and not (dag.upcoming or dag.asked):
                    dag.planned = False
                    board.review(dag)

    # After the commit

    def _send(self, board: Board) -> None:
        if self._watched and not board.unloaded:
            board.orders += map(ForgetTrigger, self._watched - board.watched.keys())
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
