"""Filters, orders and pages any query by the names of its fields."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from flowctl.models.database import Conn, Row
from flowctl.spec.errors import Invalid, suggestion

MAX_CHOICES = 5000
MAX_PATTERN_LENGTH = 1000

Column = sa.ColumnElement[Any]
Condition = sa.ColumnElement[bool]
# By field: None is no filter, a collection is any of its values (None among them is "has none"),
# and anything else but one of the tests below is that value.
Where = Mapping[str, Any]


@dataclass(frozen=True)
class Like:
    """Text anywhere in a field, in any letter case. It is never a regular expression."""

    text: str
    wildcards: bool = False  # % and _ as in SQL, and | between alternatives
    prefix: bool = False  # only at the start

    def test(self, column: Column) -> Condition:
        if len(self.text) > MAX_PATTERN_LENGTH:
            raise Invalid(f"A search may have up to {MAX_PATTERN_LENGTH} characters.")
        match = column.istartswith if self.prefix else column.icontains
        if not self.wildcards:
            return match(self.text, autoescape=True)
        parts = [bare for part in self.text.split("|") if (bare := part.strip())] or [""]
        return sa.or_(*(match(part.replace("/", "//"), escape="/") for part in parts))


@dataclass(frozen=True)
class Between:
    gte: Any = None
    lte: Any = None
    gt: Any = None
    lt: Any = None

    def test(self, column: Column) -> Condition:
        bounds = (
            (self.gte, column.__ge__),
            (self.lte, column.__le__),
            (self.gt, column.__gt__),
            (self.lt, column.__lt__),
        )
        return sa.and_(sa.true(), *(holds(bound) for bound, holds in bounds if bound is not None))


@dataclass(frozen=True)
class StartsWith:
    """Any of some texts, in the same letter case."""

    texts: Collection[str]

    def test(self, column: Column) -> Condition:
        return sa.or_(*(sa.func.substr(column, 1, len(text)) == text for text in self.texts))


@dataclass(frozen=True)
class NoneOf:
    values: Collection[Any]

    def test(self, column: Column) -> Condition:
        return ~condition(column, self.values)


def condition(column: Column, wanted: Any) -> Condition:
    if isinstance(wanted, Like | Between | StartsWith | NoneOf):
        return wanted.test(column)
    if isinstance(wanted, str) or not isinstance(wanted, Collection):
        return column.__eq__(wanted)
    if len(wanted) > MAX_CHOICES:
        raise Invalid(f"A filter may name up to {MAX_CHOICES:,} values, not {len(wanted):,}.")
    values = [value for value in wanted if value is not None]
    return column.in_(values) | column.is_(None) if None in wanted else column.in_(values)


@dataclass(frozen=True)
class Listing:
    """Each selected column is a field. `order` is the default, and ends with a unique field."""

    select: sa.Select[Any]
    order: Sequence[str]
    # Fields that are not selected, and filters that are more than a test of one column.
    derived: Mapping[str, Column] = field(default_factory=dict)
    filters: Mapping[str, Callable[[Any, Where], Condition]] = field(default_factory=dict)

    def rows(
        self,
        conn: Conn,
        where: Where | None = None,
        order_by: Sequence[str] = (),
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Row]:
        """A "-" before a name in `order_by` reverses it."""
        names = list(order_by or self.order)
        unique = self.order[-1].removeprefix("-")
        if unique not in (name.removeprefix("-") for name in names):
            names.append("-" * names[-1].startswith("-") + unique)
        query = self._filtered(where).order_by(*map(self._sort_key, names))
        return list(conn.execute(query.limit(limit).offset(offset or None)))

    def first(
        self, conn: Conn, where: Where | None = None, order_by: Sequence[str] = ()
    ) -> Row | None:
        return next(iter(self.rows(conn, where, order_by, limit=1)), None)

    def count(self, conn: Conn, where: Where | None = None) -> int:
        unique = self._column(self.order[-1].removeprefix("-"), "order_by")
        found = self._filtered(where).with_only_columns(unique, maintain_column_froms=True)
        return conn.scalar(sa.select(sa.func.count()).select_from(found.subquery())) or 0

    def _filtered(self, where: Where | None) -> sa.Select[Any]:
        given = {name: wanted for name, wanted in (where or {}).items() if wanted is not None}
        return self.select.where(
            *(
                self.filters[name](wanted, given)
                if name in self.filters
                else condition(self._column(name, name), wanted)
                for name, wanted in given.items()
            )
        )

    def _sort_key(self, name: str) -> Column:
        column = self._column(name.removeprefix("-"), "order_by")
        return column.desc() if name.startswith("-") else column.asc()

    def _column(self, name: str, argument: str) -> Column:
        columns = {**dict(self.select.selected_columns.items()), **self.derived}
        if name not in columns:
            raise Invalid(f"There is no field {name[:60]!r}.{suggestion(name, columns)}", argument)
        return columns[name]
