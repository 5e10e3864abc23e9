"""Says which team a source or some running code belongs to. None is no team."""

from __future__ import annotations

import os
from collections.abc import Mapping

import msgspec
import sqlalchemy as sa

from flowctl.config import sources
from flowctl.models.database import Conn, Row
from flowctl.models.postgres.marks import often
from flowctl.models.schema.tables import metadata
from flowctl.models.schema.team_tables import team_source
from flowctl.spec.store import Ask
from flowctl.spec.teams import NOBODY, Owner

_OF_SOURCE = often(
    sa.select(team_source.c.owner).where(team_source.c.source == sa.bindparam("name"))
)


def owners(conn: Conn) -> dict[str, Owner]:
    """By the source's name in stored paths."""
    rows = conn.execute(team_source.select())
    return {row.source: msgspec.json.decode(row.owner, type=Owner) for row in rows}


def team_among(stored: Mapping[str, Owner], path: str) -> str | None:
    """Of a DAG file, for a caller that has read all the `owners`."""
    return None if os.path.isabs(path) else stored.get(sources.split(path)[0], NOBODY).team_name


def owner_of(conn: Conn, path: str) -> Owner:
    """Of a DAG file, by its stored path."""
    if os.path.isabs(path):
        return NOBODY
    text = conn.scalar(_OF_SOURCE, {"name": sources.split(path)[0]})
    return msgspec.json.decode(text, type=Owner) if text else NOBODY


def of_path(conn: Conn, path: str | None) -> str | None:
    """The settings count only until a source's team is stored, as for `flowctl check`."""
    return sources.owner_of(path).over(owner_of(conn, path)).team_name if path else None


def of_asker(conn: Conn, ask: Ask) -> str | None:
    """That of the source whose code asks, which a run keeps even if its DAG is moved."""
    return of_path(conn, ask.job.file.path if ask.job else ask.path)


def of_thing(conn: Conn, table: str, name: str) -> Row | None:
    """Locks a connection, a Variable or a pool. The row has its `team_name`."""
    things = metadata.tables[table]
    [key] = things.primary_key
    return conn.execute(sa.select(things.c.team_name).where(key == name).with_for_update()).first()
