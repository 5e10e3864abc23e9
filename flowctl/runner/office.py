"""What all of a runner's work shares."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from flowctl.models import inbox
from flowctl.models.database import Conn
from flowctl.runner.desk import Desk
from flowctl.runner.hosts import Hosts
from flowctl.runner.log_writer import LogWriter
from flowctl.spec.progress import News
from flowctl.spec.records import TaskInfo


@dataclass
class Office:
    runner_id: str
    desk: Desk
    hosts: Hosts
    logs_in_database: bool
    # Sends news straight to the scheduler. Without it, news goes through the inbox.
    tell: Callable[[News], None] | None = None
    on_callbacks_due: Callable[[], None] = lambda: None
    on_slot_released: Callable[[int], None] = lambda attempt_pk: None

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
