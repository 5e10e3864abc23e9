"""`flowctl assets`."""

from __future__ import annotations

import json
from typing import Any

import click

from flowctl.actions import runs, wording
from flowctl.actions.concealing import Concealer
from flowctl.cli import output as out
from flowctl.cli import session
from flowctl.cli.workflows.runs import show_new
from flowctl.models.database import Database, Row
from flowctl.models.queries import asset_lists
from flowctl.rules.new_runs import ManualRun
from flowctl.spec.errors import Invalid, NotFound, suggestion

_FIELDS = ("name", "uri", "group", "extra")
_alias_option = click.option("--alias", is_flag=True, help="Aliases, not assets.")
_NAMING = (
    click.option("--name", help="The asset's name."),
    click.option("--uri", help="The asset's URI."),
    out.option,
)


def _every(db: Database, alias: bool) -> list[Row]:
    where = {"is_alias": True} if alias else {"is_whole": True}
    with db.read() as conn:
        return asset_lists.ASSETS.rows(conn, where, ["name"])


def _one(db: Database, name: str | None, uri: str | None, alias: bool = False) -> Row:
    wanted = name or uri
    if not wanted:
        raise click.UsageError("Give --name or --uri.")
    every = _every(db, alias)
    found = [row for row in every if name in (None, row.name) and uri in (None, row.uri)]
    if not found:
        hint = suggestion(wanted, (row.name if name else row.uri for row in every))
        raise NotFound(f"There is no {'alias' if alias else 'asset'} {wanted!r}.{hint}")
    if len(found) > 1:
        raise Invalid(f"Several assets match {wanted!r}. Give both --name and --uri.")
    return found[0]


def _records(rows: list[Row]) -> list[dict[str, Any]]:
    with session.database().read() as conn:
        shown = Concealer(conn).json
        return [
            {
                "name": row.name,
                "uri": row.uri,
                "group": row.group,
                "extra": json.loads(shown(row.extra)),
            }
            for row in rows
        ]


def _dags(db: Database, asset: Row, role: str) -> list[str]:
    with db.read() as conn:
        return sorted(
            {use.dag_id for use in asset_lists.uses(conn, [asset.id]) if use.role == role}
        )


@click.command()
@_alias_option
@click.option("--columns", metavar="A,B", help="Any of name, uri, group and extra.")
@out.option
def list_assets(alias: bool, columns: str | None, output: str) -> None:
    names = out.columns(columns, _FIELDS) if columns else _FIELDS
    rows = _every(session.definitions(), alias)
    out.show(({name: each[name] for name in names} for each in _records(rows)), output)


@click.command()
@_alias_option
@out.with_options(_NAMING)
def details(alias: bool, name: str | None, uri: str | None, output: str) -> None:
    asset = _one(db := session.definitions(), name, uri, alias)
    with session.database().read() as conn:
        last = asset_lists.last_events(conn, [asset.id]).get(asset.id)
    more = {
        "producing_dags": _dags(db, asset, "outlet"),
        "scheduled_dags": _dags(db, asset, "schedule"),
        "last_updated": last and last.created_at,
    }
    out.show_one(_records([asset])[0] | more, output)


@click.command()
@out.with_options(_NAMING)
def materialize(name: str | None, uri: str | None, output: str) -> None:
    session.refresh()
    asset = _one(db := session.database(), name, uri)
    producers = _dags(db, asset, "outlet")
    if not producers:
        raise Invalid(f"No DAG has the asset {asset.name!r} among its outlets.")
    if len(producers) > 1:
        raise Invalid(f"{wording.some(producers)} each update {asset.name!r}. Trigger one of them.")
    request = ManualRun(materializes=True)
    show_new(runs.trigger(session.database(), session.actor(), producers[0], request), output)
