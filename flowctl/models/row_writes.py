"""Writes that need no answer. Each is made once, and sent for any number of rows.

On PostgreSQL they wait in the connection's pipeline, and the server counts what they match. So
`Stale`, or any other error, may come from a later statement or from the commit. On other
databases they go at once.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql import visitors

from flowctl.models import bulk
from flowctl.models.columns import MYSQL, batches
from flowctl.models.database import Conn, pipeline_of
from flowctl.models.driver_errors import Stale
from flowctl.models.postgres import json_rows

Values = Mapping[str, Any]
Names = tuple[str, ...]

_MOST_ROWS = 1000  # in one statement
_MOST_FOR_OLD_PLAN = 32  # rows; more are worth a plan for the table as it is now
_LITERAL = {"literal_binds": True}
_FEW = 6  # a statement that is built for fewer rows costs more than one for each


def stop_waiting(conn: Conn) -> None:
    """For the rest of the transaction each write goes at once, and so raises its own error."""
    if pipeline := pipeline_of(conn):
        pipeline.may_wait = False


class _Write(ABC):
    """A row has a value for each `bindparam` of the `tests`. Its other values are for columns."""

    _title: str
    _is_private = False

    def __init__(self, table: sa.Table, *tests: sa.ColumnElement[bool]) -> None:
        self._table, self._test = table, sa.and_(sa.true(), *tests)
        self._parameters = {
            each.key: each.type
            for each in visitors.iterate(self._test)
            if isinstance(each, sa.BindParameter) and each.required
        }
        self._texts: dict[Names, str] = {}

    def send(self, conn: Conn, rows: Iterable[Values]) -> None:
        by_names: dict[Names, list[Values]] = defaultdict(list)
        for row in rows:
            by_names[tuple(row)].append(row)
        for names, alike in by_names.items():
            for batch in batches(alike, _MOST_ROWS):
                if conn.dialect.name == "postgresql":
                    self._add_to_pipeline(conn, names, batch)
                else:
                    self._execute(conn, batch)

    @abstractmethod
    def _execute(self, conn: Conn, rows: Sequence[Values]) -> None:
        """On the other databases."""

    @abstractmethod
    def _for_json(self, source: str, columns: dict[str, str], test: str) -> str:
        """PostgreSQL's statement, from its parts."""

    def _add_to_pipeline(self, conn: Conn, names: Names, rows: Sequence[Values]) -> None:
        pipeline = pipeline_of(conn)
        assert pipeline
        if not (text := self._texts.get(names)):
            text = self._texts[names] = self._text(conn.dialect, names)
        name = len(rows) <= _MOST_FOR_OLD_PLAN and pipeline.prepared(text, ("json", "int"))
        if name:  # the comment is for whoever watches the server
            text = f"EXECUTE {name}(%(rows)s, %(count)s) /* {self._title} {self._table.name} */"
        else:
            text = text.replace("$1", "%(rows)s").replace("$2", "%(count)s")
        pipeline.add(text, {"rows": json_rows.encode(rows), "count": len(rows)}, self._is_private)
        if not pipeline.has_room:
            conn.exec_driver_sql("SELECT")

    def _text(self, dialect: sa.Dialect, names: Names) -> str:
        known = {column.name: column.type for column in self._table.c} | self._parameters
        types = {name: known[name] for name in names}
        given = json_rows.values(types)
        test = self._test_with(lambda name: sa.literal_column(given[name]))
        return self._for_json(
            json_rows.source(types, dialect),
            {f'"{name}"': given[name] for name in names if name not in self._parameters},
            str(test.compile(dialect=dialect, compile_kwargs=_LITERAL)),
        )

    def _test_with(self, value_of: Callable[[str], Any]) -> sa.ColumnElement[bool]:
        def replace(element: Any, **_: Any) -> Any:
            is_ours = isinstance(element, sa.BindParameter) and element.key in self._parameters
            return value_of(element.key) if is_ours else None

        return visitors.replacement_traverse(self._test, {}, replace)


