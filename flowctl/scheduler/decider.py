"""Puts the scheduler's parts together, and has them do the work of one step."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Collection, Iterator
from datetime import datetime

from flowctl.executors.base import Executor
from flowctl.rules import limits
from flowctl.scheduler.intake import Intake
from flowctl.scheduler.loading import Loader
from flowctl.scheduler.runs.builder import RunBuilder
from flowctl.scheduler.runs.edits import Edits
from flowctl.scheduler.runs.endings import Endings
from flowctl.scheduler.runs.planner import Planner
from flowctl.scheduler.runs.starter import RunStarter
from flowctl.scheduler.state.agenda import Agenda, Close, Decision, Halt, Judge, Review
from flowctl.scheduler.state.journal import Journal
from flowctl.scheduler.state.outgoing import Outgoing
from flowctl.scheduler.state.quarantine import Quarantine
from flowctl.scheduler.state.records import Ticket
from flowctl.scheduler.state.registry import Registry
from flowctl.scheduler.state.timers import Timers
from flowctl.scheduler.sweep import Sweep
from flowctl.scheduler.tasks.admission import Admission
from flowctl.scheduler.tasks.capacity import Capacity
from flowctl.scheduler.tasks.deferrals import Deferrals
from flowctl.scheduler.tasks.judging import Judging
from flowctl.scheduler.tasks.past import PastWaits
from flowctl.scheduler.tasks.progress import TaskProgress
from flowctl.spec.jobs import Message

_BUDGET = 0.02  # seconds of deciding before a commit, so that a backlog delays nobody for long
_ROUND_TRIPS = 8  # or, if the database is far away, the time for this many reads


class Decider:
    """Serves the `Agenda`. It has all that the scheduler remembers, so a new one starts afresh."""

    def __init__(
        self,
        journal: Journal,
        outgoing: Outgoing,
        quarantine: Quarantine,
        executor: Executor,
        *,
        serials: Iterator[int],
        parallelism: int,
        unread_files: set[str],
        backfills_only: bool,
    ) -> None:
        agenda, timers = Agenda(), Timers()
        slots = limits.Slots[Ticket](limits.overall(parallelism))
        registry = Registry(journal, agenda, unread_files)
        capacity = Capacity(journal, timers, slots, executor)
        admission = Admission(journal, registry, timers, outgoing, slots, capacity, serials)
        deferrals = Deferrals(journal, outgoing, capacity)
        past = PastWaits(journal, registry, agenda)
        tasks = TaskProgress(
            journal, registry, agenda, timers, capacity, admission, deferrals, past
        )
        endings = Endings(journal, registry, agenda, timers, outgoing, deferrals)
        runs = RunBuilder(
            journal,
            registry,
            agenda,
            timers,
            outgoing,
            capacity,
            deferrals,
            past,
            tasks,
            endings,
            serials=serials,
            runner_id=executor.runner.id,
            backfills_only=backfills_only,
        )
        loader = Loader(journal, registry, agenda, quarantine, capacity, past, tasks, runs)
        edits = Edits(journal, agenda, timers, is_read=not backfills_only)
        planner = Planner(journal, registry, agenda, timers, outgoing, runs, serials)
        self._intake = Intake(
            journal, registry, agenda, outgoing, capacity, admission, tasks, loader, planner
        )
        self._judging = Judging(journal, agenda, admission, past, tasks)
        self._starter = RunStarter(journal, registry, agenda, runs, edits)
        self._sweep = Sweep(journal, registry, agenda, timers, quarantine, capacity, admission)
        self._journal, self._outgoing, self._agenda = journal, outgoing, agenda
        self._timers, self._capacity, self._admission = timers, capacity, admission
        self._deferrals, self._endings, self._runs = deferrals, endings, runs
        self._loader, self._planner = loader, planner
        self._backfills_only = backfills_only
        self._inbox_pending = True
        self._is_first_step = True  # its tasks must reach the runner before thousands of triggers

    # Between steps

    @property
    def watched_triggers(self) -> Collection[int]:
        return self._deferrals.watched

    def check_inbox(self) -> None:
        self._inbox_pending = True

    def check_attempts(self, still_live: Collection[int]) -> None:
        self._agenda.check(set(self._capacity.live_attempts).difference(still_live))

    def next_work(self) -> datetime:
        if self._inbox_pending or self._agenda.has_work():
            return self._journal.clock()
        return min(filter(None, [self._sweep.next_work(), self._timers.next()]))

    # Within a step of the journal

    def survey(self, dag_pks: Collection[int] | None) -> None:
        """Distrust all that is remembered of these DAGs, or of all."""
        self._inbox_pending = True
        self._loader.survey(dag_pks)

    def work(self, heard: deque[Message]) -> None:
        began = time.monotonic()
        self._take_in(heard)
        # On a slow database, news alone would otherwise leave no time to end or start runs.
        trips = _ROUND_TRIPS * (self._journal.round_trip or 0)
        self._decide(max(_BUDGET, trips, time.monotonic() - began))
        if not self._agenda.is_loading:
            self._outgoing.forget_stray_triggers(self._deferrals.watched)

    def _take_in(self, heard: deque[Message]) -> None:
        agenda = self._agenda
        if self._inbox_pending:
            self._inbox_pending = self._intake.read_inbox()
        with agenda.reloads() as run_pks:
            if run_pks:
                self._loader.set_aside(run_pks)
        deadline = time.monotonic() + _BUDGET
        while batch := agenda.next_batch(resting_too=not self._is_first_step):
            self._loader.load(batch)
            if time.monotonic() >= deadline:
                break
        self._is_first_step = False
        with agenda.checks() as attempt_pks:
            if attempt_pks:
                self._intake.check_attempts(attempt_pks)
        self._intake.take_messages(heard)
        self._journal.culprit = None
        self._capacity.hold_for_unloaded(agenda.is_loading, self._deferrals.watched)

    def _decide(self, budget: float) -> None:
        journal, deadline = self._journal, time.monotonic() + budget

        def is_spent() -> bool:
            return journal.is_full or time.monotonic() >= deadline

        for timer in self._timers.due(journal.now):
            journal.culprit = timer.dag_pk
            timer.action()
            if is_spent() and self._timers.is_due(journal.now):
                return  # nothing may start in a run whose timeout is among those that are left
        while decision := self._agenda.next_decision():
            self._carry_out(decision)
            if is_spent():
                break
        self._admission.admit()
        if not self._agenda.has_work():
            self._sweep.work()

    def _carry_out(self, decision: Decision) -> None:
        dag = decision.dag if isinstance(decision, Review) else decision.run.dag
        self._journal.culprit = dag.pk
        match decision:
            case Judge(run, node, index):
                self._judging.judge(run, node, index)
            case Halt(run):
                if self._endings.halt_after_failure(run):
                    self._runs.take_afresh(run.pk)
            case Close(run):
                self._endings.close(run)
            case Review():
                if not self._backfills_only:
                    self._planner.review(dag)
                self._starter.review(dag)
