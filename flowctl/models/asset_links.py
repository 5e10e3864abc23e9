"""What makes each asset, what depends on it, and what its events started."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

import sqlalchemy as sa

from flowctl.models.database import Conn, Row
from flowctl.models.paging import Like, Listing
from flowctl.models.tables import (
    asset,
    asset_alias_event,
    asset_delivery,
    asset_event,
    asset_use,
    dag,
    dag_run,
)

_event = asset_event.c
_NEWEST = sa.select(_event.created_at).where(_event.asset_pk == asset.c.id)
_UPDATED = _NEWEST.order_by(_event.id.desc()).limit(1).scalar_subquery().label("updated_at")
_THROUGH = asset_alias_event.c

# A row with only a name or only a URI is an alias, or else a reference to another row.
ASSETS = Listing(
    sa.select(asset, _UPDATED).where(
        asset.c.is_alias | ((asset.c.name != "") & (asset.c.uri != ""))
    ),
    order=["name", "id"],
    filters={
        "search": lambda text, _: Like(text).test(asset.c.name) | Like(text).test(asset.c.uri)
    },
)
EVENTS = Listing(
    sa.select(asset_event),
    order=["-id"],
    filters={
        "alias_pk": lambda pk, _: _event.id.in_(
            sa.select(_THROUGH.event_pk).where(_THROUGH.asset_pk == pk)
        )
    },
)


def uses(conn: Conn, assets: Sequence[Row]) -> dict[int, list[Row]]:
    """By asset, rows of dag_id, role and task_id, counting references by name or by URI."""
    named = asset.alias()
    same = (named.c.id == asset.c.id) | (
        ~(named.c.is_alias | asset.c.is_alias)
        & (
            ((named.c.name_digest == asset.c.name_digest) & (named.c.uri == ""))
            | ((named.c.uri_digest == asset.c.uri_digest) & (named.c.name == ""))
        )
    )
    query = (
        sa.select(asset.c.id, dag.c.dag_id, *asset_use.c["role", "task_id"])
        .select_from(asset.join(named, same))
        .join(asset_use, asset_use.c.asset_pk == named.c.id)
        .join(dag, dag.c.id == asset_use.c.dag_pk)
        .where(asset.c.id.in_([row.id for row in assets]), ~dag.c.is_stale)
        .order_by(dag.c.dag_id, asset_use.c.task_id)
    )
    found = defaultdict(list)
    for row in conn.execute(query):
        found[row.id].append(row)
    return found


def deliveries(conn: Conn, event_pks: Collection[int]) -> dict[int, list[Row]]:
    """By event, rows of dag_id, run_id and state. There is no run yet where the DAG still waits."""
    query = (
        sa.select(asset_delivery.c.event_pk, dag.c.dag_id, *dag_run.c["run_id", "state"])
        .join(dag, dag.c.id == asset_delivery.c.dag_pk)
        .outerjoin(dag_run, dag_run.c.id == asset_delivery.c.run_pk)
        .where(asset_delivery.c.event_pk.in_(event_pks))
    )
    found = defaultdict(list)
    for row in conn.execute(query.order_by(dag.c.dag_id)):
        found[row.event_pk].append(row)
    return found
