"""A runner: it holds attempts until their results are stored, whatever happens to the scheduler."""

from __future__ import annotations

import asyncio
import logging
import math
import os
import resource
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from flowctl.models.database import Conn, Database
from flowctl.models.transitions import attempts, services
from flowctl.posix import presence
from flowctl.runner.attempt import Attempt
from flowctl.runner.desk import Desk
from flowctl.runner.hosts.pool import Hosts
from flowctl.runner.office import Office
from flowctl.runner.postponing import Postponer
from flowctl.runner.retrying import until_done
from flowctl.runner.starts import Starts
from flowctl.runner.stopping import cleanup_time
from flowctl.spec.errors import FlowctlError
from flowctl.spec.hosting import ATTEMPT_VARIABLE
from flowctl.spec.progress import Launch, News

T = TypeVar("T")

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.25  # for attempts that were cleared or marked
_MOST_STOPPING = 512


def _allow_many_files() -> None:
    """Each attempt takes three descriptors."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))


def _judged_afar(conn: Conn) -> bool:
    """Whether a scheduler in another home folder leads or stands by."""
    others = services.runners(conn)
    return any(not row.queues and presence.is_alive(row.id) is None for row in others)


class Runner:
    """Make it inside an event loop. `runner_id` and `lock` come from `presence.announce`."""

    def __init__(
        self, db: Database, runner_id: str, lock: int, *, logs_in_database: bool, leased: bool
    ) -> None:
        """A `leased` runner stops its tasks before others may take its silence for death.

        So does any other, while there is a scheduler that cannot see its lock.
        """
        _allow_many_files()
        # Each task that is being stopped has a thread, and must not delay the killing of another.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_MOST_STOPPING))
        # A fork shows only its host's first environment, so this is how those are found.
        os.environ[ATTEMPT_VARIABLE] = runner_id
        desk = Desk(db)
        self.office = Office(
            runner_id, desk, Hosts(desk, lock), Starts(lock), Postponer(desk), logs_in_database
        )
        self.held: dict[int, Attempt] = {}
        self.given_up = asyncio.Event()  # a scheduler has declared this runner lost
        self._always_leased = self._leased = leased
        self._lease = services.lease_seconds("runner_lease")
        self._renewed = time.monotonic()
        self._work: set[asyncio.Task[Any]] = set()
        self._busy = asyncio.Event()
        self._chores = [
            asyncio.create_task(until_done(each)) for each in (self._beat, self._look, self._tick)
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
        except Exception:
            log.exception("The result of %s could not be stored", attempt.job.ti.task_id)
            await until_done(lambda: self._lose(attempt))
        finally:
            del self.held[attempt.job.attempt_id]
        self.office.starts.forget(attempt.job.attempt_id)

    async def _lose(self, attempt: Attempt) -> None:
        """While this runner lives, nobody else would ever end the attempt."""
        launch, reason = Launch(attempt.job), "its result could not be stored"
        await self.office.record(
            attempt.job.attempt_id, lambda conn: News(ended=[attempts.lose(conn, launch, reason)])
        )

    def stop_all(self, reason: str, within: float = math.inf) -> None:
        for attempt in self.held.values():
            attempt.stop(reason, within=within)

    async def write_if_known(self, work: Callable[[Conn], T]) -> T | None:
        """Renew the lease and do `work` in one commit. None if it has been given up for lost."""
        sent = 0.0

        def renew(conn: Conn) -> list[T]:
            nonlocal sent
            sent = time.monotonic()
            return [work(conn)] if services.heartbeat(conn, self.office.runner_id) else []

        if done := await self.office.desk.write(renew):
            self._renewed = sent
            return done[0]
        if not self.given_up.is_set():
            log.error("A scheduler has given this runner up for lost, so its tasks must stop.")
            self.stop_all("its runner was given up for lost", within=0)
            self.given_up.set()
        return None

    async def give_back(self, attempt_pks: list[int] | None = None) -> None:
        """Undo attempts that were made for this runner and never reached it.

        With no list, it must be certain that no more are on their way.
        """
        assigned = await until_done(self._assigned)
        doubted = assigned if attempt_pks is None else assigned.keys() & attempt_pks
        if unknown := [pk for pk in doubted if pk not in self.held]:
            write = self.office.desk.write
            await until_done(lambda: write(lambda conn: attempts.give_back(conn, unknown)))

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
                    self.spawn(self._show(progress))

    async def _show(self, progress: Callable[[Conn], None]) -> None:
        try:
            await self.office.desk.write(progress)
        except FlowctlError as error:
            log.warning("The progress of a task was not stored: %s", error)

    async def _beat(self) -> None:
        while not self.given_up.is_set():
            await asyncio.sleep(min(5, self._lease / 9))
            self._leased = bool(
                await self.write_if_known(lambda conn: self._always_leased or _judged_afar(conn))
            )

    async def _tick(self) -> None:
        """The last process of a task is dead before the lease has run out."""
        grace, margin = min(cleanup_time(), self._lease / 4), min(2, self._lease / 6)
        patience = self._lease - grace - margin
        while True:
            await asyncio.sleep(margin / 2)
            self.office.hosts.tidy()
            if self._leased and time.monotonic() - self._renewed > patience:
                reason = f"its machine could not reach the database for {patience:.0f} s"
                self.stop_all(reason, within=grace)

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
