"""Assets, their events, and the runs that those start or wait for."""

from __future__ import annotations

import json
from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from flowctl.models.columns import batches
from flowctl.models.queries import dags
from flowctl.models.queries.dags import DISPLAY_NAME
from flowctl.models.queries.filters import Between, Like, flag, related
from flowctl.models.queries.listing import Listing
from flowctl.models.queries.reader import Reader, Record, select_for
from flowctl.models.queries.runs import RUNS, RunRecord
from flowctl.models.schema.asset_tables import (
    asset,
    asset_alias_event,
    asset_delivery,
    asset_event,
    asset_use,
)
from flowctl.models.schema.tables import dag, dag_run
from flowctl.models.transitions.assets import is_spelling, one_pending
from flowctl.rules.asset_conditions import leaves
from flowctl.spec.dag import AssetCondition, AssetRef
from flowctl.spec.errors import NotFound
from flowctl.spec.records import AssetEventInfo
from flowctl.spec.scope import ALL_DAGS
from flowctl.spec.states import RunState

_delivery = asset_delivery.c


class AssetRecord(Record, frozen=True):
    id: int
    name: str
    uri: str
    group: str
    is_alias: bool
    extra: str  # JSON, with its secrets in the clear
    created_at: datetime


class EventRecord(Record, frozen=True):
    id: int
    asset_pk: int
    name: str
    uri: str
    group: str
    extra: str  # JSON, with its secrets in the clear
    secret_spans: str | None
    aliases: str  # a JSON list of names
    source_dag_id: str | None
    source_run_id: str | None
    source_task_id: str | None
    source_map_index: int
    partition_key: str | None
    created_at: datetime


class UseRecord(Record, frozen=True):
    asset_pk: int
    role: str  # "schedule", "inlet" or "outlet"
    dag_id: str
    task_id: str  # empty for "schedule"


class AliasRecord(Record, frozen=True):
    asset_pk: int  # of an asset that was updated through it
    id: int
    name: str
    group: str


class Delivery(Record, frozen=True):
    """An event's way to one DAG. It has no run while the DAG still waits."""

    event_pk: int
    dag_id: str
    run_id: str | None
    state: RunState | None


class StartedRunRecord(RunRecord, frozen=True):
    event_pk: int
    last_event_pk: int  # of all that the run consumed


class QueuedRecord(Record, frozen=True):
    """An event that waits for a run of one DAG."""

    event_pk: int
    asset_pk: int
    dag_pk: int
    dag_id: str
    dag_display_name: str
    created_at: datetime


_USED = sa.select(asset_use.c.asset_pk).join(dag)
_ALIASED = sa.select(asset_event.c.asset_pk).join(asset_alias_event)
_WHOLE = ~asset.c.is_alias & (asset.c.name != "") & (asset.c.uri != "")
_WAITING = _delivery.run_pk.is_(None)
_DELIVERED = sa.select(_delivery.event_pk)

ASSETS = Listing(
    AssetRecord,
    asset,
    order=["id"],
    fields={
        # Other rows are aliases, and references that give only a name or only a URI.
        "is_whole": flag(_WHOLE),
        "is_reference": flag(~_WHOLE & ~asset.c.is_alias),
        "is_active": flag(asset.c.id.in_(_USED.where(~dag.c.is_stale)) | asset.c.id.in_(_ALIASED)),
    },
    filters={
        "dag_id": related(asset.c.id, _USED, dag.c.dag_id),
        "search": lambda text, _: Like(text).test(asset.c.name) | Like(text).test(asset.c.uri),
    },
)
EVENTS = Listing(
    EventRecord,
    asset_event.join(asset),
    order=["id"],
    fields={name: asset.c[name] for name in ("name", "uri", "group")},
    filters={
        "run_pk": related(asset_event.c.id, _DELIVERED, _delivery.run_pk),
        "waiting_for": related(asset_event.c.id, _DELIVERED.where(_WAITING), _delivery.dag_pk),
        "alias_pk": related(
            asset_event.c.id, sa.select(asset_alias_event.c.event_pk), asset_alias_event.c.asset_pk
        ),
    },
)


def get(reader: Reader, pk: int) -> AssetRecord:
    if found := ASSETS.first(reader, {"id": pk, "is_whole": True}):
        return found
    raise NotFound(f"There is no asset {pk}.")


def uses(reader: Reader, asset_pks: Collection[int]) -> list[UseRecord]:
    """A use by name or by URI alone counts."""
    named = asset.alias()
    same = is_spelling(named)
    query = (
        select_for(UseRecord, asset_use, asset_pk=asset.c.id, dag_id=dag.c.dag_id)
        .select_from(asset.join(named, same).join(asset_use, asset_use.c.asset_pk == named.c.id))
        .join(dag, dag.c.id == asset_use.c.dag_pk)
        .where(asset.c.id.in_(asset_pks), ~dag.c.is_stale)
    )
    return reader.records(UseRecord, query.distinct().order_by(dag.c.dag_id, asset_use.c.task_id))


