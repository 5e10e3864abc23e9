"""Writes all variables, connections or pools as the contents of a file, and audits that.

Without `secrets`, each secret is written as the mask, which an import takes to mean "as stored".
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from flowctl.actions import Actor, Database
from flowctl.actions.resources import connections as stored_connections
from flowctl.actions.resources import pools as stored_pools
from flowctl.actions.resources import variables as stored_variables
from flowctl.actions.resources.transfer import (
    connection_entries,
    formats,
    pool_entries,
    variable_entries,
)
from flowctl.models.queries.reader import Reader
from flowctl.models.transitions import audit


class Exported(NamedTuple):
    data: bytes
    size: int  # in entries
    left_out: Sequence[str]  # those that cannot be decrypted


def variables(
    db: Database, actor: Actor, file_format: str | None, *, secrets: bool = True
) -> Exported:
    found = stored_variables.every(Reader(db, actor.scope))
    entry = variable_entries.for_env if file_format == "env" else variable_entries.for_file
    entries = {
        each.key: entry(each if secrets else each.masked()) for each in found if each.is_readable
    }
    left_out = [each.key for each in found if not each.is_readable]
    return _written(db, actor, "variable", entries, file_format, secrets, left_out)


def connections(
    db: Database,
    actor: Actor,
    file_format: str | None,
    *,
    secrets: bool = True,
    form: str | None = None,
) -> Exported:
    """`form` is "uri" or "json", for each value of an env file."""
    entries: dict[str, Any] = {}
    left_out = []
    for stored, unreadable in stored_connections.every(Reader(db, actor.scope)):
        info = stored if secrets else stored_connections.masked(stored)
        if unreadable:
            left_out.append(info.conn_id)
        elif file_format == "env":
            entries[info.conn_id] = connection_entries.for_env(info, form)
        else:
            entries[info.conn_id] = connection_entries.fields_of(info)
    return _written(db, actor, "connection", entries, file_format, secrets, left_out)


def pools(db: Database, actor: Actor, file_format: str | None) -> Exported:
    entry = pool_entries.for_env if file_format == "env" else pool_entries.for_file
    entries = {each.name: entry(each) for each in stored_pools.every(Reader(db, actor.scope))}
    return _written(db, actor, "pool", entries, file_format)


def _written(
    db: Database,
    actor: Actor,
    kind: str,
    entries: dict[str, Any],
    file_format: str | None,
    secrets: bool | None = None,
    left_out: Sequence[str] = (),
) -> Exported:
    data, size = formats.write(entries, kind, file_format), len(entries)
    db.transact(
        lambda conn: audit.record(conn, actor, f"export_{kind}s", count=size, secrets=secrets)
    )
    return Exported(data, size, left_out)
