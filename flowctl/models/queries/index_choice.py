"""Steers SQLite to the index that is quick for one search. Other databases choose well unaided.

SQLite takes any indexed test to leave a few rows. ANALYZE gives it only averages, while "success"
or one busy DAG may be most of a table. So the rows are counted here, and the indexes that would be
slow are hidden from it.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from flowctl.models.queries.filters import Column, Condition
from flowctl.models.queries.listing import Criterion, Listing
from flowctl.models.queries.reader import Reader

_MANY = 10_000  # rows: more than are quick to sort


class IndexChoice:
    def __init__(
        self, reader: Reader, listing: Listing[Any], criteria: Sequence[Criterion]
    ) -> None:
        self._reader, self._listing, self._criteria = reader, listing, criteria
        self._conditions = [each.condition for each in criteria]
        self._is_sqlite = reader.dialect == "sqlite"
        self._total: int | None = None

    def count(self, at_most: int | None = None) -> int:
        """How many rows pass. It is remembered, since it also decides the choice."""
        if self._total is not None:
            return min(self._total, at_most or self._total)
        found = self._listing.count_passing(self._reader, self._narrowest, at_most)
        self._total = None if found == at_most else found
        return found

    def for_order(self, first: Column) -> tuple[list[Condition], object]:
        """The conditions to use, and the table to begin with, if it matters.

        Where many rows pass, reading them in the order of `first` soon fills a page.
        """
        if not (self._criteria and self._is_sqlite and _leads_an_index(first)):
            return self._narrowest, None
        is_indexed = any(c is None or _leads_an_index(c) for _, c in self._criteria)
        if not is_indexed and first.table is self._listing.table:  # there is nothing to hide
            return self._conditions, None
        # Every index holds the key, so the matches of one test are quick to sort by that.
        many = 10 * _MANY if first is self._listing.key[0] and len(self._criteria) == 1 else _MANY
        if self.count(many) < many:
            return self._narrowest, None
        return [test if c is first else _hidden(test) for test, c in self._criteria], first.table

    def sortable(self, column: Column) -> Column:
        """Reading in the order of the key could pass a million rows before the few that match."""
        are_few = self._total is not None and self._total < 10 * _MANY
        is_number = column is self._listing.key[0] and isinstance(column.type, sa.Integer)
        return column + 0 if self._criteria and are_few and is_number else column

    @functools.cached_property
    def _narrowest(self) -> list[Condition]:
        """The conditions, with only the index that leaves the fewest rows in view."""
        indexed = [test for test, column in self._criteria if _leads_an_index(column)]
        if not self._is_sqlite or len(indexed) < 2:
            return self._conditions
        best, fewest = None, 10 * _MANY
        for test in indexed:
            if fewest and (n := self._listing.count_passing(self._reader, [test], fewest)) < fewest:
                best, fewest = test, n
        return [t if best is None or t is best else _hidden(t) for t in self._conditions]


def _leads_an_index(column: object) -> bool:
    if not isinstance(column, sa.Column):
        return False
    unique = (c for c in column.table.constraints if isinstance(c, sa.UniqueConstraint))
    indexes: tuple[Any, ...] = (column.table.primary_key, *column.table.indexes, *unique)
    return any(next(iter(index.columns)) is column for index in indexes)


def _hidden(test: Condition) -> Condition:
    return sa.func.coalesce(test, sa.false(), type_=sa.Boolean)
