"""Pages and counts of a listing in any order, quick on a million rows, and resumable by cursor."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from flowctl.models.database import Conn, Row
from flowctl.models.queries.paging import Column, Condition, Listing, condition

# A field, and what `paging.Where` takes for it, or a Passes. A field may recur.
Test = tuple[str, Any]

_MANY = 10_000  # rows: more than are quick to sort


@dataclass(frozen=True)
class Passes:
    """Judged in Python, on the rows that pass the other tests."""

    holds: Callable[[Any], bool]


def position(row: Row) -> list[Any]:
    """Where a row stood in the order that it was read in."""
    return [value for name, value in row._mapping.items() if name.startswith("place_")]


class Search:
    """The rows of a listing that pass some tests. Its joins must neither add nor drop rows."""

    def __init__(self, conn: Conn, listing: Listing, tests: Iterable[Test] = ()) -> None:
        self._conn, self._listing = conn, listing
        self._fields = {**dict(listing.select.selected_columns.items()), **listing.derived}
        self._table, self._joins = _unjoined(listing.select)
        self._key: list[Column] = list(self._table.primary_key)
        self._total: int | None = None
        self._tested: list[Column | None] = []
        self._where: list[Condition] = []
        ordered = sorted(tests, key=lambda test: isinstance(test[1], Passes))
        for name, wanted in ordered:
            own = listing.filters.get(name)
            self._where.append(own(wanted, dict(ordered)) if own else self._test(name, wanted))
            self._tested.append(None if own else self._fields[name])

    def _test(self, name: str, wanted: Any) -> Condition:
        column = self._fields[name]
        if not isinstance(wanted, Passes):
            return condition(column, wanted)
        [key], judge = self._key, functools.lru_cache(1000)(wanted.holds)
        candidates = self._conn.execute(self._select([key, column], self._where))
        passed = [pk for pk, value in map(tuple, candidates) if judge(value)]
        # Written into the statement, since there may be more than it can bind.
        return key.in_(sa.bindparam(None, passed, literal_execute=True))

    def _select(
        self, columns: Sequence[Column], where: Sequence[Condition], outermost: object = None
    ) -> sa.Select[Any]:
        """From only the tables that it needs."""
        needed, kept = set(sa.select(*columns, *where).columns_clause_froms), []
        for join in self._joins:
            if join.right in needed:
                link: Any = join.onclause
                needed.update(sa.select(link).columns_clause_froms)
                kept.append(join)
        source = self._table
        for join in reversed(kept):
            link = join.onclause
            if join.right is outermost:  # SQLite cannot look it up, and so begins with it
                own, other = sorted((link.left, link.right), key=lambda c: c.table is not outermost)
                link = own + 0 == other
            source = source.join(join.right, link, isouter=join.isouter)
        return sa.select(*columns).select_from(source).where(*where)

    def count(self, at_most: int | None = None) -> int:
        if self._total is not None:
            return min(self._total, at_most or self._total)
        found = self._count(self._narrowest, at_most)
        self._total = None if found == at_most else found
        return found

    def _count(self, where: Sequence[Condition], at_most: int | None) -> int:
        keys = self._select(self._key, where).limit(at_most).subquery()
        return int(self._conn.execute(sa.select(sa.func.count()).select_from(keys)).scalar_one())

    def tally(self, *names: str) -> dict[tuple[Any, ...], int]:
        """How many rows have each combination of values."""
        columns = [self._fields[name] for name in names]
        query = self._select(columns, self._where).add_columns(sa.func.count())
        return {tuple(row[:-1]): row[-1] for row in self._conn.execute(query.group_by(*columns))}

    def rows(
        self,
        order_by: Sequence[str],
        limit: int,
        offset: int = 0,
        after: Sequence[Any] | None = None,
    ) -> list[Row]:
        """Ties go by key. `after` is the `position` of a row that was read in the same order."""
        keys = [(self._fields[name.removeprefix("-")], name[0] == "-") for name in order_by]
        keys += [(column, keys[-1][1]) for column in self._key]

        def ordered(query: sa.Select[Any], by: Iterable[Column]) -> sa.Select[Any]:
            pairs = zip(by, keys, strict=True)
            return query.order_by(*(place.desc() if down else place for place, (_, down) in pairs))

        where, outermost = self._plan(keys[0][0])
        places = [self._place(column).label(f"place_{n}") for n, (column, _) in enumerate(keys)]
        where = [*where, self._after(keys, after)] if after else where
        # The page is chosen first, so that only its rows are joined and read in full.
        passing = ordered(self._select(places, where, outermost), places)
        page = passing.limit(limit).offset(offset or None).subquery()
        chosen = zip(self._key, list(page.c)[len(order_by) :], strict=True)
        query = self._listing.select.add_columns(*page.c).where(*(a == b for a, b in chosen))
        return list(self._conn.execute(ordered(query, page.c)))

    def _after(self, keys: Sequence[tuple[Column, bool]], place: Sequence[Any]) -> Condition:
        nulls_are_high = self._conn.dialect.name == "postgresql"
        later: Condition = sa.false()
        for (column, down), value in reversed(list(zip(keys, place, strict=True))):
            later = _beyond(column, value, not down, nulls_are_high) | ((column == value) & later)
        return later

    # SQLite keeps no statistics: it takes any indexed filter to leave a few rows. So the rows are
    # counted here, and the indexes that would be slow are hidden from it.

    @functools.cached_property
    def _narrowest(self) -> list[Condition]:
        tests = zip(self._where, self._tested, strict=True)
        indexed = [test for test, column in tests if _leads_an_index(column)]
        if self._conn.dialect.name != "sqlite" or len(indexed) < 2:
            return self._where
        best, fewest = None, 10 * _MANY
        for test in indexed:
            if fewest and (found := self._count([test], fewest)) < fewest:
                best, fewest = test, found
        return [each if best is None or each is best else _hidden(each) for each in self._where]

    def _place(self, column: Column) -> Column:
        """Reading in the order of the key could pass a million rows before the few that match."""
        are_few = self._total is not None and self._total < 10 * _MANY
        is_number = column is self._key[0] and isinstance(column.type, sa.Integer)
        return column + 0 if self._where and are_few and is_number else column

    def _plan(self, first: Column) -> tuple[list[Condition], object]:
        """Where many rows pass, reading them in the order of `first` soon fills a page."""
        if not (self._where and self._conn.dialect.name == "sqlite" and _leads_an_index(first)):
            return self._narrowest, None
        is_indexed = any(column is None or _leads_an_index(column) for column in self._tested)
        if not is_indexed and first.table is self._table:  # there is nothing to hide
            return self._where, None
        # Every index holds the key, so the matches of one test are quick to sort by that.
        many = 10 * _MANY if first is self._key[0] and len(self._where) == 1 else _MANY
        if self.count(many) < many:
            return self._narrowest, None
        tests = zip(self._where, self._tested, strict=True)
        return [test if column is first else _hidden(test) for test, column in tests], first.table


def _unjoined(query: sa.Select[Any]) -> tuple[Any, list[sa.Join]]:
    """The first table, and the joins from the last back."""
    [source], joins = query.get_final_froms(), []
    while isinstance(source, sa.Join):
        joins.append(source)
        source = source.left
    return source, joins


def _leads_an_index(column: object) -> bool:
    if not isinstance(column, sa.Column):
        return False
    unique = (c for c in column.table.constraints if isinstance(c, sa.UniqueConstraint))
    indexes: tuple[Any, ...] = (column.table.primary_key, *column.table.indexes, *unique)
    return any(next(iter(index.columns)) is column for index in indexes)


def _hidden(test: Condition) -> Condition:
    return sa.func.coalesce(test, sa.false(), type_=sa.Boolean)


def _beyond(column: Column, value: Any, upwards: bool, nulls_are_high: bool) -> Condition:
    towards_nulls = upwards == nulls_are_high
    if value is None:
        return sa.false() if towards_nulls else column.is_not(None)
    beyond: Condition = column > value if upwards else column < value
    may_be_null = getattr(column, "nullable", True)
    return beyond | column.is_(None) if towards_nulls and may_be_null else beyond
