"""Variables, encrypted at rest."""

from __future__ import annotations

from collections.abc import Iterable

import sqlalchemy as sa

from flowctl.models.columns import batches
from flowctl.models.database import Conn
from flowctl.models.sealing import seal, unseal
from flowctl.models.tables import variable
from flowctl.spec.dag import MAX_ID_LENGTH
from flowctl.spec.errors import Invalid


def values(conn: Conn, keys: Iterable[str]) -> dict[str, str]:
    return {
        row.key: unseal(row.value, f"Variable {row.key!r}")
        for batch in batches(keys)
        for row in conn.execute(sa.select(variable).where(variable.c.key.in_(batch)))
    }


def get(conn: Conn, key: str) -> str | None:
    return values(conn, [key]).get(key)


def keys(conn: Conn, prefix: str) -> list[str]:
    found = conn.scalars(sa.select(variable.c.key).order_by(variable.c.key))
    return [key for key in found if key.startswith(prefix)]


def put(conn: Conn, key: str, value: str, description: str | None = None) -> None:
    """Make or replace. With no description, an existing one is kept."""
    if not 0 < len(key) <= MAX_ID_LENGTH:
        raise Invalid(f"A Variable's key must have 1 to {MAX_ID_LENGTH} characters.", "key")
    row = {"value": seal(value)} | ({} if description is None else {"description": description})
    if not conn.execute(variable.update().where(variable.c.key == key).values(row)).rowcount:
        conn.execute(variable.insert().values(row | {"key": key}))


def delete(conn: Conn, key: str) -> bool:
    return bool(conn.execute(variable.delete().where(variable.c.key == key)).rowcount)
