"""Gives many rows each their own values in one statement.

With `executemany`, the drivers of PostgreSQL and MySQL make a round trip for each updated row.
"""

from __future__ import annotations

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from flowctl.models.columns import MYSQL, batches
from flowctl.models.database import Conn

_ROWS_AT_ONCE = 1000  # each row is compared with each branch of a CASE


def update_each(
    conn: Conn,
    table: sa.Table,
    rows: Mapping[int, Mapping[str, Any]],
    *tests: sa.ColumnElement[bool],
) -> int:
    """`rows` has the new values by `id`. Returns how many passed the `tests`, and were updated."""
    count = 0
    for pks in batches(sorted(rows), _ROWS_AT_ONCE):
        batch = {pk: rows[pk] for pk in pks}
        names = dict.fromkeys(name for row in batch.values() for name in row)
        values = {name: by_id(table, batch, name, table.c[name].type) for name in names}
        update = table.update().where(table.c.id.in_(pks), *tests)
        count += conn.execute(update.values(values)).rowcount
    return count


def by_id(
    table: sa.Table,
    rows: Mapping[int, Mapping[str, Any]],
    name: str,
    kind: sa.types.TypeEngine[Any],
) -> sa.ColumnElement[Any]:
    """Each row's value of that name. One that has none keeps its column's."""
    given = {pk: row[name] for pk, row in rows.items() if name in row}
    first = next(iter(given.values()))
    if len(given) == len(rows) and all(value == first for value in given.values()):
        return sa.literal(first, kind)
    by_pk = {pk: sa.literal(value, kind) for pk, value in given.items()}
    return sa.case(by_pk, value=table.c.id, else_=table.c.get(name))


def put(conn: Conn, table: sa.Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert rows, in place of any that have their primary keys, even if those are being added."""
    name = "mysql" if conn.dialect.name in MYSQL else conn.dialect.name
    insert = importlib.import_module(f"sqlalchemy.dialects.{name}").insert(table)
    given = insert.inserted if name == "mysql" else insert.excluded
    values = {each.name: given[each.name] for each in table.c if not each.primary_key}
    if name == "mysql":
        conn.execute(insert.on_duplicate_key_update(values), rows)
    else:
        key = list(table.primary_key)
        conn.execute(insert.on_conflict_do_update(index_elements=key, set_=values), rows)
