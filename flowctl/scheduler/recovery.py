"""Notices runners that have died, and settles the attempts that they held."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Sequence

from flowctl.config import settings
from flowctl.models import attempts, inbox, services
from flowctl.models.database import Conn, Database, Row
from flowctl.posix import family, presence
from flowctl.runner import log_store
from flowctl.spec.hosting import mark

log = logging.getLogger(__name__)


class Recovery:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._lease = settings.current().seconds("scheduler", "runner_lease")
        self._connected = time.monotonic()

    def reconnected(self) -> None:
        """After an outage that may have hit everyone, runners get a full lease to check in."""
        self._connected = time.monotonic()

    def check(self) -> list[Row]:
        """Returns the attempts that were live."""
        with self._db.read() as conn:
            live = attempts.live(conn)  # first: a runner is registered before it holds anything
            runners = {row.id: row for row in services.runners(conn)}
        for runner_id in runners.keys() | {row.runner_id for row in live if row.runner_id}:
            if cause := self._death(runner_id, runners.get(runner_id)):
                self._bury(runner_id, cause)
        return live

    def _death(self, runner_id: str, row: Row | None) -> str | None:
        alive = presence.is_alive(runner_id)
        if row is None:
            return None if alive else "its runner is gone"
        who = f"its {'worker' if row.queues else 'runner'} on {row.hostname} (pid {row.pid})"
        if alive is None and min(row.silence, time.monotonic() - self._connected) > self._lease:
            return f"{who} was silent for {row.silence:.0f} s"
        return f"{who} died" if alive is False else None

    def _bury(self, runner_id: str, cause: str) -> None:
        with self._db.read() as conn:
            held = list(attempts.held_by(conn, runner_id))
        if held:
            family.stop((), {mark(runner_id, pk) for pk in held})
        certain = presence.since_this_boot(runner_id)

        def settle(conn: Conn) -> Sequence[int]:
            services.unregister(conn, runner_id)
            lost = []
            for launch in attempts.launches(conn, list(attempts.held_by(conn, runner_id))):
                if certain and not os.path.exists(log_store.path(launch.job.ti)):
                    attempts.give_back(conn, [launch.job.attempt_id])
                else:
                    lost.append(attempts.lose(conn, launch, cause).attempt_id)
            inbox.post(conn, "attempt", lost)
            return lost

        if lost := self._db.transact(settle):
            log.warning("Tasks failed because %s: %d.", cause.replace("its", "their", 1), len(lost))
        presence.withdraw(runner_id)
