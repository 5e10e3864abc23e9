"""Assets, their aliases and events, and the events that wait for a run."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from flowctl.actions import asset_events
from flowctl.actions import runs as run_actions
from flowctl.models import asset_lists, dags
from flowctl.models.database import Conn, Row
from flowctl.models.search import Passes
from flowctl.spec.errors import Conflict, Invalid, NotFound
from flowctl.www import access
from flowctl.www.api import fields, listing, runs
from flowctl.www.api.listing import Catalogue, Filter, among, named, patterns, ranges
from flowctl.www.api.lookups import Lookups
from flowctl.www.api.routing import DAG, RUN, Args, Routes

routes = Routes("assets")
ONE = "/assets/<asset_id>"


class AssetAlias(msgspec.Struct):
    id: int
    name: str
    group: str


class AssetUse(msgspec.Struct, omit_defaults=True):
    dag_id: str
    created_at: datetime
    updated_at: datetime
    task_id: str = ""


class LastEvent(msgspec.Struct):
    id: int | None = None
    timestamp: datetime | None = None


class Asset(msgspec.Struct):
    id: int
    name: str
    uri: str
    group: str
    extra: dict[str, Any]
    created_at: datetime
    updated_at: datetime
    scheduled_dags: list[AssetUse]
    producing_tasks: list[AssetUse]
    consuming_tasks: list[AssetUse]
    aliases: list[AssetAlias]
    last_asset_event: LastEvent
    watchers: tuple[()] = ()


class StartedRun(msgspec.Struct):
    dag_id: str
    run_id: str
    state: str
    logical_date: datetime | None
    data_interval_start: datetime | None
    data_interval_end: datetime | None
    start_date: datetime
    end_date: datetime | None
    triggering: bool
    partition_key: None = None


class AssetEvent(msgspec.Struct):
    id: int
    asset_id: int
    name: str
    uri: str
    group: str
    extra: dict[str, Any]
    timestamp: datetime
    source_dag_id: str | None
    source_run_id: str | None
    source_task_id: str | None
    source_map_index: int
    created_dagruns: list[StartedRun]


class QueuedEvent(msgspec.Struct):
    dag_id: str
    dag_display_name: str
    asset_id: int
    created_at: datetime


def _grouped(rows: Iterable[Row], column: str) -> dict[int, list[Row]]:
    found = defaultdict(list)
    for row in rows:
        found[getattr(row, column)].append(row)
    return found


def _alias(row: Row) -> AssetAlias:
    return AssetAlias(row.id, row.name, row.group)


def _show_assets(conn: Conn, rows: list[Row]) -> list[Asset]:
    pks, lookups = [row.id for row in rows], Lookups(conn)
    uses = _grouped(asset_lists.uses(conn, pks), "asset_pk")
    aliases = _grouped(asset_lists.aliases(conn, pks), "asset_pk")
    last = asset_lists.last_events(conn, pks)

    def used(row: Row, role: str) -> list[AssetUse]:
        mine = (use for use in uses[row.id] if use.role == role)
        return [AssetUse(use.dag_id, row.created_at, row.created_at, use.task_id) for use in mine]

    return [
        Asset(
            id=row.id,
            name=row.name,
            uri=row.uri,
            group=row.group,
            extra=lookups.value(row.extra),
            created_at=row.created_at,
            updated_at=row.created_at,
            scheduled_dags=used(row, "schedule"),
            producing_tasks=used(row, "outlet"),
            consuming_tasks=used(row, "inlet"),
            aliases=[*map(_alias, aliases[row.id])],
            last_asset_event=LastEvent(e.id, e.created_at)
            if (e := last.get(row.id))
            else LastEvent(),
        )
        for row in rows
    ]


def _started(run: Row) -> StartedRun:
    return StartedRun(
        dag_id=run.dag_id,
        run_id=run.run_id,
        state=run.state,
        logical_date=run.logical_date,
        data_interval_start=run.data_interval_start,
        data_interval_end=run.data_interval_end,
        start_date=run.start_date or run.queued_at,  # Airflow's client refuses null here
        end_date=run.end_date,
        triggering=run.event_pk == run.last_event_pk,
    )


def _show_events(conn: Conn, rows: list[Row]) -> list[AssetEvent]:
    started = _grouped(asset_lists.started_runs(conn, [row.id for row in rows]), "event_pk")
    lookups = Lookups(conn)
    return [
        AssetEvent(
            id=row.id,
            asset_id=row.asset_pk,
            name=row.name,
            uri=row.uri,
            group=row.group,
            extra=lookups.value(row.extra),
            timestamp=row.created_at,
            source_dag_id=row.source_dag_id,
            source_run_id=row.source_run_id,
            source_task_id=row.source_task_id,
            source_map_index=row.source_map_index,
            created_dagruns=[*map(_started, started[row.id])],
        )
        for row in rows
    ]


ASSETS = Catalogue(
    "assets",
    Asset,
    asset_lists.ASSETS,
    _show_assets,
    named("id", "name", "uri", "created_at", updated_at="created_at"),
    {
        **patterns("name", "uri"),
        "uri": among("uri", fields.text(allow_none=False)),
        "dag_ids": among("dag_id")._replace(wanted=lambda ids: listing.listed(ids) or None),
        "only_active": Filter("is_active", fields.flag(True), lambda on: on or None),
    },
)
ALIASES = Catalogue(
    "asset_aliases",
    AssetAlias,
    asset_lists.ASSETS,
    listing.each(_alias),
    named("id", "name"),
    patterns("name"),
)
_SOURCES = ("source_dag_id", "source_run_id", "source_task_id")
EVENTS = Catalogue(
    "asset_events",
    AssetEvent,
    asset_lists.EVENTS,
    _show_events,
    named(timestamp="id") | named("id", *_SOURCES, "source_map_index"),
    {
        **patterns("name"),
        **ranges(timestamp="created_at"),
        **{name: Filter(name, fields.name()) for name in _SOURCES},
        "source_map_index": Filter("source_map_index", fields.map_index()),
        "asset_id": Filter("asset_pk", fields.key()),
    },
    {"extra": fields.many(fields.text(), metadata={"description": "Each is `key=value`."})},
)
QUEUED = listing.collection("queued_events", QueuedEvent)
EVENT = fields.schema(
    "AssetEventBody",
    asset_id=fields.key(required=True),
    extra=fields.mapping(),
    partition_key=fields.unsupported(),
    access_control=fields.unsupported(),
)
_BEFORE = fields.schema("Query", before=fields.moment())


@routes.get("/assets", ASSETS.shape, query=ASSETS.query)
def get_assets(query: Args) -> object:
    """List assets."""
    return ASSETS.page(query, ("is_whole", True))


@routes.get(ONE, Asset)
def get_asset(asset_id: int) -> object:
    """Get an asset."""
    return ASSETS.one(f"asset {asset_id}", id=asset_id, is_whole=True)


@routes.get("/assets/aliases", ALIASES.shape, query=ALIASES.query)
def get_asset_aliases(query: Args) -> object:
    """List asset aliases."""
    return ALIASES.page(query, ("is_alias", True))


@routes.get("/assets/aliases/<asset_alias_id>", AssetAlias)
def get_asset_alias(asset_alias_id: int) -> object:
    """Get an asset alias."""
    return ALIASES.one(f"alias {asset_alias_id}", id=asset_alias_id, is_alias=True)


@routes.get("/assets/events", EVENTS.shape, query=EVENTS.query)
def get_asset_events(query: Args) -> object:
    """List asset events."""
    pairs = [text.partition("=") for text in query.get("extra") or ()]
    if not pairs:
        return EVENTS.page(query)
    if not all(sign for _, sign, _ in pairs):
        raise Invalid("Each extra must be written key=value.", "extra")
    with access.db().read() as conn:
        lookups = Lookups(conn)

        def fits(text: str) -> bool:
            extra = lookups.value(text)
            return all(
                key in extra and value in (extra[key], json.dumps(extra[key]))
                for key, _, value in pairs
            )

        return EVENTS.page(query, ("extra", Passes(fits)))


@routes.post("/assets/events", AssetEvent, body=EVENT)
def create_asset_event(body: Args) -> object:
    """Say that an asset was updated, which may start the DAGs that are scheduled on it."""
    extra = json.dumps((body.get("extra") or {}) | {"from_rest_api": True})
    pk = asset_events.create(access.db(), access.actor(), body["asset_id"], extra)
    return EVENTS.one(f"event {pk}", id=pk)


@routes.get(f"{RUN}/upstreamAssetEvents", EVENTS.shape)
def get_upstream_asset_events(dag_id: str, dag_run_id: str) -> object:
    """List the events that started a run."""
    with access.db().read() as conn:
        rows = EVENTS.listing.rows(conn, {"run_pk": run_actions.get(conn, dag_id, dag_run_id).id})
        return EVENTS.shape(_show_events(conn, rows), len(rows))


@routes.post(f"{ONE}/materialize", runs.DagRun, body=runs.TRIGGER)
def materialize_asset(asset_id: int, body: Args) -> object:
    """Trigger the one DAG that updates an asset."""
    with access.db().read() as conn:
        uses = asset_lists.uses(conn, [asset_events.asset(conn, asset_id).id])
    makers = sorted({use.dag_id for use in uses if use.role == "outlet"})
    if not makers:
        raise NotFound(f"No DAG updates asset {asset_id}.")
    if len(makers) > 1:
        raise Conflict(f"Several DAGs update asset {asset_id}: {', '.join(makers)}.")
    return runs.trigger_dag_run(makers[0], body)


def _queued(query: Args, dag_id: str | None, asset_id: int | None) -> list[QueuedEvent]:
    """As in Airflow, one for each DAG and asset, however many events wait."""
    with access.db().read() as conn:
        if dag_id is not None:
            dags.get(conn, dag_id)
        rows = asset_lists.queued(conn, dag_id, asset_id, query.get("before"))
    oldest = {(row.dag_id, row.asset_pk): row for row in reversed(rows)}
    return [
        QueuedEvent(row.dag_id, row.dag_display_name, row.asset_pk, row.created_at)
        for _, row in sorted(oldest.items())
    ]


_OF_ASSET = f"{ONE}/queuedEvents"
_OF_DAG = f"{DAG}/assets/queuedEvents"
_OF_BOTH = f"{DAG}{_OF_ASSET}"


@routes.get(_OF_ASSET, QUEUED, query=_BEFORE)
@routes.get(_OF_DAG, QUEUED, query=_BEFORE, name="get_dag_asset_queued_events")
def get_asset_queued_events(query: Args, **path: Any) -> object:
    """List the updates that wait for a run."""
    found = _queued(query, path.get("dag_id"), path.get("asset_id"))
    return QUEUED(found, len(found))


@routes.get(_OF_BOTH, QueuedEvent, query=_BEFORE)
def get_dag_asset_queued_event(dag_id: str, asset_id: int, query: Args) -> QueuedEvent:
    """Get an asset's update that waits for a run of a DAG."""
    if found := _queued(query, dag_id, asset_id):
        return found[0]
    raise NotFound(f"No event of asset {asset_id} is queued for DAG {dag_id!r}.")


@routes.delete(_OF_ASSET, query=_BEFORE)
@routes.delete(_OF_DAG, query=_BEFORE, name="delete_dag_asset_queued_events")
@routes.delete(_OF_BOTH, query=_BEFORE, name="delete_dag_asset_queued_event")
def delete_asset_queued_events(query: Args, **path: Any) -> None:
    """Drop updates that wait for a run."""
    which = path.get("dag_id"), path.get("asset_id"), query.get("before")
    asset_events.drop_queued(access.db(), access.actor(), *which)
