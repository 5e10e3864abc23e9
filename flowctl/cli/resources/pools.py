"""`flowctl pools`."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

import click

from flowctl.actions.resources import pools
from flowctl.actions.resources.pools import Pool
from flowctl.cli import output as out
from flowctl.cli import session
from flowctl.cli.resources import files
from flowctl.cli.spellings import TakesNumbers
from flowctl.models.queries import pools as pool_queries
from flowctl.models.queries.pools import POOLS, PoolRecord
from flowctl.spec.errors import Invalid, suggestion

_FILE_FIELDS = ("slots", "description", "include_deferred", "team_name")


def _show(rows: list[PoolRecord], output: str) -> None:
    usage = pool_queries.usage(session.reader())
    records = [
        {
            "pool": row.name,
            "slots": row.slots,
            "description": row.description,
            "include_deferred": row.include_deferred,
            "occupied_slots": usage[row.name].occupied(row),
            "scheduled_slots": usage[row.name].scheduled,
        }
        for row in rows
    ]
    out.show(records, output, as_text=True)


@click.command()
@out.option
def list_pools(output: str) -> None:
    _show(POOLS.rows(session.reader()), output)


@click.command()
@click.argument("name")
@out.option
def get(name: str, output: str) -> None:
    _show([pool_queries.get(session.reader(), name)], output)


@click.command(cls=TakesNumbers)
@click.argument("name")
@click.argument("slots", type=int)
@click.argument("description", required=False)
@click.option("--include-deferred", is_flag=True, help="Deferred tasks keep their slots.")
@out.option
def set_pool(
    name: str, slots: int, description: str | None, include_deferred: bool, output: str
) -> None:
    """Make or change a pool. SLOTS of -1 is no limit."""
    if description is None and (old := pool_queries.find(session.reader(), name)):
        description = old.description
    pool = Pool(name, slots, description, include_deferred)
    saved = pools.save(session.database(), session.actor(), [pool])
    if output == "table":
        out.say(f"Pool {name} {'created' if saved.created else 'updated'}")
    else:
        _show([pool_queries.get(session.reader(), name)], output)


@click.command()
@click.argument("name")
@out.yes_option
@out.option
def delete(name: str, yes: bool, output: str) -> None:
    row = pool_queries.get(session.reader(), name)
    out.confirm(f"Delete the pool {name}?", yes, only_a_person=True)
    pools.delete(session.database(), session.actor(), name)
    if output == "table":
        out.say(f"Pool {name} deleted")
    else:
        _show([row], output)


def _from_file(name: str, given: Any) -> Pool:
    if isinstance(given, str):  # from an env file
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    if not isinstance(given, dict):
        raise Invalid(f'The pool {name!r} must be given like {{"slots": 4, "description": "..."}}.')
    fields = {key.strip().lower(): value for key, value in given.items()}
    for key in sorted(fields.keys() - _FILE_FIELDS):
        raise Invalid(f"The pool {name!r} has no field {key!r}.{suggestion(key, _FILE_FIELDS)}")
    slots = str(fields.get("slots")).strip().removesuffix(".0")
    if not slots.removeprefix("-").isdecimal():
        raise Invalid(f"The pool {name!r} needs a whole number of slots.")
    deferred = str(fields.get("include_deferred") or False).strip().lower()
    if deferred not in ("true", "false"):
        raise Invalid(f"include_deferred of the pool {name!r} must be true or false.")
    description = fields.get("description")
    return Pool(
        name, int(slots), None if description is None else str(description), deferred == "true"
    )


@click.command()
@files.argument
def import_pools(file: str) -> None:
    """Make or change every pool in a JSON, YAML or .env file, or none if any is faulty."""
    given = [_from_file(name, fields) for name, fields in files.read(file).items()]
    files.report(pools.save(session.database(), session.actor(), given), "pool")


@click.command()
@files.argument
def export(file: str) -> None:
    """Write the pools to a JSON, YAML or .env file, or with - to stdout."""
    file_format = files.format_of(file)
    found: dict[str, Any] = {}
    for row in POOLS.rows(session.reader()):
        fields = out.fields(row, *_FILE_FIELDS[:3])
        found[row.name] = json.dumps(fields) if file_format == "env" else fields
    files.write(file, found, "pool", file_format)
