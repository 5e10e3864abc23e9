"""The DAGs and the active runs that the scheduler has in memory."""

from __future__ import annotations

from collections.abc import Collection

from flowctl.models.transitions import dags
from flowctl.rules.run_graph import Instance
from flowctl.scheduler.state.agenda import Agenda
from flowctl.scheduler.state.journal import Journal
from flowctl.scheduler.state.records import Dag, Run, RunQueue
from flowctl.spec.dag import DagSpec


class Registry:
    """Finds DAGs and runs by their keys. A run that leaves it has its DAG reviewed."""

    def __init__(self, journal: Journal, agenda: Agenda, unread_files: set[str]) -> None:
        """`unread_files` changed while no scheduler ran. The set outlives this object."""
        self._journal, self._agenda, self._unread_files = journal, agenda, unread_files
        self._dags: dict[int, Dag] = {}
        self._by_id: dict[str, Dag] = {}
        self._running: dict[int, Run] = {}
        self._queued: dict[int, tuple[Dag, RunQueue]] = {}

    # DAGs

    def dag(self, pk: int) -> Dag | None:
        return self._dags.get(pk)

    def dag_named(self, dag_id: str) -> Dag | None:
        return self._by_id.get(dag_id)

    def dags(self) -> Collection[Dag]:
        return self._dags.values()

    def add_dag(self, dag: Dag) -> None:
        self._dags[dag.pk] = self._by_id[dag.row.dag_id] = dag

    def forget_dag(self, dag: Dag) -> None:
        dag.alarm = None
        self._agenda.forget_dag(dag)
        del self._dags[dag.pk]
        if self._by_id.get(dag.row.dag_id) is dag:  # or it was deleted, and has come back
            del self._by_id[dag.row.dag_id]

    def spec(self, dag: Dag, version_pk: int | None = None) -> DagSpec:
        """By default the newest, which is read only once the DAG has something to do."""
        row = dag.row
        if version_pk is not None and version_pk != row.version_pk:
            return dags.spec(self._journal.read(), version_pk)
        dag.newest = dag.newest or dags.spec(self._journal.read(), row.version_pk, row.digest)
        return dag.newest

    def is_unread(self, dag: Dag) -> bool:
        return dag.row.path in self._unread_files

    def all_files_read(self) -> None:
        for dag in filter(self.is_unread, self.dags()):
            self._agenda.review(dag)
        self._unread_files.clear()

    # Runs

    def run(self, pk: int) -> Run | None:
        """One that is running."""
        return self._running.get(pk)

    def runs(self) -> Collection[Run]:
        return self._running.values()

    def instance(self, run_pk: int, ti_pk: int) -> tuple[Run, Instance] | None:
        run = self._running.get(run_pk)
        instance = run and run.tasks.by_pk.get(ti_pk)
        return (run, instance) if run and instance else None

    def add_running(self, run: Run) -> None:
        self._running[run.pk] = run.queue.running[run.pk] = run

    def add_queued(self, pk: int, dag: Dag, queue: RunQueue) -> None:
        self._queued[pk] = dag, queue

    def forget_run(self, pk: int) -> None:
        self._agenda.forget_run(pk)
        if run := self._running.pop(pk, None):
            run.dropped = True
            del run.queue.running[pk]
            self._agenda.review(run.dag)
        if pk in self._queued:
            dag, queue = self._queued.pop(pk)
            queue.waiting.pop(pk, None)
            queue.early.pop(pk, None)
            self._agenda.review(dag)
