"""Column types that behave the same on SQLite, PostgreSQL and MySQL, and the database's clock."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement
from sqlalchemy.types import TypeDecorator, TypeEngine

T = TypeVar("T")

MYSQL = ("mysql", "mariadb")
NAMING = {
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "ck": "ck_%(table_name)s_%(constraint_name)s",
    "fk": "fk_%(table_name)s_%(column_0_name)s",
    "pk": "pk_%(table_name)s",
}

# SQLite numbers a primary key by itself only if its type is INTEGER.
Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def now() -> datetime:
    return datetime.now(UTC)


def batches(items: Iterable[T], size: int = 5000) -> Iterator[list[T]]:
    """Short enough for one IN list on every database."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


class Moment(TypeDecorator[datetime]):
    """An aware datetime, stored as UTC to the microsecond."""

    impl = sa.DateTime
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> TypeEngine[Any]:
        if dialect.name in MYSQL:
            from sqlalchemy.dialects.mysql import DATETIME

            return DATETIME(fsp=6)
        return sa.DateTime()

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        if value is None:
            return None
        if value.tzinfo is None:
            raise ValueError(f"{value} has no time zone")
        return value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def storable(value: str | None) -> str | None:
    """PostgreSQL refuses NUL, and every driver refuses a lone surrogate."""
    if value is None or (value.isascii() and "\0" not in value):
        return value
    return value.encode(errors="replace").decode().replace("\0", "\ufffd")


class Name(TypeDecorator[str]):
    """Short text that compares exactly. On MySQL, migrations give it a collation that does."""

    impl = sa.String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return storable(value)


class Prose(TypeDecorator[str]):
    """Text of any length, JSON included."""

    impl = sa.Text
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> TypeEngine[Any]:
        if dialect.name in MYSQL:
            from sqlalchemy.dialects.mysql import LONGTEXT

            return LONGTEXT()
        return sa.Text()

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return storable(value)


class Blob(TypeDecorator[bytes]):
    """Up to 16 MB."""

    impl = sa.LargeBinary
    cache_ok = True

    def load_dialect_impl(self, dialect: sa.Dialect) -> TypeEngine[Any]:
        if dialect.name in MYSQL:
            from sqlalchemy.dialects.mysql import MEDIUMBLOB

            return MEDIUMBLOB()
        return sa.LargeBinary()


class Clock(FunctionElement[float]):
    """Seconds since 1970 on the database's clock, which all machines share."""

    type = sa.Double()
    inherit_cache = True


_CLOCKS = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400.0)",
    "postgresql": "date_part('epoch', clock_timestamp())",
    **dict.fromkeys(MYSQL, "(timestampdiff(microsecond, '1970-01-01', utc_timestamp(6)) / 1e6)"),
}


@compiles(Clock)
def _clock(element: Clock, compiler: Any, **options: Any) -> str:
    return _CLOCKS[compiler.dialect.name]
