"""Runs queries within a scope, and turns their rows into records."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa

from flowctl.models.columns import batches
from flowctl.models.database import Conn, Database, Row
from flowctl.models.queries import visible_dags
from flowctl.models.queries.shared_reads import SharedReads
from flowctl.models.queries.visibility import Limits, Restricted, count_of
from flowctl.models.queries.visible_dags import VisibleDags
from flowctl.models.schema.tables import dag, deleted_dag
from flowctl.rules import unseen_dags
from flowctl.spec.scope import ALL_DAGS, Scope


class Record(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One row for a person. Its values are checked against its annotations as it is read."""


R = TypeVar("R", bound=Record)
ACTOR_FIELDS = frozenset(("actor", "triggering_user_name", "created_by"))
_MAY_NAME_DAGS = ACTOR_FIELDS | {"reason", "stop_reason", "pause_reason"}
_SHARED = SharedReads()


def select_for(kind: type[Record], table: sa.FromClause, /, **others: Any) -> sa.Select[Any]:
    """Selects a record's fields: the table's columns of the same names, unless `others` has one."""
    names = kind.__struct_fields__
    return sa.select(*(others[name] if name in others else table.c[name] for name in names))


class Reader:
    """A database as one person may see it. Each statement sees all that was committed before it.

    An action makes one of its transaction's connection, to see its own changes too. Readers of one
    source and scope are equal, so a reader can be part of a cache's key.
    """

    def __init__(self, source: Database | Conn, scope: Scope, arrived: float | None = None) -> None:
        """A request that changes nothing may say when it `arrived`, for `shared_rows`."""
        self._source, self._scope, self._arrived = source, scope, arrived
        self._kept: Conn | None = None
        self._keeper: ExitStack | None = None
        self._lender: Reader | None = None
        self._known: dict[Scope, VisibleDags] | None = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reader) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def _identity(self) -> tuple[object, Scope]:
        return self._source, self._scope

    @property
    def scope(self) -> Scope:
        return self._scope

    def within(self, scope: Scope) -> Reader:
        """The same source in another scope, on the connection that this one keeps."""
        if scope == self._scope:
            return self
        other = type(self)(self._source, scope)
        other._lender = self._lender or self
        return other

    @property
    def dialect(self) -> str:
        return self._source.engine.dialect.name

    @contextmanager
    def result(
        self, statement: sa.Executable, values: Mapping[str, Any] | None = None
    ) -> Iterator[sa.Result[*tuple[Any, ...]]]:
        """Every query goes through here, and so none can leave the scope out."""
        with self.unscoped() as conn:
            if self._scope != ALL_DAGS:
                dags = None if self._scope.has_all_dags else self._visible(conn)
                limits = Limits.of(self._scope, dags.share if dags else None)
                statement = Restricted(statement, limits)
                values = {**(values or {}), **(dags.values if dags else {})}
            yield conn.execute(statement, values)

    def _visible(self, conn: Conn) -> VisibleDags:
        """A reader that keeps its connection serves one request, and so asks only once."""
        known = (self._lender or self)._known
        if known is None:
            return visible_dags.of(conn, self._scope)
        if self._scope not in known:
            known[self._scope] = visible_dags.of(conn, self._scope)
        return known[self._scope]

    def count_all(self, table: sa.FromClause) -> int:
        """For a scope that lacks some DAGs, the visible rows of a table with a `dag_pk`."""
        with self.unscoped() as conn:
            dags = self._visible(conn)
            return int(conn.execute(count_of(table, dags.share), dags.values).scalar_one())

    def has_a_dag(self) -> bool:
        """For a scope that lacks some."""
        with self.unscoped() as conn:
            return bool(self._visible(conn).size)

    def rows(
        self, statement: sa.Executable, values: Mapping[str, Any] | None = None
    ) -> Sequence[Row]:
        with self.result(statement, values) as result:
            return result.all()

    def shared_rows(
        self, statement: sa.Executable, edition: Hashable = None, /, **values: Hashable
    ) -> Sequence[Row]:
        """For a constant statement that passes over many rows, and that open pages all repeat.

        Only readers that have seen the same `edition` share, so none gets rows from before that.
        """
        if self._arrived is None:
            return self.rows(statement, values)
        key = self._identity, statement, edition, *values.items()
        return _SHARED.since(self._arrived, key, lambda: self.rows(statement, values))

    def column(self, statement: sa.Executable) -> list[Any]:
        return [row[0] for row in self.rows(statement)]

    def records(
        self, kind: type[R], statement: sa.Executable, values: Mapping[str, Any] | None = None
    ) -> list[R]:
        return self.as_records(kind, self.rows(statement, values))

    def as_records(self, kind: type[R], rows: Sequence[Sequence[Any]]) -> list[R]:
        """Each row begins with the record's fields, in order."""
        return self.reworded([msgspec.convert(tuple(row), kind, strict=False) for row in rows])

    def reworded(self, found: list[R]) -> list[R]:
        """The records, with no reason in them that names a DAG outside the scope."""
        if found and not self._scope.has_all_dags:
            for field in _MAY_NAME_DAGS.intersection(found[0].__struct_fields__):
                worded = self._rewordings(getattr(each, field) for each in found)
                for place, each in enumerate(found if worded else ()):
                    if text := worded.get(getattr(each, field)):
                        found[place] = msgspec.structs.replace(each, **{field: text})
        return found

    def _rewordings(self, texts: Iterable[str | None]) -> dict[str, str]:
        """Those of the texts that name a DAG outside the scope, each as it reads without."""
        named = {text: unseen_dags.named_in(text) for text in set(texts) if text}
        unseen = set[str]().union(*map(unseen_dags.actors_in, named))
        for batch in batches(set[str]().union(*named.values())):
            live, gone = (
                sa.select(table.c.dag_id).where(table.c.dag_id.in_(batch))
                for table in (dag, deleted_dag)
            )
            unseen.update(self.within(ALL_DAGS).column(live.union(gone)))
            unseen.difference_update(self.column(live))
        return {text: unseen_dags.without(text, unseen) for text in named if named[text] & unseen}

    @contextmanager
    def unscoped(self) -> Iterator[Conn]:
        """For what belongs to no DAG, such as secrets, or is named by a record that was visible."""
        if self._lender:
            with self._lender.unscoped() as conn:
                yield conn
        elif not isinstance(self._source, Database):
            yield self._source
        elif self._keeper is None:
            with self._source.read() as conn:
                yield conn
        else:
            self._kept = self._kept or self._keeper.enter_context(self._source.read())
            try:
                yield self._kept
            except sa.exc.DBAPIError:
                self._kept = None
                with self._keeper:  # `Database.read` says what the error means
                    raise

    def keep_connection(self) -> None:
        """Until `release`. A web server's pool tests each connection that it lends."""
        self._keeper, self._known = ExitStack(), {}

    def release(self) -> None:
        if self._keeper is not None:
            self._keeper.close()
        self._kept = self._keeper = self._known = None
