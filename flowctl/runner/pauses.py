"""The runner's part in a sensor's pause: it gives the slots up, and waits to have them back."""

from __future__ import annotations

import asyncio
from datetime import UTC, datetime, timedelta

from flowctl.config import settings
from flowctl.runner.context import RunnerContext
from flowctl.runner.hosts import launching
from flowctl.spec.jobs import AttemptJob
from flowctl.spec.requests import ReleaseSlot
from flowctl.spec.store import Pause


class Pauses:
    """Those of one attempt."""

    def __init__(self, context: RunnerContext, job: AttemptJob) -> None:
        self._context, self._job = context, job
        self._resident = False  # it has one of the places for a waiting process

    async def pause(self, request: ReleaseSlot) -> str | None:
        """Returns once the slots are back, or at once with why the process must be given up."""
        if request.may_leave and (cause := launching.queue().cause):
            return cause  # the task that it waits for may be the one that has no process
        context, pk = self._context, self._job.attempt_id
        until = datetime.now(UTC) + timedelta(seconds=request.seconds)
        most = settings.current().integer("core", "parallelism")
        pause = Pause(job=self._job, reason=request.reason, until=until)
        if most and request.may_leave and not self._resident:
            pause.most_waiting = most
        if not (await context.reporter.record(context.store.pause, pause)).news.released:
            return f"as many tasks wait in a process as [core] parallelism allows ({most})"
        self._resident = True
        context.on_slot_released(pk)
        await asyncio.sleep((until - datetime.now(UTC)).total_seconds())
        await context.grants.wait_for(pk)
        await context.regain_slot(pk)
        return None
