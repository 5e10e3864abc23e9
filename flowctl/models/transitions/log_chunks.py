"""Logs kept in the database, for tries that ran on a worker."""

from __future__ import annotations

from collections.abc import Sequence

import sqlalchemy as sa

from flowctl.models.database import Conn
from flowctl.models.postgres.marks import unheard
from flowctl.models.schema.tables import log_chunk, task_instance

_chunk = log_chunk.c
_GIVEN = [
    sa.bindparam(name, type_=_chunk[name].type) for name in ("try_number", "token", "size", "data")
]
# Its task may have been deleted, or it may be stored already and the reply lost.
_IF_WANTED = sa.select(task_instance.c.id, *_GIVEN).where(
    task_instance.c.id == sa.bindparam("ti"),
    ~sa.exists().where(_chunk.token == sa.bindparam("same")),
)
_INSERT = unheard(
    log_chunk.insert().from_select(["ti_pk", *(each.key for each in _GIVEN)], _IF_WANTED)
)


def add(conn: Conn, ti_pk: int, try_number: int, token: str, data: bytes) -> None:
    row = {"try_number": try_number, "token": token, "size": len(data), "data": data}
    conn.execute(_INSERT, row | {"ti": ti_pk, "same": token})


def sizes(conn: Conn, ti_pk: int, try_number: int) -> list[tuple[int, int]]:
    """The key and the size of each chunk, in order."""
    this = (_chunk.ti_pk == ti_pk) & (_chunk.try_number == try_number)
    query = sa.select(_chunk.id, _chunk.size).where(this).order_by(_chunk.id)
    return [(pk, size) for pk, size in conn.execute(query)]


def joined(conn: Conn, pks: Sequence[int]) -> bytes:
    return b"".join(
        conn.scalars(sa.select(_chunk.data).where(_chunk.id.in_(pks)).order_by(_chunk.id))
    )
