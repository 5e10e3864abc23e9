"""A runner: it holds attempts until their results are stored, whatever happens to the scheduler."""

from __future__ import annotations

import asyncio
import logging
import resource
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from flowctl.config import settings
from flowctl.models import attempts, services
from flowctl.models.database import Conn, Database
from flowctl.posix import presence
from flowctl.runner.attempt import Attempt
from flowctl.runner.desk import Desk
from flowctl.runner.hosts import Hosts
from flowctl.runner.office import Office
from flowctl.spec.progress import Launch

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.25  # for attempts that were cleared or marked


def _allow_many_files() -> None:
    """Each attempt takes three descriptors."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))


class Runner:
    """Make it inside an event loop. `runner_id` and `lock` come from `presence.announce`."""

    def __init__(
        self, db: Database, runner_id: str, lock: int, *, logs_in_database: bool, leased: bool
    ) -> None:
        """A `leased` runner stops its tasks before others may take its silence for death."""
        _allow_many_files()
        desk = Desk(db)
        self.office = Office(runner_id, desk, Hosts(desk, lock), logs_in_database)
        self.held: dict[int, Attempt] = {}
        self.given_up = asyncio.Event()  # a scheduler has declared this runner lost
        self._leased = leased
        self._lease = settings.current().seconds("scheduler", "runner_lease")
        self._renewed = time.monotonic()
        self._work: set[asyncio.Task[Any]] = set()
        self._busy = asyncio.Event()
        self._chores = [
            asyncio.create_task(each()) for each in (self._beat, self._look, self._tick)
        ]

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Work that `finish` waits for."""
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._work.discard)
        return task

    def launch(self, launch: Launch) -> asyncio.Task[None]:
        attempt = self.held[launch.job.attempt_id] = Attempt(self.office, launch)
        self._busy.set()
        return self.spawn(self._hold(attempt))

    async def _hold(self, attempt: Attempt) -> None:
        try:
            await attempt.run()
        finally:
            del self.held[attempt.job.attempt_id]

    def stop_all(self, reason: str) -> None:
        for attempt in self.held.values():
            attempt.stop(reason)

    async def give_back(self, attempt_pks: list[int] | None = None) -> None:
        """Undo attempts that were made for this runner and never reached it.

        With no list, it must be certain that no more are on their way.
        """
        if attempt_pks is None:
            attempt_pks = list(await self._assigned())
        if unknown := [pk for pk in attempt_pks if pk not in self.held]:
            await self.office.desk.write(lambda conn: attempts.give_back(conn, unknown))

    def _assigned(self) -> asyncio.Future[dict[int, str | None]]:
        return self.office.desk.read(lambda conn: attempts.held_by(conn, self.office.runner_id))

    async def _look(self) -> None:
        while await self._busy.wait():
            await asyncio.sleep(_LOOK_EVERY)
            running = [attempt for attempt in self.held.values() if not attempt.ending]
            if not running:
                self._busy.clear()
                continue
            stops = await self._assigned()
            for attempt in running:
                if reason := stops.get(
                    attempt.job.attempt_id, "its attempt is no longer on record"
                ):
                    attempt.stop(reason)
                elif not attempt.ending and (progress := attempt.progress()):
                    self.office.desk.write(progress)

    async def _beat(self) -> None:
        runner_id = self.office.runner_id
        while True:
            await asyncio.sleep(min(5, self._lease / 9))
            sent = 0.0

            def beat(conn: Conn) -> bool:
                nonlocal sent
                sent = time.monotonic()
                return services.heartbeat(conn, runner_id)

            if await self.office.desk.write(beat):
                self._renewed = sent
            else:
                log.error("A scheduler has given this runner up for lost, so its tasks must stop.")
                self.stop_all("its runner was given up for lost")
                self.given_up.set()
                return

    async def _tick(self) -> None:
        grace = settings.current().seconds("core", "killed_task_cleanup_time")
        patience = max(self._lease - grace - 2, self._lease / 3)
        while True:
            await asyncio.sleep(1)
            self.office.hosts.tidy()
            if self._leased and time.monotonic() - self._renewed > patience:
                self.stop_all(f"its worker could not reach the database for {patience:.0f} s")

    async def finish(self) -> None:
        """Wait for all that it holds, and sign off. No attempt may be launched after this."""
        await self.give_back()
        while self._work:
            await asyncio.wait(self._work)
        await self.give_back()
        runner_id = self.office.runner_id
        for chore in self._chores:
            chore.cancel()
        await self.office.desk.write(lambda conn: services.unregister(conn, runner_id))
        self.office.hosts.close()
        self.office.desk.close()
        presence.withdraw(runner_id)
