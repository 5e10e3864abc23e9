"""Running SQL, and waiting for a query's answer, with no provider installed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from flowctl.authoring.definition.base_operator import BaseOperator
from flowctl.authoring.definition.sensor import StatelessSensor
from flowctl.authoring.exceptions import AirflowException
from flowctl.authoring.runtime.context import Context
from flowctl.operators.sql_hook import Parameters, Rows, Sql, SqlHook

_FIELDS = ("sql", "parameters", "conn_id", "database")


class SqlOperator(BaseOperator):
    """Runs statements in one transaction, and returns the rows of the last query.

    `parameters` are bound to `:name` marks. A list of dicts runs a statement once for each.
    """

    template_fields: Sequence[str] = _FIELDS
    template_ext: Sequence[str] = (".sql",)
    template_fields_renderers = {"sql": "sql", "parameters": "json"}
    ui_color = "#cdaaed"

    def __init__(
        self,
        *,
        sql: Sql,
        conn_id: str,
        parameters: Parameters = None,
        database: str | None = None,
        autocommit: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sql = sql
        self.conn_id = conn_id
        self.parameters = parameters
        self.database = database
        self.autocommit = autocommit

    def execute(self, context: Context) -> Rows | None:
        return SqlHook(self.conn_id, self.database).run(self.sql, self.autocommit, self.parameters)


class SqlSensor(StatelessSensor):
    """Waits until the first cell of a query is something other than 0, empty or NULL."""

    template_fields: Sequence[str] = _FIELDS
    template_ext: Sequence[str] = (".sql",)
    template_fields_renderers = SqlOperator.template_fields_renderers
    ui_color = "#7c7287"

    def __init__(
        self,
        *,
        sql: Sql,
        conn_id: str,
        parameters: Parameters = None,
        database: str | None = None,
        success: Callable[[Any], object] | None = None,
        failure: Callable[[Any], object] | None = None,
        selector: Callable[[tuple[Any, ...]], Any] = itemgetter(0),
        fail_on_empty: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sql = sql
        self.conn_id = conn_id
        self.parameters = parameters
        self.database = database
        self.success = success
        self.failure = failure
        self.selector = selector
        self.fail_on_empty = fail_on_empty

    def poke(self, context: Context) -> bool:
        row = SqlHook(self.conn_id, self.database).get_first(self.sql, self.parameters)
        if row is None:
            if self.fail_on_empty:
                raise AirflowException("The query returned no rows, and fail_on_empty is set.")
            return False
        cell = self.selector(row)
        if self.failure and self.failure(cell):
            raise AirflowException(f"The query returned {cell!r}, which `failure` rejects.")
        return bool(self.success(cell) if self.success else cell and cell != "0")

    def waiting_for(self, context: Context) -> str:
        return f"a query on connection {self.conn_id!r}"

    def _is_stateless(self) -> bool:
        return not (self.success or self.failure) and super()._is_stateless()
