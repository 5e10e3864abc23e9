"""Runs. No query here reads more history than it returns."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from flowctl.models.columns import batches
from flowctl.models.queries import dags
from flowctl.models.queries.dags import DagRecord
from flowctl.models.queries.durations import Seconds
from flowctl.models.queries.filters import related
from flowctl.models.queries.listing import Listing
from flowctl.models.queries.reader import Reader, Record, select_for
from flowctl.models.schema.asset_tables import asset, asset_delivery, asset_event
from flowctl.models.schema.tables import dag, dag_run, dag_version
from flowctl.models.transitions import runs as stored
from flowctl.models.transitions.backfills import CANCELLED, OUTCOME
from flowctl.spec.errors import NotFound, suggestion
from flowctl.spec.records import Tick
from flowctl.spec.states import RunState, RunType
from flowctl.spec.stops import Stop

_run = dag_run.c
NEWEST_FIRST = "-sort_date", "-id"  # of two runs that share a date, the scheduled one is the later
OUTCOMES = (*RunState, CANCELLED)
_SUGGESTED_FROM = 200


class RunRecord(Record, frozen=True):
    id: int
    dag_pk: int
    dag_id: str
    version_pk: int
    snapshot: str | None  # none until it starts, nor if each try takes the newest code
    run_id: str
    run_type: RunType
    state: RunState
    reason: str | None
    revision: int
    clear_number: int
    stop: Stop | None
    stop_reason: str | None
    logical_date: datetime | None
    data_interval_start: datetime | None
    data_interval_end: datetime | None
    partition_key: str | None
    partition_date: datetime | None
    run_after: datetime
    sort_date: datetime
    conf: str  # JSON, with its secrets in the clear
    secret_spans: str | None
    note: str | None
    triggered_by: str | None
    triggering_user_name: str | None
    backfill_pk: int | None
    backfill_order: int | None
    only_tasks: str | None  # a JSON list
    queued_at: datetime
    start_date: datetime | None
    end_date: datetime | None
    updated_at: datetime
    outcome: str  # what a person is told: its state, or "cancelled"

    @property
    def edition(self) -> tuple[int, datetime | None]:
        """It changes when the run is cleared or marked, and when it ends."""
        return self.revision, self.end_date


class RecentRun(Record, frozen=True):
    id: int
    dag_pk: int
    run_id: str
    outcome: str
    sort_date: datetime
    start_date: datetime | None
    end_date: datetime | None


OF_VERSION = related(_run.version_pk, sa.select(dag_version.c.id), dag_version.c.number)
_CONSUMED = sa.select(asset_delivery.c.run_pk).select_from(
    asset_delivery.join(asset_event).join(asset)
)
RUNS = Listing(
    RunRecord,
    dag_run.join(dag),
    order=["-id"],  # in one DAG, order by NEWEST_FIRST
    fields={
        "dag_id": dag.c.dag_id,
        "duration": Seconds(_run.start_date, _run.end_date),
        "outcome": OUTCOME,
    },
    filters={
        "dag_id": lambda wanted, _: dags.of_dag(_run.dag_pk, wanted),
        "tags": dags.tagged(_run.dag_pk),
        "version_number": OF_VERSION,
        "consumed_asset": related(_run.id, _CONSUMED, dags.ASSET_NAMES),
    },
)

_NAMED = RUNS.select.where(
    dag.c.dag_id == sa.bindparam("dag_id"), _run.run_id == sa.bindparam("run_id")
)


def find(reader: Reader, dag_id: str, run_id: str) -> RunRecord | None:
    return next(iter(reader.records(RunRecord, _NAMED, {"dag_id": dag_id, "run_id": run_id})), None)


def get(reader: Reader, dag_id: str, run_id: str) -> RunRecord:
    if found := find(reader, dag_id, run_id):
        return found
    mine = sa.select(_run.run_id).where(_run.dag_pk == dags.get(reader, dag_id).id)
    known = reader.column(mine.order_by(_run.sort_date.desc()).limit(_SUGGESTED_FROM))
    raise NotFound(f"There is no run {run_id!r}.{suggestion(run_id, known)}")


def at(reader: Reader, dag_id: str, logical_date: datetime) -> RunRecord:
    """Of two runs that share the date, the scheduled one, which is the later."""
    where = {"dag_pk": dags.get(reader, dag_id).id, "logical_date": logical_date}
    if found := RUNS.first(reader, where, ["-id"]):
        return found
    raise NotFound(f"DAG {dag_id!r} has no run for {logical_date.isoformat()}.")


def latest(reader: Reader, dag_id: str) -> RunRecord | None:
    return RUNS.first(reader, {"dag_id": dag_id}, NEWEST_FIRST)


def latest_of_key(reader: Reader, dag_id: str, key: str) -> RunRecord | None:
    return RUNS.first(reader, {"dag_id": dag_id, "partition_key": key}, ["-id"])


def latest_of_each(reader: Reader, dag_pks: Iterable[int]) -> list[RunRecord]:
    mine = sa.select(_run.id).where(_run.dag_pk == dag.c.id)
    newest = mine.order_by(_run.sort_date.desc(), _run.id.desc()).limit(1).scalar_subquery()
    queries = (sa.select(dag.c.id, newest).where(dag.c.id.in_(each)) for each in batches(dag_pks))
    return RUNS.having(reader, "id", {pk for q in queries for _, pk in reader.rows(q) if pk})


def standing_for(reader: Reader, of: DagRecord, ticks: Iterable[Tick]) -> dict[Tick, RunRecord]:
    """The run that does each tick's work, for those that have one."""
    with reader.unscoped() as conn:
        rows = stored.standing_for(conn, of.id, ticks)
    found = {run.id: run for run in RUNS.having(reader, "id", {row.id for row in rows.values()})}
    return {tick: found[row.id] for tick, row in rows.items() if row.id in found}


