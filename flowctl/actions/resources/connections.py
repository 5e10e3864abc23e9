"""Reading and changing connections."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from flowctl.actions.saving import OnExisting, Saved, sort_out
from flowctl.models.database import Conn, Database
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.secrets import CONNECTIONS
from flowctl.models.secrets import connections, key_check
from flowctl.models.transitions import audit
from flowctl.models.transitions.audit import Actor
from flowctl.rules.connections import from_fields
from flowctl.rules.masking import MASK
from flowctl.spec.errors import Invalid, NotFound, suggestion
from flowctl.spec.records import ConnectionInfo


def masked(info: ConnectionInfo) -> ConnectionInfo:
    """Safe to show: it says that there is a password, and which keys the extra has."""
    extra = _as_object(info.extra)
    hidden = json.dumps(dict.fromkeys(extra, MASK)) if extra is not None else info.extra and MASK
    return msgspec.structs.replace(info, password=info.password and MASK, extra=hidden)


def _as_object(extra: str | None) -> dict[str, Any] | None:
    try:
        found = json.loads(extra or "")
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def get(reader: Reader, conn_id: str) -> ConnectionInfo:
    """With its secrets in the clear. Raises if they cannot be decrypted."""
    with reader.unscoped() as conn:
        if info := connections.get(conn, conn_id):
            return info
    raise _missing(reader, conn_id)


def stored(reader: Reader, conn_id: str) -> connections.Stored:
    """Whether or not it can be decrypted."""
    with reader.unscoped() as conn:
        if found := connections.stored(conn, conn_id):
            return found[0]
    raise _missing(reader, conn_id)


def every(reader: Reader) -> list[connections.Stored]:
    """Raises if this machine's key is not the database's."""
    with reader.unscoped() as conn:
        key_check.verify(conn)
        return connections.stored(conn)


def _missing(reader: Reader, conn_id: str) -> NotFound:
    return NotFound(f"There is no connection {conn_id!r}.{suggestion(conn_id, _ids(reader))}")


def _ids(reader: Reader) -> set[str]:
    return {row.conn_id for row in CONNECTIONS.rows(reader)}


def _put(conn: Conn, actor: Actor, info: ConnectionInfo) -> None:
    if info.extra and info.extra.lstrip().startswith("{") and _as_object(info.extra) is None:
        raise Invalid(f"The extra of connection {info.conn_id!r} is not valid JSON.", "extra")
    connections.put(conn, info)
    audit.record(conn, actor, "set_connection", conn_id=info.conn_id)


def save(
    db: Database,
    actor: Actor,
    given: Sequence[ConnectionInfo],
    on_existing: OnExisting = "overwrite",
) -> Saved:
    """All of them or none. `rules.connections` makes one from a URI, JSON or fields."""

    def work(conn: Conn) -> Saved:
        names = (info.conn_id for info in given)
        saved = sort_out(
            "connection", "conn_id", names, _ids(Reader(conn, actor.scope)), on_existing
        )
        written = saved.written
        for info in given:
            if info.conn_id in written:
                _put(conn, actor, info)
        return saved

    return db.transact(work)


def update(db: Database, actor: Actor, conn_id: str, fields: Mapping[str, Any]) -> ConnectionInfo:
    """Change some fields. A secret that is sent back as `masked` showed it stays as it is."""

    def work(conn: Conn) -> ConnectionInfo:
        key_check.verify(conn)
        old, unreadable = stored(Reader(conn, actor.scope), conn_id)
        new = from_fields(conn_id, msgspec.structs.asdict(old) | dict(fields))
        for name in unreadable:
            if MASK in (getattr(new, name) or ""):
                raise Invalid(
                    f"The {name} of connection {conn_id!r} was encrypted with another key, so it "
                    "cannot be kept. Give it again, or remove it.",
                    name,
                )
        if new.password == MASK:
            new.password = old.password
        if new.extra == MASK:
            new.extra = old.extra
        elif (extra := _as_object(new.extra)) and MASK in extra.values():
            kept = _as_object(old.extra) or {}
            new.extra = json.dumps(
                {k: kept.get(k, v) if v == MASK else v for k, v in extra.items()}
            )
        _put(conn, actor, new)
        return new

    return db.transact(work)


def delete(db: Database, actor: Actor, conn_id: str) -> None:
    def work(conn: Conn) -> None:
        if not connections.delete(conn, conn_id):
            raise _missing(Reader(conn, actor.scope), conn_id)
        audit.record(conn, actor, "delete_connection", conn_id=conn_id)

    db.transact(work)
