"""Logs kept in the database, for tries that ran on a worker."""

from __future__ import annotations

from collections.abc import Sequence

import sqlalchemy as sa

from flowctl.models.database import Conn
from flowctl.models.schema.tables import log_chunk, task_instance

_chunk = log_chunk.c
_INSERT = log_chunk.insert().inline()
# Its task may have been deleted, or it may be stored already and the reply lost.
_IS_WANTED = sa.select(task_instance.c.id).where(
    task_instance.c.id == sa.bindparam("ti"),
    ~sa.exists().where(_chunk.token == sa.bindparam("token")),
)


def add(conn: Conn, ti_pk: int, try_number: int, token: str, data: bytes) -> None:
    if conn.scalar(_IS_WANTED, {"ti": ti_pk, "token": token}):
        row = {"ti_pk": ti_pk, "try_number": try_number, "token": token, "size": len(data)}
        conn.execute(_INSERT, row | {"data": data})


def sizes(conn: Conn, ti_pk: int, try_number: int) -> list[tuple[int, int]]:
    """The key and the size of each chunk, in order."""
    this = (_chunk.ti_pk == ti_pk) & (_chunk.try_number == try_number)
    query = sa.select(_chunk.id, _chunk.size).where(this).order_by(_chunk.id)
    return [(pk, size) for pk, size in conn.execute(query)]


def joined(conn: Conn, pks: Sequence[int]) -> bytes:
    return b"".join(
        conn.scalars(sa.select(_chunk.data).where(_chunk.id.in_(pks)).order_by(_chunk.id))
    )