def with_outcome(outcome: str | None) -> dict[str, str | None]:
    """The tests for runs of this outcome. That of the state lets an index serve."""
    if outcome in (CANCELLED, RunState.FAILED):
        return {"state": RunState.FAILED, "outcome": outcome}
    return {"state": outcome}


def beside(
    reader: Reader,
    dag_pk: int,
    limit: int,
    anchor: tuple[datetime, int] | None = None,
    later: bool = False,
) -> list[RunRecord]:
    """The runs just before a run's date and key, or just after them, nearest first."""
    query = RUNS.select.where(_run.dag_pk == dag_pk).limit(limit)
    if anchor:
        date, pk = anchor
        # The first test alone gives every database a range of the index.
        if later:
            query = query.where(_run.sort_date >= date, (_run.sort_date > date) | (_run.id > pk))
        else:
            query = query.where(_run.sort_date <= date, (_run.sort_date < date) | (_run.id < pk))
    order = (_run.sort_date, _run.id) if later else stored.NEWEST_FIRST
    return reader.records(RunRecord, query.order_by(*order))


@functools.cache
def _recent(dag_count: int, each: int) -> sa.CompoundSelect[Any]:
    """One short walk of an index for each DAG. A window function would read all their runs."""
    newest = (
        select_for(RecentRun, dag_run, outcome=OUTCOME).order_by(*stored.NEWEST_FIRST).limit(each)
    )
    walks = (newest.where(_run.dag_pk == sa.bindparam(f"dag{n}")) for n in range(dag_count))
    return sa.union_all(*(sa.select(walk.subquery()) for walk in walks))


def recent(reader: Reader, dag_pks: Sequence[int], each: int) -> dict[int, list[RecentRun]]:
    """By DAG, oldest first."""
    found = defaultdict(list)
    if dag_pks:
        keys = {f"dag{n}": pk for n, pk in enumerate(dag_pks)}
        runs = reader.records(RecentRun, _recent(len(dag_pks), each), keys)
        for run in sorted(runs, key=lambda run: (run.sort_date, run.id)):
            found[run.dag_pk].append(run)
    return found
