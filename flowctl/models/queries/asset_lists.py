"""Assets and their events as they are listed, and the events that wait for a run."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sa

from flowctl.models.columns import batches
from flowctl.models.database import Conn, Row
from flowctl.models.queries.paging import Like, Listing
from flowctl.models.queries.searchable import DISPLAY_NAME, flag, related
from flowctl.models.schema.tables import (
    asset,
    asset_alias_event,
    asset_delivery,
    asset_event,
    asset_use,
    dag,
    dag_run,
)
from flowctl.models.transitions import inbox

_USED = sa.select(asset_use.c.asset_pk).join(dag)
_ALIASED = sa.select(asset_event.c.asset_pk).join(asset_alias_event)
_WHOLE = ~asset.c.is_alias & (asset.c.name != "") & (asset.c.uri != "")
_WAITING = asset_delivery.c.run_pk.is_(None)

ASSETS = Listing(
    sa.select(asset),
    order=["id"],
    derived={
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
    sa.select(asset_event, *asset.c["name", "uri", "group"]).join(asset),
    order=["id"],
    filters={
        "run_pk": related(
            asset_event.c.id, sa.select(asset_delivery.c.event_pk), asset_delivery.c.run_pk
        ),
        "alias_pk": related(
            asset_event.c.id, sa.select(asset_alias_event.c.event_pk), asset_alias_event.c.asset_pk
        ),
    },
)


def uses(conn: Conn, asset_pks: Collection[int]) -> list[Row]:
    """Rows of asset_pk, role, dag_id and task_id. A use by name or by URI alone counts."""
    named = asset.alias()
    by_name = (named.c.name_digest == asset.c.name_digest) & (named.c.uri == "")
    by_uri = (named.c.uri_digest == asset.c.uri_digest) & (named.c.name == "")
    same = (named.c.id == asset.c.id) | ((by_name | by_uri) & ~named.c.is_alias & ~asset.c.is_alias)
    query = (
        sa.select(asset.c.id.label("asset_pk"), *asset_use.c["role", "task_id"], dag.c.dag_id)
        .select_from(asset.join(named, same).join(asset_use, asset_use.c.asset_pk == named.c.id))
        .join(dag, dag.c.id == asset_use.c.dag_pk)
        .where(asset.c.id.in_(asset_pks), ~dag.c.is_stale)
    )
    return list(conn.execute(query.distinct().order_by(dag.c.dag_id, asset_use.c.task_id)))


def aliases(conn: Conn, asset_pks: Collection[int]) -> list[Row]:
    """Rows of asset_pk, and the id, name and group of an alias that it was updated through."""
    query = (
        sa.select(asset_event.c.asset_pk, *asset.c["id", "name", "group"])
        .select_from(asset.join(asset_alias_event))
        .join(asset_event, asset_event.c.id == asset_alias_event.c.event_pk)
        .where(asset_event.c.asset_pk.in_(asset_pks))
    )
    return list(conn.execute(query.distinct()))


def last_events(conn: Conn, asset_pks: Collection[int]) -> dict[int, Row]:
    newest = sa.select(sa.func.max(asset_event.c.id)).where(asset_event.c.asset_pk == asset.c.id)
    ids = conn.scalars(sa.select(newest.scalar_subquery()).where(asset.c.id.in_(asset_pks))).all()
    return {row.asset_pk: row for row in EVENTS.rows(conn, {"id": ids})}


def started_runs(conn: Conn, event_pks: Collection[int]) -> list[Row]:
    """Runs, each with its `event_pk` and the `last_event_pk` of all that it consumed."""
    taken = asset_delivery.alias()
    last = sa.select(sa.func.max(taken.c.event_pk)).where(taken.c.run_pk == dag_run.c.id)
    query = (
        sa.select(dag_run, dag.c.dag_id, asset_delivery.c.event_pk)
        .add_columns(last.scalar_subquery().label("last_event_pk"))
        .select_from(asset_delivery.join(dag_run).join(dag, dag.c.id == dag_run.c.dag_pk))
        .order_by(dag_run.c.id)
    )
    return [
        row
        for batch in batches(event_pks)
        for row in conn.execute(query.where(asset_delivery.c.event_pk.in_(batch)))
    ]


def deliveries(conn: Conn, event_pks: Collection[int]) -> list[Row]:
    """Rows of event_pk, dag_id, run_id and state. There is no run yet where the DAG still waits."""
    query = (
        sa.select(asset_delivery.c.event_pk, dag.c.dag_id, *dag_run.c["run_id", "state"])
        .join(dag, dag.c.id == asset_delivery.c.dag_pk)
        .outerjoin(dag_run, dag_run.c.id == asset_delivery.c.run_pk)
        .where(asset_delivery.c.event_pk.in_(event_pks))
    )
    return list(conn.execute(query.order_by(dag.c.dag_id)))


def queued(
    conn: Conn, dag_id: str | None, asset_pk: int | None, before: datetime | None
) -> list[Row]:
    """Events that wait for a run, oldest first: one row for each DAG that each waits for."""
    query = (
        sa.select(*asset_delivery.c["dag_pk", "event_pk"], dag.c.dag_id, DISPLAY_NAME)
        .add_columns(*asset_event.c["asset_pk", "created_at"])
        .select_from(asset_delivery.join(dag).join(asset_event))
        .where(_WAITING)
    )
    if dag_id is not None:
        query = query.where(dag.c.dag_id == dag_id)
    if asset_pk is not None:
        query = query.where(asset_event.c.asset_pk == asset_pk)
    if before is not None:
        query = query.where(asset_event.c.created_at < before)
    return list(conn.execute(query.order_by(asset_event.c.id, dag.c.dag_id)))


def unqueue(conn: Conn, dag_pk: int, event_pks: Collection[int]) -> None:
    mine = asset_delivery.delete().where(asset_delivery.c.dag_pk == dag_pk, _WAITING)
    for batch in batches(event_pks):
        conn.execute(mine.where(asset_delivery.c.event_pk.in_(batch)))
    inbox.post(conn, "dag", [dag_pk])
