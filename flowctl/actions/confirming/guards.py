"""The conditions under which a confirmed change is made, checked in its own transaction."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection

from flowctl.models.database import Conn, Database
from flowctl.models.guarded_database import GuardedDatabase
from flowctl.models.queries.reader import Reader
from flowctl.models.transitions import receipts
from flowctl.models.transitions.audit import Actor
from flowctl.models.transitions.receipts import Submission as Submission
from flowctl.spec.errors import Conflict

_OUTCOME_SECONDS = 10.0
_POLL_SECONDS = 0.05


class Stale(Conflict):
    """What the person was shown is no longer so."""


class LockingReader(Reader):
    """Reads within the transaction that makes a change."""

    def lock_runs(self, run_pks: Collection[int]) -> None:
        with self.unscoped() as conn:
            receipts.hold_runs(conn, run_pks)


def guarded(
    db: Database,
    actor: Actor,
    check: Callable[[Reader], None],
    subject: str,
    submission: Submission | None = None,
) -> GuardedDatabase:
    """The database to give an action, so that it spends a key and passes `check`, or does nothing.

    Changes to one `subject` take turns, so that two cannot both pass before either is made.
    """

    def guard(conn: Conn) -> None:
        receipts.take_turn(conn, subject)
        if submission:
            receipts.spend(conn, submission)
        check(LockingReader(conn, actor.scope))

    return GuardedDatabase(db, guard)


def unchanged(db: Database, actor: Actor, facts: Callable[[Reader], object]) -> Database:
    """The database to give an action, so that it acts only if `facts` are still as they are now."""
    shown = facts(Reader(db, actor.scope))

    def check(reader: Reader) -> None:
        if facts(reader) != shown:
            raise Stale(
                "Nothing was done, because things have changed since you were asked. "
                "Run the command again to see them as they are now."
            )

    return GuardedDatabase(db, lambda conn: check(LockingReader(conn, actor.scope)))


def earlier(db: Database, token: str) -> Submission | None:
    """The submission that spent a key. It has no outcome if its process died or is very slow."""
    deadline = time.monotonic() + _OUTCOME_SECONDS
    while True:
        with db.read() as conn:
            found = receipts.submitted(conn, token)
        if found is None or found.outcome is not None or time.monotonic() > deadline:
            return found
        time.sleep(_POLL_SECONDS)  # its process, which may be another, is about to say how it went


def conclude(db: Database, token: str, outcome: str) -> None:
    """Keep what a submission was answered, for its repeats."""
    db.transact(lambda conn: receipts.conclude(conn, token, outcome))
