"""Attaches a condition to whatever change an action makes next."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from flowctl.models.database import Conn, Database


class GuardedDatabase(Database):
    """A view of a database whose first commit includes `guard`, which raises to forbid it.

    An action that commits in several steps is thus judged once, before it has changed anything.
    The view shares the database's connections, and belongs to one thread.
    """

    def __init__(self, db: Database, guard: Callable[[Conn], None]) -> None:
        vars(self).update(vars(db))
        self._db, self._guard = db, guard
        self.has_committed = False

    @contextmanager
    def transaction(self, conn: Conn) -> Iterator[None]:
        with self._db.transaction(conn):
            if not self.has_committed:
                self._guard(conn)
            yield
        self.has_committed = True
