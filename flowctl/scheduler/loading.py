"""Reads DAGs, pools and runs into memory, in batches of a few queries each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Iterable

from flowctl.models.database import Row
from flowctl.models.transitions import attempts, dags, scheduling
from flowctl.scheduler.runs.builder import Contents, RunBuilder
from flowctl.scheduler.state.agenda import Agenda
from flowctl.scheduler.state.journal import Journal
from flowctl.scheduler.state.quarantine import Quarantine
from flowctl.scheduler.state.records import Dag
from flowctl.scheduler.state.registry import Registry
from flowctl.scheduler.tasks.capacity import Capacity
from flowctl.scheduler.tasks.past import PastWaits
from flowctl.scheduler.tasks.progress import TaskProgress
from flowctl.spec.states import RunState


class Loader:
    """Brings what is remembered up to date with the database.

    Work starts while runs are still unloaded. Limits hold meanwhile, because live attempts are
    counted first, and a DAG makes and starts no run until all of its runs are loaded.
    """

    def __init__(
        self,
        journal: Journal,
        registry: Registry,
        agenda: Agenda,
        quarantine: Quarantine,
        capacity: Capacity,
        past: PastWaits,
        tasks: TaskProgress,
        runs: RunBuilder,
    ) -> None:
        self._journal, self._registry, self._agenda = journal, registry, agenda
        self._quarantine, self._capacity = quarantine, capacity
        self._past, self._tasks, self._runs = past, tasks, runs

    def survey(self, dag_pks: Collection[int] | None) -> None:
        """Read these DAGs, or all, as if for the first time, and list their runs for loading."""
        conn = self._journal.read()
        self.read_pools()
        self._agenda.check(self._capacity.live_attempts)
        self._runs.hold_attempts(attempts.live(conn))
        for dag in (found := self._read_dags(dag_pks)):
            dag.forget_plan()
            self._agenda.reload(dag.run_pks())
        active, resting = scheduling.sizes_of_active(conn, dag_pks), set[int]()
        if dag_pks is None:  # what can start must not wait for all that cannot
            self._agenda.put_off_reviews(sorted(found, key=_next_due))
            resting = scheduling.resting_runs(conn)
            self._runs.keep_places(sorted(row.id for row in active if row.instances))
        self._await_loading(active, resting)
        scheduling.complete_backfills(self._journal.write())

    def read_pools(self) -> None:
        """No run has to be read for a change to them."""
        self._tasks.requeue(self._capacity.read_pools())

    # DAGs

    def read_changed_dags(self, pks: Collection[int]) -> None:
        self._quarantine.cut_short(pks)
        self._read_dags(pks)

    def _read_dags(self, pks: Collection[int] | None) -> list[Dag]:
        """Take in the rows of these DAGs, or of all. Returns those that are to be scheduled."""
        rows = {row.id: row for row in dags.with_digests(self._journal.read(), pks)}
        taken = []
        for pk in rows if pks is None else pks:
            self._journal.culprit = pk
            if pk in rows and pk not in self._quarantine:
                taken.append(self._take_dag(rows[pk]))
            elif dag := self._registry.dag(pk):
                for run_pk in dag.run_pks():
                    self._runs.take(run_pk, None)
                self._registry.forget_dag(dag)
        self._journal.culprit = None
        return taken

    def _take_dag(self, row: Row) -> Dag:
        dag = self._registry.dag(row.id)
        if dag is None:
            self._registry.add_dag(dag := Dag(row, dags.schedule(row)))
            dag.forget_plan()
        before, dag.row, dag.has_events = dag.row, row, True
        if before.is_paused:  # pruning may have moved it past the ticks that a backfill ran
            dag.last = dags.last_tick(row)
        if row.digest != before.digest:
            dag.newest, dag.schedule = None, dags.schedule(row)
        switched = (row.is_paused, row.is_stale) != (before.is_paused, before.is_stale)
        has_changed = (row.digest, row.version_pk) != (before.digest, before.version_pk)
        custom = dag.schedule.timetable.kind == "custom" and has_changed
        if switched or custom or row.schedule != before.schedule:
            dag.planned = False
        if switched or (row.version_pk, row.path) != (before.version_pk, before.path):
            self._agenda.reload(dag.running_pks())
        for queue in dag.queues.values():
            queue.backfill = None
        self._agenda.review(dag)
        return dag

    # Runs

    def set_aside(self, pks: set[int]) -> None:
        """Stop deciding for runs that have to be read again, and list them for loading."""
        found = scheduling.sizes(self._journal.read(), pks)
        if unknown := {row.dag_pk for row in found if not self._registry.dag(row.dag_pk)}:
            self._read_dags(unknown)
        self._await_loading(found)
        self._take_deleted(pks - {row.id for row in found})

    def _await_loading(self, found: Iterable[Row], resting: Container[int] = ()) -> None:
        for row in sorted(found):
            if dag := self._registry.dag(row.dag_pk):
                self._agenda.load(dag, row.id, 1 + row.instances, is_resting=row.id in resting)
            if run := self._registry.run(row.id):
                run.dropped = True

    def _take_deleted(self, pks: Collection[int]) -> None:
        for pk in pks:
            self._runs.take(pk, None)
        for dag in self._registry.dags() if pks else ():  # none says whose past it was
            self._past.release(dag)

    def load(self, batch: list[int]) -> None:
        """Call it with no change pending, since the reads would not see it."""
        journal = self._journal
        conn = journal.read()
        rows = scheduling.some_runs(conn, batch)
        running = {pk for pk, row in rows.items() if row.state == RunState.RUNNING}
        live = defaultdict(list)
        # In this order, an attempt that ends between the reads is still waited for, and heard of.
        for attempt in attempts.live(conn) if running else ():
            live[attempt.run_pk].append(attempt)
        instances = scheduling.instance_rows(conn, running)
        versions = self._versions(rows.values())
        for pk, row in sorted(rows.items()):
            journal.culprit, contents = row.dag_pk, None
            if dag := self._registry.dag(row.dag_pk):
                if dag.row.version_pk in versions:
                    dag.newest = dags.spec_of(versions[dag.row.version_pk])
                if pk in running:
                    spec = dags.spec_of(old) if (old := versions.get(row.version_pk)) else None
                    found = [scheduling.instance(each) for each in instances[pk]]
                    contents = Contents(live[pk], found, spec or self._registry.spec(dag))
            self._runs.take(pk, row, contents)
        journal.culprit = None
        self._take_deleted(batch - rows.keys())

    def _versions(self, rows: Iterable[Row]) -> dict[int, Row]:
        """Those that loading these runs needs, and that are not in memory."""
        pks = set()
        for row in rows:
            if dag := self._registry.dag(row.dag_pk):
                if dag.newest is None:
                    pks.add(dag.row.version_pk)
                if row.state == RunState.RUNNING and row.version_pk != dag.row.version_pk:
                    pks.add(row.version_pk)
        return dags.versions(self._journal.read(), pks)


def _next_due(dag: Dag) -> float:
    """One with no time may have asset events waiting."""
    return dag.shown[1].timestamp() if dag.shown else 0
