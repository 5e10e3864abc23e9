"""Any database that SQLAlchemy has a driver for, through a connection."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from flowctl.authoring.exceptions import AirflowException
from flowctl.authoring.secrets.hook import BaseHook

if TYPE_CHECKING:
    import sqlalchemy

    from flowctl.operators.sql_script import Statement

Sql = str | Iterable[str]
Parameters = Mapping[str, Any] | Sequence[Any] | None
Rows = list[tuple[Any, ...]]

_DRIVERS = {
    "postgres": "postgresql+psycopg2",
    "postgresql": "postgresql+psycopg2",
    "mysql": "mysql+pymysql",
    "mariadb": "mariadb+pymysql",
}
_ROWS_PER_INSERT = 1000


class SqlHook(BaseHook):
    """Runs SQL through SQLAlchemy.

    The connection's type is the dialect, and its extra holds the driver's options.
    """

    conn_name_attr = "conn_id"

    def __init__(self, conn_id: str, database: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.conn_id = conn_id
        self.database = database

    def _url(self) -> sqlalchemy.URL:
        from sqlalchemy import URL

        found = self.get_connection(self.conn_id)
        extra = dict(found.extra_dejson)
        kind = extra.pop("sqlalchemy_scheme", None) or found.conn_type
        if not kind:
            raise AirflowException(f"Connection {self.conn_id!r} has no type, such as postgres.")
        options = {key: str(value) for key, value in extra.items()}
        if kind != "sqlite":
            login, database = (found.login or None, found.password), self.database or found.schema
            driver = _DRIVERS.get(kind, kind)
            return URL.create(driver, *login, found.host or None, found.port, database, options)
        path = self.database or "/".join(filter(None, (found.host, found.schema)))
        if not path:  # SQLite would open a database in memory, and lose all that is written
            raise AirflowException(f"Connection {self.conn_id!r} names no file. Put it in `host`.")
        return URL.create(kind, database=path, query=options)

    def get_uri(self) -> str:
        return self._url().render_as_string(hide_password=False)

    def get_sqlalchemy_engine(self, engine_kwargs: Mapping[str, Any] | None = None) -> Any:
        import sqlalchemy

        url = self._url()
        options = {
            "poolclass": sqlalchemy.NullPool,
            "hide_parameters": True,
            **(engine_kwargs or {}),
        }
        try:
            return sqlalchemy.create_engine(url, **options)
        except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
            raise AirflowException(
                f"Connection {self.conn_id!r} needs SQLAlchemy's {url.drivername} driver, which is "
                f"not installed: {error}"
            ) from None

    @functools.cached_property
    def _engine(self) -> sqlalchemy.Engine:
        engine: sqlalchemy.Engine = self.get_sqlalchemy_engine()
        return engine

    def get_conn(self) -> Any:
        """The driver's own connection. The caller commits and closes it."""
        return self._engine.raw_connection()

    @contextmanager
    def _transaction(self, autocommit: bool = False) -> Iterator[sqlalchemy.Connection]:
        with self._engine.connect() as connection:
            if autocommit:
                connection.execution_options(isolation_level="AUTOCOMMIT")
            elif connection.dialect.name == "sqlite":
                connection.exec_driver_sql("BEGIN")  # its driver would leave CREATE and DROP out
            yield connection
            connection.commit()

    def _statements(self, sql: Sql) -> list[Statement]:
        from flowctl.operators.sql_script import statements

        is_mysql = self._engine.dialect.name in ("mysql", "mariadb")
        scripts = [sql] if isinstance(sql, str) else sql
        found = [each for script in scripts for each in statements(script, is_mysql)]
        if not found:
            raise AirflowException("The SQL holds no statement.")
        return found

    def _last(
        self, sql: Sql, parameters: Parameters, read: Callable[[Any], Any], autocommit: bool = False
    ) -> Any:
        """Run every statement, and `read` the last result that has rows."""
        statements = self._statements(sql)
        # A script that opens and commits its own transaction must not be put inside another.
        verbs = ["".join(each.words[:1]) for each in statements]
        steers_itself = verbs[0] in ("BEGIN", "START") and verbs[-1] in ("COMMIT", "END")
        if isinstance(parameters, Sequence):
            parameters = list(parameters)
        if parameters == []:  # a load of no rows
            statements = [each for each in statements if not each.has_marks()]
        value = None
        with self._transaction(autocommit or steers_itself) as connection:
            for statement in statements:
                self.log.info("Running: %s", statement.text)
                with _execute(connection, statement, parameters) as result:
                    if result.returns_rows:
                        value = read(result)
                    elif result.rowcount >= 0:
                        self.log.info("Rows affected: %d", result.rowcount)
        return value

    def run(self, sql: Sql, autocommit: bool = False, parameters: Parameters = None) -> Rows | None:
        """Run the statements in one transaction. Returns the rows of the last that has any."""
        rows: Rows | None = self._last(
            sql, parameters, lambda result: list(map(tuple, result)), autocommit
        )
        return rows

    def get_records(self, sql: Sql, parameters: Parameters = None) -> Rows:
        return self.run(sql, parameters=parameters) or []

    def get_first(self, sql: Sql, parameters: Parameters = None) -> tuple[Any, ...] | None:
        row = self._last(sql, parameters, lambda result: result.fetchone())
        return None if row is None else tuple(row)

    def get_pandas_df(self, sql: Sql, parameters: Parameters = None) -> Any:
        from importlib import import_module

        frame = import_module("pandas").DataFrame
        return self._last(sql, parameters, lambda rows: frame(rows.all(), columns=[*rows.keys()]))

    def insert_rows(
        self, table: str, rows: Iterable[Sequence[Any]], target_fields: Sequence[str] | None = None
    ) -> int:
        """Insert all the rows or none, and return how many."""
        import sqlalchemy

        schema, _, name = table.rpartition(".")
        count, remaining = 0, iter(rows)
        with self._transaction() as connection:
            fields = target_fields or [
                each["name"]
                for each in sqlalchemy.inspect(connection).get_columns(name, schema or None)
            ]
            columns: list[Any] = [sqlalchemy.column(field) for field in fields]
            insert = sqlalchemy.table(name, *columns, schema=schema or None).insert()
            while batch := list(itertools.islice(remaining, _ROWS_PER_INSERT)):
                if odd := [len(row) for row in batch if len(row) != len(fields)]:
                    raise AirflowException(
                        f"A row for {table} has {odd[0]} values, for {len(fields)} columns."
                    )
                connection.execute(insert, [dict(zip(fields, row, strict=True)) for row in batch])
                count += len(batch)
        self.log.info("Inserted %d rows into %s.", count, table)
        return count

    def test_connection(self) -> tuple[bool, str]:
        try:
            self._engine.connect().close()
        except Exception as error:
            return False, str(error)
        return True, "The database answered."


def _execute(
    connection: sqlalchemy.Connection, statement: Statement, parameters: Any
) -> sqlalchemy.CursorResult[Any]:
    """`:name` binds on every database. Any other mark is left to the driver."""
    import sqlalchemy

    is_many = isinstance(parameters, list) and all(isinstance(row, Mapping) for row in parameters)
    names = parameters[0] if is_many and parameters else parameters
    if isinstance(names, Mapping) and (portable := statement.binding(names)):
        if unbound := statement.unbound(names):
            raise AirflowException(f"`parameters` has no value for {', '.join(unbound)}.")
        return connection.execute(sqlalchemy.text(portable), parameters)
    if parameters and statement.has_marks():
        values = parameters if is_many or isinstance(parameters, Mapping) else tuple(parameters)
        return connection.exec_driver_sql(statement.text, values)
    return connection.exec_driver_sql(statement.text, execution_options={"no_parameters": True})
