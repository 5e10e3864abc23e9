"""A PostgreSQL connection on which statements can wait, and go in one request with the next.

The server runs them in order and stops at the first error, which that next statement raises.
"""

from __future__ import annotations

import functools
import hashlib
import re
import time
from collections.abc import Iterable, Sequence
from typing import Any

from psycopg2 import errors, extensions

from flowctl.models.driver_errors import STALE_WORDS, Stale
from flowctl.models.postgres.marks import OFTEN, UNHEARD

_PLAN_SECONDS = 1.0  # a plan that was made for a small table must not outlive its growth
_MOST_WAITING = 2**20  # bytes
_MOST_PREPARED = 200
_MOST_PARAMETERS = 24  # each length of an IN list is another statement
_MARKED = re.compile(rf"\w+ ({re.escape(OFTEN)}|{re.escape(UNHEARD)})")
_PARAMETER = re.compile(r"%\((\w+)\)s")


class Pipeline(extensions.connection):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.cursor_factory = _Cursor
        self.is_pooled = True  # if so, its next transaction may be in another session
        self.may_wait = False  # only in a transaction, whose commit sends what is left
        self.waiting: list[bytes] = []
        self._private: set[int] = set()  # places in `waiting`
        self._bytes = 0
        self._prepared: dict[str, str] | None = {}  # names; None if the server's may differ
        self._planned = time.monotonic()
        self._quoter = extensions.cursor(self)

    @property
    def has_room(self) -> bool:
        return self.may_wait and self._bytes < _MOST_WAITING

    def add(self, statement: str, values: Any = None, is_private: bool = False) -> None:
        self.waiting.append(text := self._quoter.mogrify(statement, values))
        if is_private:
            self._private.add(len(self.waiting) - 1)
        self._bytes += len(text)

    def take(self) -> list[bytes]:
        """The requests to send. What is private goes in a second, with the last statement.

        A guard fails in the usual course of things, and the server then logs its whole request.
        """
        taken, later = self.waiting, self._private and {*self._private, len(self.waiting) - 1}
        self.waiting, self._private, self._bytes = [], set(), 0
        first = [text for place, text in enumerate(taken) if place not in later]
        second = [taken[place] for place in sorted(later)]
        return [b";\n".join(request) for request in (first, second) if request]

    def abandon(self) -> None:
        """Drop what waits. It is then not known which of the statements were prepared."""
        self.take()
        self._prepared = None

    def prepared(self, statement: str, types: Sequence[str] = ()) -> str | None:
        """Its name, if it can have one. The server then neither parses nor plans it again."""
        if self.is_pooled:
            return None
        if self._prepared is None or (len(self._prepared) > _MOST_PREPARED and not self._private):
            self.add("DEALLOCATE ALL")
            self._prepared = {}
        if time.monotonic() - self._planned > _PLAN_SECONDS:
            self.add("DISCARD PLANS")
            self._planned = time.monotonic()
        if not (name := self._prepared.get(statement)):
            name = self._prepared[statement] = _name_of(statement)
            declared = f"({', '.join(types)})" if types else ""
            self.add(f"PREPARE {name}{declared} AS {statement}")
        return name

    def shortened(self, statement: str) -> str:
        """One that does the same with the same values, by way of a prepared one."""
        numbered, arguments = _numbered(statement)
        name = self.prepared(numbered)
        return f"EXECUTE {name}{arguments}" if name else statement


def _name_of(statement: str) -> str:
    """Whatever session it reaches, it cannot be taken for another statement."""
    return f"flowctl_{hashlib.sha256(statement.encode()).hexdigest()[:24]}"


@functools.lru_cache(_MOST_PREPARED)
def _numbered(statement: str) -> tuple[str, str]:
    """The statement with `$1` and so on, and the arguments that fill those in."""
    names = dict.fromkeys(_PARAMETER.findall(statement))
    numbered = statement % {name: f"${number}" for number, name in enumerate(names, 1)}
    arguments = ", ".join(f"%({name})s" for name in names)
    title = " ".join(re.findall(r"\w+", statement.replace(OFTEN, "").replace(UNHEARD, ""))[:4])
    return numbered, f"{f'({arguments})' if names else ''} /* {title} */"


class _Cursor(extensions.cursor):
    connection: Pipeline

    def execute(self, query: Any, vars: Any = None) -> None:
        pipeline = self.connection
        if isinstance(vars, dict) and (marked := _MARKED.match(query)):
            if len(vars) <= _MOST_PARAMETERS:
                query = pipeline.shortened(query)
            if marked[1] == UNHEARD and pipeline.has_room:
                return pipeline.add(query, vars)
        if not pipeline.waiting:
            return self._send(query, vars)
        pipeline.add(query, vars)  # if it refuses a value, the others still wait
        for request in pipeline.take():
            self._send(request, None)

    def _send(self, request: Any, vars: Any) -> None:
        pipeline = self.connection
        try:
            super().execute(request, vars)
        except BaseException as error:
            pipeline.abandon()
            if isinstance(
                error, errors.InvalidSqlStatementName | errors.DuplicatePreparedStatement
            ):
                pipeline.is_pooled = True  # by something that passes on the server's process id
            if isinstance(error, errors.DataError) and STALE_WORDS in str(
                error.diag.message_primary
            ):
                raise Stale from None
            raise

    def executemany(self, query: Any, vars_list: Iterable[Any]) -> None:
        if self.connection.waiting:
            self.execute("SELECT")
        super().executemany(query, vars_list)