def dag_ids(reader: Reader, asset_pk: int, role: str) -> list[str]:
    """The DAGs that use an asset in one role."""
    return sorted({use.dag_id for use in uses(reader, [asset_pk]) if use.role == role})


def aliases(reader: Reader, asset_pks: Collection[int]) -> list[AliasRecord]:
    query = (
        select_for(AliasRecord, asset, asset_pk=asset_event.c.asset_pk)
        .select_from(asset.join(asset_alias_event))
        .join(asset_event, asset_event.c.id == asset_alias_event.c.event_pk)
        .where(asset_event.c.asset_pk.in_(asset_pks))
    )
    return reader.records(AliasRecord, query.distinct())


def last_events(reader: Reader, asset_pks: Collection[int]) -> dict[int, EventRecord]:
    newest = sa.select(sa.func.max(asset_event.c.id)).where(asset_event.c.asset_pk == asset.c.id)
    pks = reader.column(sa.select(newest.scalar_subquery()).where(asset.c.id.in_(asset_pks)))
    return {event.asset_pk: event for event in EVENTS.having(reader, "id", filter(None, pks))}


def last_keyed(reader: Reader, dag_pk: int) -> list[str]:
    """The names of the assets in a DAG's schedule whose latest event has a partition key."""
    named = asset.alias()
    uses = asset.join(named, is_spelling(named)).join(asset_use, asset_use.c.asset_pk == named.c.id)
    mine = asset_use.c.dag_pk == dag_pk, asset_use.c.role == "schedule"
    pks = reader.column(sa.select(asset.c.id).select_from(uses).where(*mine))
    return sorted(each.name for each in last_events(reader, pks).values() if each.partition_key)


def pending(
    reader: Reader, dag_pk: int, one_for: AssetCondition | None = None
) -> list[AssetEventInfo]:
    """The events that wait for a run of a DAG, as its schedule's condition takes them.

    With `one_for`, only one for each asset of that condition, however many wait.
    """
    if not reader.scope.has_all_dags and reader.rows(sa.select(dag.c.id).where(dag.c.id == dag_pk)):
        reader = reader.within(ALL_DAGS)  # they count whichever DAG sent them, and none is named
    where: dict[str, object] = {"waiting_for": dag_pk}
    if one_for:
        with reader.unscoped() as conn:
            event_of = one_pending(conn, dag_pk, one_for)
            where = {"id": {event_of(leaf) or 0 for leaf in leaves(one_for)}}
    return [
        AssetEventInfo(
            id=event.id,
            asset=AssetRef(name=event.name, uri=event.uri),
            timestamp=event.created_at,
            aliases=json.loads(event.aliases),
        )
        for event in EVENTS.rows(reader, where)
    ]


def started_runs(reader: Reader, event_pks: Collection[int]) -> list[StartedRunRecord]:
    taken = asset_delivery.alias()
    last = sa.select(sa.func.max(taken.c.event_pk)).where(taken.c.run_pk == dag_run.c.id)
    query = (
        RUNS.select.add_columns(_delivery.event_pk, last.scalar_subquery())
        .join(asset_delivery, _delivery.run_pk == dag_run.c.id)
        .order_by(dag_run.c.id)
    )
    queries = (query.where(_delivery.event_pk.in_(batch)) for batch in batches(event_pks))
    return [run for each in queries for run in reader.records(StartedRunRecord, each)]


def deliveries(reader: Reader, event_pks: Collection[int]) -> list[Delivery]:
    query = (
        select_for(Delivery, dag_run, event_pk=_delivery.event_pk, dag_id=dag.c.dag_id)
        .select_from(asset_delivery.join(dag).outerjoin(dag_run, dag_run.c.id == _delivery.run_pk))
        .where(_delivery.event_pk.in_(event_pks))
    )
    return reader.records(Delivery, query.order_by(dag.c.dag_id, _delivery.event_pk))


_DELIVERIES = Listing(
    QueuedRecord,
    asset_delivery.join(dag).join(asset_event),
    order=["event_pk", "dag_id"],
    fields={
        "dag_id": dag.c.dag_id,
        "dag_display_name": DISPLAY_NAME,
        **{name: asset_event.c[name] for name in ("asset_pk", "created_at")},
    },
)


def queued(
    reader: Reader, dag_id: str | None, asset_pk: int | None, before: datetime | None
) -> list[QueuedRecord]:
    """Oldest first. A queue is its DAG's, whichever DAG sent the events, and names no sender."""
    wanted = {"dag_id": dag_id, "asset_pk": asset_pk, "created_at": Between(lt=before)}
    found = _DELIVERIES.rows(reader.within(ALL_DAGS), wanted | {"run_pk": [None]})
    if reader.scope.has_all_dags:
        return found
    seen = dags.existing(reader, {row.dag_id for row in found})
    shown = {row.id for row in ASSETS.having(reader, "id", {row.asset_pk for row in found})}
    return [row for row in found if row.dag_id in seen and row.asset_pk in shown]
