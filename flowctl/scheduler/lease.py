"""The right to lead: how a scheduler gains it, and keeps it for as long as it makes progress."""

from __future__ import annotations

import threading
import time

from flowctl.models.database import Conn, Database, Row
from flowctl.models.transitions import services
from flowctl.posix import presence


class Lease:
    """Each statement that the leader sends is progress, so even a long transaction renews it.

    There is no timer behind this, since a leader that hangs has to lose the lease.
    """

    def __init__(self, db: Database, *, backfills_only: bool) -> None:
        self._db, self._backfills_only = db, backfills_only
        self._seconds = services.lease_seconds("leader_lease")
        self.term = 0  # none while it does not lead
        self.next_renewal = 0.0  # on the monotonic clock
        self._next_extension = 0.0  # the same, counting those that may yet be rolled back
        self._holder = ""
        self._thread = 0
        self._found_idle: float | None = None  # the leader's last renewal, as seen then
        services.before_each_statement(db, self._extend)

    def take(self, seen: Row, holder: str) -> bool:
        """Begin a term, if the lease as it was `seen` is free."""
        dead = seen.holder == holder or presence.is_alive(seen.holder or "") is False
        gives_way = seen.backfills_only and not self._backfills_only
        if seen.expired:
            with self._db.read() as conn:
                services.evict(conn, seen, self._seconds / 2)
        if not (dead or gives_way or (seen.expired and self._is_abandoned(seen))):
            return False
        term = self._db.transact(
            lambda conn: services.take_lease(
                conn, seen, holder, self._seconds, self._backfills_only
            )
        )
        if not term:
            return False
        if dead and seen.holder != holder:
            presence.withdraw(seen.holder)
        self._plan_renewal()
        self.term, self._holder, self._thread = term, holder, threading.get_ident()
        return True

    def _is_abandoned(self, seen: Row) -> bool:
        """It takes two looks, as a leader whose long transaction was undone is about to renew."""
        if not seen.expires:  # it was given up
            return True
        before = self._found_idle
        self._found_idle = seen.renewed if self._db.transact(services.lock_lease) else None
        return before is not None and before == self._found_idle

    def renew(self) -> bool:
        """Outside any transaction. Returns whether it still leads."""
        self._plan_renewal()
        if self.term and not self._db.transact(self._write):
            self.term = 0
        return bool(self.term)

    def keep(self) -> bool:
        """`renew`, if that is due."""
        return self.renew() if time.monotonic() >= self.next_renewal else bool(self.term)

    def give_up(self) -> None:
        term, self.term = self.term, 0
        self._db.transact(lambda conn: services.renew_lease(conn, term, self._holder, 0))

    def _plan_renewal(self) -> None:
        self.next_renewal = self._next_extension = time.monotonic() + self._seconds / 3

    def _write(self, conn: Conn) -> bool:
        self._next_extension = time.monotonic() + self._seconds / 3
        return services.renew_lease(conn, self.term, self._holder, self._seconds)

    def _extend(self, conn: Conn) -> None:
        due = self.term and time.monotonic() >= self._next_extension
        if due and threading.get_ident() == self._thread:
            if services.may_write(conn):
                self._write(conn)  # in a transaction, its lock keeps a standby out until the commit
            else:
                self.renew()
