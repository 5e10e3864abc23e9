"""Deletes old history. Each batch is a short transaction, so it is safe to kill at any moment."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from flowctl.actions import backlog
from flowctl.config import settings
from flowctl.logs import log_files
from flowctl.models.columns import batches, now
from flowctl.models.database import Conn, Database, Row
from flowctl.models.queries.dags import DAGS, DagRecord
from flowctl.models.queries.filters import Between
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.runs import RUNS
from flowctl.models.transitions import audit, changes, dags, inbox, retention, runs
from flowctl.models.transitions.audit import Actor
from flowctl.models.transitions.retention import Dags, Expired
from flowctl.rules import wording
from flowctl.spec.dag import DagSpec
from flowctl.spec.records import Tick
from flowctl.spec.scope import ALL_DAGS
from flowctl.spec.states import RunType

log = logging.getLogger(__name__)

# By Airflow's name for the table: what one row is called, and what several are.
KINDS = {
    "dag_run": ("run", "runs"),
    "log": ("audit entry", "audit entries"),
    "asset_event": ("asset event", "asset events"),
    "dag_version": ("DAG version", "DAG versions"),
}
SCHEDULER = Actor("scheduler", "retention")
_MOST_RUNS_PER_COMMIT = 200


class Extent(NamedTuple):
    """Which history is meant."""

    kinds: frozenset[str] = frozenset(KINDS)
    dag_ids: Collection[str] | None = None
    excluded_dag_ids: Collection[str] = ()

    @property
    def dags(self) -> Dags:
        return Dags(self.dag_ids, self.excluded_dag_ids)


EVERYTHING = Extent()


def in_words(counts: Counter[str]) -> str:
    parts = [f"{n:,} {KINDS[kind][n != 1]}" for kind, n in counts.items() if n]
    return wording.some(parts) or "nothing"


def count(db: Database, before: datetime, extent: Extent = EVERYTHING) -> Counter[str]:
    """What `prune` would delete, less the events and versions that only its runs still use."""
    counts: Counter[str] = Counter()
    for dag in _dags(db, before, extent):
        with db.read() as conn:
            counts["dag_run"] += len(_Pruner(conn, dag, before).expired(conn))
    with db.read() as conn:
        for kind, expired in _others(before, extent):
            counts[kind] += expired.count(conn) if kind else 0
    return +counts


def old_runs(db: Database, before: datetime, extent: Extent = EVERYTHING) -> int:
    """How many runs ended before a moment, whether or not they can go."""
    reader, old = Reader(db, ALL_DAGS), {"end_date": Between(lt=before)}
    return sum(RUNS.count(reader, old | {"dag_pk": dag.id}) for dag in _dags(db, before, extent))


def prune(
    db: Database,
    before: datetime,
    extent: Extent = EVERYTHING,
    actor: Actor = SCHEDULER,
    batch_size: int = 1000,
) -> Counter[str]:
    """Delete the runs that ended before a moment, with their logs, and other rows that old."""
    before, counts = min(before, now()), Counter[str]()
    recorded = False

    def delete_runs(pruner: _Pruner, batch: list[Row], conn: Conn) -> int:
        if not recorded:
            audit.record(conn, actor, "prune_history", before=before)
        return pruner.delete(conn, batch)

    def delete_rows(expired: Expired, keys: list[object], conn: Conn) -> int:
        if not recorded:
            audit.record(conn, actor, "prune_history", before=before)
        return expired.delete(conn, keys)

    for dag in _dags(db, before, extent):
        with db.read() as conn:
            pruner = _Pruner(conn, dag, before)
            found = pruner.expired(conn)
        size = min(_MOST_RUNS_PER_COMMIT, max(1, batch_size // max(1, len(pruner.spec.tasks))))
        for batch in batches(found, size):
            counts["dag_run"] += db.transact(partial(delete_runs, pruner, batch))
            recorded = True
    for kind, expired in _others(before, extent):
        while True:
            with db.read() as conn:
                keys = expired.some(conn, batch_size)
            if not keys:
                break
            number = db.transact(partial(delete_rows, expired, keys))
            counts[kind] += number if kind else 0
            recorded = True
    return +counts


def prune_expired(db: Database) -> None:
    """Apply `[scheduler] retention_days`."""
    days = settings.current().integer("scheduler", "retention_days")
    if days and (counts := prune(db, now() - timedelta(days=min(days, 365_000)))):
        log.info("Deleted %s older than %s.", in_words(counts), wording.count(days, "day"))


def _dags(db: Database, before: datetime, extent: Extent) -> list[DagRecord]:
    """Those with a run that ended before that moment."""
    old = {"first_run_end_date": Between(lt=before)}
    found = DAGS.rows(Reader(db, ALL_DAGS), old) if "dag_run" in extent.kinds else []
    return [dag for dag in found if extent.dags.include(dag.dag_id)]


def _others(before: datetime, extent: Extent) -> Iterator[tuple[str, Expired]]:
    """Rows with no kind are only bookkeeping, and are not counted."""
    if "dag_run" in extent.kinds:
        yield "", retention.backfills(before, extent.dags)
        yield "", retention.materializations(before)
    if "log" in extent.kinds:
        yield "log", retention.audit_entries(before, extent.dags)
    if "asset_event" in extent.kinds:
        yield "asset_event", retention.asset_events(before, extent.dags)
    if "dag_version" in extent.kinds:
        yield "dag_version", retention.versions(before, extent.dags)
        yield from (("", each) for each in retention.code(before))


class _Pruner:
    """Prunes one DAG's runs without changing what the scheduler does next."""

    def __init__(self, conn: Conn, dag: DagRecord, before: datetime) -> None:
        self._dag, self._before = dag, before
        self.spec: DagSpec = dags.spec(conn, dag.version_pk)
        schedule = self.spec.schedule
        self._catches_up = schedule.catchup and schedule.timetable.kind != "never"
        self._stored = self._passed = dag.last_tick
        self._following: Tick | None = None
        if self._catches_up and dag.is_paused and schedule.timetable.kind != "custom":
            self._pass_existing_runs(conn)

    def _pass_existing_runs(self, conn: Conn) -> None:
        """Unpausing would first pass over the ticks that a backfill has run. Do that now."""
        while self._following is None:
            tick = backlog.upcoming(self.spec.schedule, self._passed, now())
            if tick is None:
                return
            if runs.standing_for(conn, self._dag.id, [tick]):
                self._passed = tick
            else:
                self._following = tick

    def expired(self, conn: Conn, among: list[int] | None = None) -> list[Row]:
        looks_back = any(task.depends_on_past for task in self.spec.tasks)
        found = retention.expired_runs(
            conn, self._dag.id, self._before, among, keep_newest=looks_back
        )
        return [run for run in found if not self._ahead_of_catchup(run)]

    def _ahead_of_catchup(self, run: Row) -> bool:
        """Only its row keeps the scheduler from running such a date again."""
        if not (self._catches_up and run.run_type == RunType.BACKFILL):
            return False
        if self._passed:
            return bool(run.sort_date > self._passed.start)
        return bool(run.sort_date >= (self.spec.schedule.start_date or run.sort_date))

    def delete(self, conn: Conn, batch: list[Row]) -> int:
        dag = dags.find(conn, self._dag.dag_id)
        if dag and self._passed != self._stored:
            if not dag.is_paused or dags.last_tick(dag) not in (self._stored, self._passed):
                return 0  # the scheduler has taken over
            dags.set_plan(conn, dag.id, self._passed, self._following)
            inbox.post(conn, "dag", [dag.id])
        still = self.expired(conn, [run.id for run in batch])  # one may have been cleared since
        for run in still:  # first, since nothing would find the logs of a run that is gone
            log_files.remove(self._dag.dag_id, run.run_id)
        changes.delete_runs(conn, [run.id for run in still])
        return len(still)
