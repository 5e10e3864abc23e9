"""Derives each run afresh from the database, to catch a fault in what is remembered."""

from __future__ import annotations

import logging
from datetime import datetime, timedelta

from flowctl.config import settings
from flowctl.models.transitions import runs, scheduling
from flowctl.rules.run_graph import RunGraph
from flowctl.rules.trigger_rules import Verdict
from flowctl.scheduler.state.agenda import Agenda
from flowctl.scheduler.state.journal import Journal
from flowctl.scheduler.state.quarantine import Quarantine
from flowctl.scheduler.state.records import Run
from flowctl.scheduler.state.registry import Registry
from flowctl.scheduler.state.timers import Timers
from flowctl.scheduler.tasks.admission import Admission
from flowctl.scheduler.tasks.capacity import Capacity
from flowctl.spec.states import FINISHED_STATES, LIVE_STATES

log = logging.getLogger(__name__)


class Sweep:
    """Every `[scheduler] sweep_interval`, tidies up and checks the runs, one in each idle step."""

    def __init__(
        self,
        journal: Journal,
        registry: Registry,
        agenda: Agenda,
        timers: Timers,
        quarantine: Quarantine,
        capacity: Capacity,
        admission: Admission,
    ) -> None:
        self._journal, self._registry, self._agenda = journal, registry, agenda
        self._timers, self._quarantine = timers, quarantine
        self._capacity, self._admission = capacity, admission
        self._interval = timedelta(
            seconds=settings.current().seconds("scheduler", "sweep_interval")
        )
        self._next = journal.clock() + self._interval
        self._left: list[Run] = []

    def next_work(self) -> datetime:
        return self._journal.clock() if self._left else self._next

    def work(self) -> None:
        if self._left and not (run := self._left.pop()).dropped:
            self._journal.culprit = run.dag.pk
            if found := self._disagreement(run):
                info = run.info
                log.error("Disagreement in run %s of %s: %s.", info.run_id, info.dag_id, found)
                self._agenda.reload([run.pk])
        if self._journal.now >= self._next and not self._left:
            self._begin()

    def _begin(self) -> None:
        self._next = self._journal.now + self._interval
        self._left = list(self._registry.runs())
        self._quarantine.forget_faults()
        self._timers.prune()
        self._admission.prune()
        self._agenda.check(self._capacity.live_attempts)
        for dag in self._registry.dags():  # a timetable that had nothing to say may have now
            if dag.schedule.timetable.kind == "custom" and not (dag.upcoming or dag.asked):
                dag.planned = False
                self._agenda.review(dag)
            elif (keys := dag.schedule.timetable.partitions) and keys.in_host:  # or its mappers
                dag.has_events = dag.retries_windows = True
                self._agenda.review(dag)

    def _disagreement(self, run: Run) -> str | None:
        """Call it with nothing left to judge. News that is still on its way is no disagreement."""
        conn = self._journal.read()
        self._journal.flush(run)
        stored = list(filter(run.tasks.may_hold, scheduling.outline(conn, run.pk)))
        if runs.revision(conn, run.pk) != run.row.revision:
            self._agenda.reload([run.pk])
            return None
        gates = (e for e in run.tasks.by_pk.values() if run.tasks.graph.is_gate(e.task_id))
        if deciding := [gate.live_attempt for gate in gates if gate.live_attempt]:
            self._agenda.check(deciding)  # the next iteration may be stored already
            return None
        if {each.pk for each in stored} != run.tasks.by_pk.keys():
            return "the database has other task instances"
        for row in stored:
            mine = run.tasks.by_pk[row.pk]
            if mine.state in LIVE_STATES or mine.is_woken_by_others:
                if mine.state is not row.state:  # `_begin` has looked at every live attempt
                    self._agenda.check([mine.attempt_pk])
            elif mine.state is not row.state:
                return f"`{mine.name}` is {row.state} in the database and {mine.state} in memory"
            row.state, row.live_attempt, row.skips = mine.state, mine.live_attempt, mine.skips
        if all(row.state in FINISHED_STATES and not row.live_attempt for row in stored):
            return "it has finished"
        if all(row.state or row.live_attempt for row in stored):
            return None
        fresh = RunGraph(run.tasks.graph, stored)
        for row in stored:
            node = fresh.node_of(row)
            # A wait for the past or for an expansion is not in the run's graph.
            judged = run.tasks.node_of(row).sized and not node.task.depends_on_past
            if judged and not (row.state or row.live_attempt):
                verdict, _ = fresh.verdict(node, row.index)
                if verdict is not Verdict.WAIT:
                    return f"`{row.name}` still waits, and should be {verdict.value}"
        return None
