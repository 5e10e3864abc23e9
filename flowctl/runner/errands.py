"""The deliverer under its former names, until their users have moved to `flowctl.alerts`."""

from __future__ import annotations

from flowctl.alerts import callbacks, subjects
from flowctl.alerts.deliverer import Deliverer
from flowctl.models.database import Conn
from flowctl.spec.events import Delivery
from flowctl.spec.jobs import CallbackJob


def claim(conn: Conn, delivery: Delivery, runner_id: str) -> CallbackJob | None:
    subject = subjects.of(conn, delivery.event)
    return subject and callbacks.job_for(delivery.event, subject)


class Errands(Deliverer):
    async def start_due(self) -> None:
        self._runner.spawn(self.drain())
