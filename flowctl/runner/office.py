"""What all of a runner's work shares."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field

from flowctl.logs.writer import LogWriter
from flowctl.models.database import Conn
from flowctl.models.transitions import inbox
from flowctl.runner.desk import Desk
from flowctl.runner.hosts.pool import Hosts
from flowctl.runner.pauses import Grants
from flowctl.runner.postponing import Postponer
from flowctl.runner.starts import Starts
from flowctl.spec.progress import News, Succeeded
from flowctl.spec.records import TaskInfo

_PATIENCE = 0.25


@dataclass
class Office:
    runner_id: str
    desk: Desk
    hosts: Hosts
    starts: Starts
    postponer: Postponer
    logs_in_database: bool
    # Sends news straight to the scheduler. Without it, news goes through the inbox.
    tell: Callable[[News | Succeeded], None] | None = None
    on_callbacks_due: Callable[[], None] = lambda: None
    on_slot_released: Callable[[int], None] = lambda attempt_pk: None
    # Returns once a worker has room for an attempt that released its slot.
    regain_slot: Callable[[int], Awaitable[None]] = lambda attempt_pk: asyncio.sleep(0)
    _handed_over: dict[int, asyncio.Future[bool]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.grants = Grants(self.desk)

    async def hand_over(self, success: Succeeded) -> bool:
        """Let the scheduler commit a result with the next task's start. False unless it has."""
        if not self.tell:
            return False
        loop, pk = asyncio.get_running_loop(), success.job.attempt_id
        stored: asyncio.Future[bool] = loop.create_future()
        self._handed_over[pk] = stored
        self.tell(success)
        timer = loop.call_later(_PATIENCE, self.settle, [pk], False)
        try:
            return await stored
        finally:
            timer.cancel()

    def settle(self, attempt_pks: Iterable[int], stored: bool) -> None:
        for pk in attempt_pks:
            if (waiting := self._handed_over.pop(pk, None)) and not waiting.done():
                waiting.set_result(stored)

    async def record(self, attempt_pk: int, work: Callable[[Conn], News]) -> News:
        direct = self.tell is not None

        def with_inbox(conn: Conn) -> News:
            inbox.post(conn, "attempt", [attempt_pk])
            return work(conn)

        news = await self.desk.write(work if direct else with_inbox)
        if direct and self.tell:
            self.tell(news)
        elif direct:  # the scheduler left while this was being stored
            await self.desk.write(lambda conn: inbox.post(conn, "attempt", [attempt_pk]))
        return news

    def log_for(self, ti: TaskInfo) -> LogWriter:
        return LogWriter(ti, self.desk.write if self.logs_in_database else None)
