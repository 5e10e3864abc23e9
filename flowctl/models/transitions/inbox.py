"""How other processes tell the scheduler what they changed, in the same commit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

import sqlalchemy as sa

from flowctl.models import wake
from flowctl.models.database import Conn
from flowctl.models.postgres.marks import often
from flowctl.models.row_writes import Delete, Insert
from flowctl.models.schema.tables import inbox

# "dag": its row, its newest version, one of its backfills, or its asset deliveries.
# "run": made, cleared, marked or deleted. "attempt": ended, or gave up its slot. "pools": any pool.
# "watchers": a DAG has new ones. "materialization": made.
Kind = Literal["dag", "run", "attempt", "pools", "watchers", "materialization"]

MOST_AT_ONCE = 5000

_INSERT, _DELETE = Insert(inbox), Delete(inbox.c.id)
_PEEK = often(sa.select(inbox).order_by(inbox.c.id).limit(sa.literal_column(str(MOST_AT_ONCE))))


def post(conn: Conn, kind: Kind, refs: Iterable[int] = (0,)) -> None:
    if rows := [{"kind": kind, "ref": ref} for ref in refs]:
        _INSERT.send(conn, rows)
        conn.info[wake.POSTED] = True


def peek(conn: Conn) -> tuple[list[int], dict[Kind, set[int]]]:
    """The rows' ids, for `consume`, and what they name."""
    rows = conn.execute(_PEEK).all()
    named: dict[Kind, set[int]] = defaultdict(set)
    for row in rows:
        named[row.kind].add(row.ref)
    return [row.id for row in rows], named


def consume(conn: Conn, ids: Iterable[int]) -> None:
    """By id and not by a cursor, since ids do not commit in order."""
    _DELETE.send(conn, [{"pk": pk} for pk in ids])
