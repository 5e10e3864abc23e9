"""What the tables are made from."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from flowctl.models.columns import NAMING, Key, Name
from flowctl.spec.dag import MAX_ID_LENGTH

metadata = sa.MetaData(naming_convention=NAMING)
Id = Name(MAX_ID_LENGTH)
Word = Name(32)
Team = Name(50)


def table(name: str, *parts: Any, **options: Any) -> sa.Table:
    return sa.Table(name, metadata, *parts, **options)


def numbered(name: str, *parts: Any) -> sa.Table:
    """A table whose ids are never used again, so that a late message cannot hit a new row."""
    return table(name, sa.Column("id", Key, primary_key=True), *parts, sqlite_autoincrement=True)


def required(name: str, kind: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False, **options)


def owner(name: str, of: str, **options: Any) -> sa.Column[Any]:
    """Deleting the owner deletes this row."""
    parent = sa.ForeignKey(f"{of}.id", ondelete="CASCADE")
    return sa.Column(name, Key, parent, nullable=False, **options)


def failures_by_time(of: str) -> sa.Index:
    return index_where("state = 'failed'", f"ix_{of}_failed", "state", "end_date")


def index_where(test: str, name: str, *columns: str) -> sa.Index:
    """Where it can, it holds only the rows that pass, and so costs the others nothing."""
    return sa.Index(name, *columns, sqlite_where=sa.text(test), postgresql_where=sa.text(test))


def index_if_set(of: str, first: str, column: str) -> sa.Index:
    return index_where(f"{column} IS NOT NULL", f"ix_{of}_{column}", first, column)
