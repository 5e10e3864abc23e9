"""Connections, with their passwords and extras encrypted at rest."""

from __future__ import annotations

import msgspec
import sqlalchemy as sa

from flowctl.models.database import Conn, Row
from flowctl.models.sealing import seal, unseal
from flowctl.models.tables import connection
from flowctl.spec.dag import MAX_ID_LENGTH
from flowctl.spec.errors import Invalid
from flowctl.spec.records import ConnectionInfo

_SEALED = ("password", "extra")


def _opened(row: Row) -> ConnectionInfo:
    fields = row._asdict()
    what = f"Connection {row.conn_id!r}"
    fields |= {name: unseal(fields[name], what) for name in _SEALED if fields[name] is not None}
    return ConnectionInfo(**fields)


def get(conn: Conn, conn_id: str) -> ConnectionInfo | None:
    row = conn.execute(sa.select(connection).where(connection.c.conn_id == conn_id)).first()
    return _opened(row) if row else None


def every(conn: Conn) -> list[ConnectionInfo]:
    return [*map(_opened, conn.execute(sa.select(connection).order_by(connection.c.conn_id)))]


def put(conn: Conn, info: ConnectionInfo) -> None:
    """Make or replace."""
    if not 0 < len(info.conn_id) <= MAX_ID_LENGTH:
        raise Invalid(f"A connection's id must have 1 to {MAX_ID_LENGTH} characters.", "conn_id")
    row = msgspec.structs.asdict(info)
    row |= {name: seal(row[name]) for name in _SEALED if row[name] is not None}
    this = connection.c.conn_id == info.conn_id
    if not conn.execute(connection.update().where(this).values(row)).rowcount:
        conn.execute(connection.insert().values(row))


def delete(conn: Conn, conn_id: str) -> bool:
    return bool(conn.execute(connection.delete().where(connection.c.conn_id == conn_id)).rowcount)
