"""Marks for the statements that every task needs. Only PostgreSQL's `Pipeline` heeds them."""

from __future__ import annotations

from typing import TypeVar

from sqlalchemy.sql.selectable import HasPrefixes

S = TypeVar("S", bound=HasPrefixes)

OFTEN, UNHEARD = "/* often */", "/* unheard */"


def often(statement: S) -> S:
    """It is prepared, so one plan must suit all values, and its parameters must imply types."""
    return statement.prefix_with(OFTEN, dialect="postgresql")


def unheard(statement: S) -> S:
    """`often`, for a write whose result nobody reads. It may wait for the next statement."""
    return statement.prefix_with(UNHEARD, dialect="postgresql")
