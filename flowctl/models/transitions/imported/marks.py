"""What each imported thing was on both sides when it was last brought over."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from flowctl.models import bulk_insert
from flowctl.models.columns import batches, now
from flowctl.models.database import Conn
from flowctl.models.schema.tables import imported
from flowctl.models.secrets import key_check

_AMONG = sa.select(imported).where(imported.c.id.in_(sa.bindparam("ids", expanding=True)))


class Mark(NamedTuple):
    theirs: str
    ours: str  # a digest, or for a run or an event its key, and a run's state and revision
    imported_at: datetime


def digest(*parts: object) -> str:
    return hashlib.blake2b(msgspec.msgpack.encode(parts), digest_size=16).hexdigest()


def secret_digest(conn: Conn, value: object) -> str:
    """Keyed, so that it cannot confirm a guess."""
    return digest(key_check.key(conn), value)


def find(conn: Conn, ids: Iterable[str]) -> dict[str, Mark]:
    found = (conn.execute(_AMONG, {"ids": batch}) for batch in batches(ids))
    return {row[0]: Mark(*row[1:]) for rows in found for row in rows}


def get(conn: Conn, id: str) -> Mark | None:
    return find(conn, [id]).get(id)


def put(conn: Conn, sides: Mapping[str, tuple[str, str]]) -> None:
    """By id, what each is in Airflow and here."""
    for batch in batches(sides):
        conn.execute(imported.delete().where(imported.c.id.in_(batch)))
    moment = now()
    rows = [(id, theirs, ours, moment) for id, (theirs, ours) in sides.items()]
    bulk_insert.insert(conn, imported, "id theirs ours imported_at", rows)


def await_dags(conn: Conn, dag_ids: Iterable[str]) -> None:
    """Have these DAGs start paused, or they would repeat the runs that Airflow has made."""
    put(conn, {digest("awaited", dag_id): ("", "") for dag_id in dag_ids})


def awaited(conn: Conn, dag_ids: Iterable[str]) -> list[str]:
    by_id = {digest("awaited", dag_id): dag_id for dag_id in dag_ids}
    return [by_id[id] for id in find(conn, by_id)]