class Update(_Write):
    """Of the row whose `id` is `pk`. It is Stale unless that is there, and passes the tests."""

    _title = "UPDATE"

    def __init__(self, table: sa.Table, *tests: sa.ColumnElement[bool]) -> None:
        super().__init__(table, *tests)
        self._parameters["pk"] = table.c.id.type
        self._one = table.update().where(table.c.id == sa.bindparam("pk"), *tests)
        self._some = table.update().where(
            table.c.id.in_(sa.bindparam("pks", expanding=True)), *tests
        )

    def send_alike(self, conn: Conn, pks: Iterable[int], values: Values) -> None:
        for batch in batches(pks):
            if len(batch) < _FEW or conn.dialect.name == "postgresql":
                self.send(conn, [{"pk": pk, **values} for pk in batch])
            elif conn.execute(self._some, {"pks": batch, **values}).rowcount != len(batch):
                raise Stale

    def _execute(self, conn: Conn, rows: Sequence[Values]) -> None:
        if len(rows) < _FEW or conn.dialect.name not in MYSQL:
            count = conn.execute(self._one, rows).rowcount
        else:
            table, by_pk = self._table, {row["pk"]: row for row in rows}
            test = self._test_with(
                lambda name: bulk.by_id(table, by_pk, name, self._parameters[name])
            )
            names = [name for name in rows[0] if name not in self._parameters]
            values = {pk: {name: row[name] for name in names} for pk, row in by_pk.items()}
            count = bulk.update_each(conn, table, values, test)
        if count != len(rows):
            raise Stale

    def _for_json(self, source: str, columns: dict[str, str], test: str) -> str:
        table, values = self._table.name, ", ".join(f"{k} = {v}" for k, v in columns.items())
        # No index can serve a coalesce, which leaves the planner only the key.
        where = f"{table}.id = v.pk AND {json_rows.as_one_row('v.pk')} AND coalesce({test}, false)"
        return json_rows.counted(
            f"UPDATE {table} SET {values} FROM {source} WHERE {where} RETURNING 1"
        )


class Insert(_Write):
    _title = "INSERT INTO"

    def __init__(self, table: sa.Table, *, is_private: bool = False) -> None:
        """Rows that may hold a secret are private. No write that waits may depend on those."""
        super().__init__(table)
        self._is_private = is_private
        self._statement = table.insert().inline()

    def _execute(self, conn: Conn, rows: Sequence[Values]) -> None:
        conn.execute(self._statement, rows)

    def _for_json(self, source: str, columns: dict[str, str], test: str) -> str:
        columns = {
            f'"{each.name}"': str(sa.literal(each.default.arg).compile(compile_kwargs=_LITERAL))
            for each in self._table.c
            if isinstance(each.default, sa.ColumnDefault)
        } | columns
        names, values = ", ".join(columns), ", ".join(columns.values())
        return f"INSERT INTO {self._table.name} ({names}) SELECT {values} FROM {source}"


class Delete(_Write):
    """Of the rows, if any, whose `key` is `pk` and that pass the tests."""

    _title = "DELETE FROM"

    def __init__(self, key: sa.Column[int], *tests: sa.ColumnElement[bool]) -> None:
        super().__init__(key.table, key == sa.bindparam("pk"), *tests)
        self._one = key.table.delete().where(self._test)
        self._some = key.table.delete().where(key.in_(sa.bindparam("pks", expanding=True)))

    def _execute(self, conn: Conn, rows: Sequence[Values]) -> None:
        if len(rows) > 1 and len(self._parameters) == 1:
            conn.execute(self._some, {"pks": [row["pk"] for row in rows]})
        else:
            conn.execute(self._one, rows)

    def _for_json(self, source: str, columns: dict[str, str], test: str) -> str:
        where = f"{test} AND {json_rows.as_one_row('v.pk')}"
        return f"DELETE FROM {self._table.name} USING {source} WHERE {where}"


class Check(_Write):
    """It writes nothing, and is Stale unless a query of `table` finds something."""

    _title = "SELECT FROM"

    def __init__(self, table: sa.Table, found: sa.Exists) -> None:
        super().__init__(table, found)
        self._statement = sa.select(found)

    def _execute(self, conn: Conn, rows: Sequence[Values]) -> None:
        if not all(conn.scalar(self._statement, row) for row in rows):
            raise Stale

    def _for_json(self, source: str, columns: dict[str, str], test: str) -> str:
        return json_rows.counted(f"SELECT FROM {source} WHERE {test}")
