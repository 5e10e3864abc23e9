"""Takes one run into memory: as queued, or with its tasks if it is running."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from flowctl.models.database import Row
from flowctl.models.transitions import attempts, changes, observed, runs, scheduling
from flowctl.rules import reasons, teams
from flowctl.rules.graph import graph_of
from flowctl.rules.run_graph import Instance, RunGraph
from flowctl.scheduler.runs.endings import Endings
from flowctl.scheduler.runs.read_ahead import ReadAhead
from flowctl.scheduler.state.agenda import Agenda
from flowctl.scheduler.state.journal import Journal
from flowctl.scheduler.state.outgoing import Outgoing
from flowctl.scheduler.state.records import Dag, Run, RunQueue, Waiting
from flowctl.scheduler.state.registry import Registry
from flowctl.scheduler.state.timers import Timers
from flowctl.scheduler.tasks.capacity import Capacity
from flowctl.scheduler.tasks.deferrals import Deferrals
from flowctl.scheduler.tasks.past import PastWaits
from flowctl.scheduler.tasks.progress import TaskProgress
from flowctl.spec.dag import DagSpec
from flowctl.spec.progress import Look, Reconcile
from flowctl.spec.states import ACTIVE_RUN_STATES, RunState, RunType


class Contents(NamedTuple):
    """What loading a run takes besides its row."""

    live: Sequence[Row]  # attempts
    instances: list[Instance]
    spec: DagSpec


class RunBuilder:
    """Builds what is remembered of a run from its rows, and sets all of its waits going."""

    def __init__(
        self,
        journal: Journal,
        registry: Registry,
        agenda: Agenda,
        timers: Timers,
        outgoing: Outgoing,
        capacity: Capacity,
        deferrals: Deferrals,
        past: PastWaits,
        tasks: TaskProgress,
        endings: Endings,
        *,
        serials: Iterator[int],
        runner_id: str,
        backfills_only: bool,
    ) -> None:
        self._journal, self._registry, self._agenda = journal, registry, agenda
        self._timers, self._outgoing, self._capacity = timers, outgoing, capacity
        self._deferrals, self._past, self._tasks, self._endings = deferrals, past, tasks, endings
        self._serials, self._runner_id, self._backfills_only = serials, runner_id, backfills_only
        self._ahead = ReadAhead(journal, agenda)
        self._places: dict[int, int] = {}  # the serials of runs that have yet to be loaded

    def keep_places(self, pks: Iterable[int]) -> None:
        """Their tasks get slots in this order, whichever is loaded first."""
        self._places = {pk: next(self._serials) for pk in pks}

    def hold_attempts(self, live: Sequence[Row]) -> None:
        """Count live attempts against their limits, whatever has become of their runs."""
        for row in live:
            self._capacity.hold_stored(row)
        self._agenda.check(row.id for row in live if not row.holds_slot)  # they will want slots
        if own := [row.id for row in live if row.runner_id == self._runner_id]:
            self._outgoing.order(Reconcile(own))

    def take(self, pk: int, row: Row | None, contents: Contents | None = None) -> None:
        """Replace what is remembered of a run. No row means that it has been deleted."""
        serial = self._places.pop(pk, None)
        if before := self._registry.run(pk):
            serial = before.serial
            self._journal.flush(before)
            instances = before.tasks.by_pk.values()
            self._agenda.check(each.live_attempt for each in instances if each.live_attempt)
        self._registry.forget_run(pk)
        if row and (dag := self._registry.dag(row.dag_pk)):
            self._past.release(dag)
            self._journal.culprit = dag.pk
            queue = dag.queues.setdefault(row.backfill_pk, RunQueue())
            self._agenda.review(dag)
            ours = row.backfill_pk or row.triggered_by == "operator" or not self._backfills_only
            if row.state == RunState.RUNNING and ours:
                contents = contents or self._read(dag, row)
                self._load(dag, queue, row, contents, serial, row.snapshot)
            elif row.state in ACTIVE_RUN_STATES and ours:
                self._enqueue(dag, queue, row)
        if before:
            self._deferrals.unwatch_run(before)

    def take_afresh(self, pk: int) -> None:
        """For a run that this step has written."""
        row = runs.by_pk(self._journal.read(), pk)
        self._ahead.keep(pk, row)
        self.take(pk, row)

    def start(self, dag: Dag, queue: RunQueue, pk: int) -> None:
        journal = self._journal
        self._registry.forget_run(pk)
        row, instances = self._ahead.take(dag, pk)
        if row is None or row.state != RunState.QUEUED:  # the inbox will say what happened
            return
        is_unpinned = not (row.snapshot or row.start_date)
        if is_unpinned and row.version_pk != dag.row.version_pk:
            changes.move_queued(journal.write(), row, dag.row.version_pk)
            row, instances = runs.by_pk(journal.read(), pk) or row, None
        contents, snapshot = self._read(dag, row, instances), row.snapshot
        if is_unpinned:
            snapshot = journal.read_once(runs.snapshot_for, row.version_pk, contents.spec.unpinned)
        run = self._load(dag, queue, row, contents, None, snapshot)
        begun = {"start_date": journal.now, "reason": None, "snapshot": snapshot}
        journal.change_run(run, state=RunState.RUNNING, **begun)
        if run.spec.listeners:
            observed.run_changed(journal.write(run), run.spec.listeners, run.info, "started")
            self._outgoing.order(Look())
        self._outgoing.report(f"Run {row.run_id} of {row.dag_id} has started.")

    def _enqueue(self, dag: Dag, queue: RunQueue, row: Row) -> None:
        rank = (row.backfill_order or 0) if row.backfill_pk else int(row.run_type != RunType.MANUAL)
        entry = Waiting(rank, row.sort_date, row.id, row.run_after)
        self._registry.add_queued(row.id, dag, queue)

        def join() -> None:
            if not queue.waiting:  # so that a new leader does not write again what is stored
                queue.reason = row.reason
            if queue.early.pop(row.id, None) or row.reason != queue.reason:
                queue.unexplained.add(row.id)
            queue.waiting[row.id] = entry
            heapq.heappush(queue.heap, entry)
            self._agenda.review(dag)

        if row.run_after <= self._journal.clock():
            join()
            return
        queue.early[row.id] = entry
        self._timers.at(row.run_after, dag.pk, lambda: queue.early.get(row.id) is entry, join)
        reason = reasons.not_due(row.run_after.isoformat())
        if row.reason != reason:
            scheduling.explain_runs(self._journal.write(), [row.id], reason)

    def _read(self, dag: Dag, row: Row, instances: list[Instance] | None = None) -> Contents:
        conn = self._journal.read()
        live = attempts.live(conn, row.id) if _is_touched(row) else []  # first, as in `Loader`
        if instances is None or _is_touched(row):
            instances = scheduling.instances(conn, row.id)
        return Contents(live, instances, self._registry.spec(dag, row.version_pk))

    def _load(
        self,
        dag: Dag,
        queue: RunQueue,
        row: Row,
        contents: Contents,
        serial: int | None,
        snapshot: str | None,
    ) -> Run:
        live, instances, stored = contents
        # Its source may have changed teams since this version was stored.
        team = self._capacity.team_of((snapshot and row.path) or dag.row.path)
        spec = teams.as_owned(stored, team)
        self.hold_attempts(live)
        live_by_task = {each.ti_pk: each.id for each in live}
        for instance in instances:
            instance.live_attempt = live_by_task.get(instance.pk, 0)
        graph, info = graph_of(spec), runs.run_info(row)
        if info.state is RunState.QUEUED:
            info.state, info.start_date = RunState.RUNNING, self._journal.now
        run = Run(dag, queue, row, info, RunGraph(graph, instances), serial or next(self._serials))
        run.snapshot = snapshot
        self._registry.add_running(run)
        if spec is not stored:
            pools = teams.default_pool(stored.pooled_for), teams.default_pool(team)
            scheduling.change_pool(self._journal.write(run), run.pk, *pools)
            for placed in (instance.placement for instance in instances):
                if placed and placed.pool == pools[0]:
                    placed.pool = pools[1]
        for each in live:
            if task := graph.tasks.get(each.task_id):
                self._capacity.expect_release(each.id, run, task, each.queued_at)
        for instance in run.tasks.by_pk.values():
            if instance.state and not instance.outcome:
                self._tasks.proceed(run, instance)
        for node in run.tasks.nodes.values():
            self._agenda.judge(run, node)
        if not run.tasks.unfinished:
            self._agenda.close(run)
        if spec.fail_fast and _is_touched(row):
            self._agenda.halt(run)
        self._endings.set_deadlines(run)
        return run


def _is_touched(row: Row) -> bool:
    return bool(row.revision or row.start_date)
