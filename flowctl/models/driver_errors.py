"""Reads a driver's error: what it says, and whether the request or the server is at fault."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

# PostgreSQL's SQLSTATE, MySQL's number or SQLite's name.
_DEADLOCK = {"40P01", "40001", 1213}
_LOCK_WAIT = {"55P03", 1205, "SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL"}
_DISK = {"53100", "58030", 3, 1021, 1030, 1114, "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN"}
_READ_ONLY = {"25006", 1290, 1792, 1836, "SQLITE_READONLY"}
_NOT_READY = {"53300", "57P03", 1040, 1047, 1203, 1226}
_CONDITIONS = _LOCK_WAIT | _DISK | _READ_ONLY | _NOT_READY

STALE_WORDS = "flowctl undoes this and decides again, as the number of rows was "


class Stale(Exception):
    """The database is not as the scheduler remembered it, so what it decided cannot stand."""


def _code(error: sa.exc.DBAPIError) -> object:
    original: Any = error.orig
    if name := getattr(original, "sqlite_errorname", None):
        return "_".join(name.split("_")[:2])
    return getattr(original, "pgcode", None) or next(iter(original.args), None)


def cause(error: sa.exc.DBAPIError) -> str:
    return str(error.orig).strip().partition("\n")[0]


def is_deadlock(error: sa.exc.DBAPIError) -> bool:
    return _code(error) in _DEADLOCK


def is_read_only(error: sa.exc.DBAPIError) -> bool:
    return _code(error) in _READ_ONLY


def is_passing_condition(error: sa.exc.DBAPIError) -> bool:
    """Whether the server itself said that it is locked, full, read-only or not ready."""
    return _code(error) in _CONDITIONS


def mysql_size(error: sa.exc.DBAPIError) -> int:
    """Bytes of the failed statement with its largest row, as it was sent."""
    from pymysql.converters import escape_item

    rows: Any = (error.params if error.ismulti else [error.params]) or ()

    def size(row: Any) -> int:
        values = row.values() if isinstance(row, Mapping) else row or ()
        return sum(len(escape_item(v, "utf8mb4").encode(errors="replace")) for v in values)

    return len(error.statement or "") + max(map(size, rows), default=0)
