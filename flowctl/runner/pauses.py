"""The runner's part in a sensor's pause: it gives the slots up, and waits to have them back."""

from __future__ import annotations

import asyncio
from datetime import timedelta
from typing import TYPE_CHECKING

from msgspec import Raw

from flowctl.config import settings
from flowctl.models.columns import now
from flowctl.models.database import Conn
from flowctl.models.transitions import pokes
from flowctl.posix import wire
from flowctl.runner.desk import Desk
from flowctl.runner.hosts import launching
from flowctl.runner.hosts.process import Process
from flowctl.spec.errors import FlowctlError
from flowctl.spec.hosting import Answer
from flowctl.spec.jobs import AttemptJob
from flowctl.spec.progress import News
from flowctl.spec.requests import ReleaseSlot

if TYPE_CHECKING:
    from flowctl.runner.office import Office

_LOOK_EVERY = 0.05


class Grants:
    """Finds, with one query for all of a runner's sensors, those that have their slots back."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._awaited: set[int] = set()
        self._look: asyncio.Task[list[int]] | None = None

    async def wait_for(self, attempt_pk: int) -> None:
        self._awaited.add(attempt_pk)
        try:
            while attempt_pk not in await self._next_look():
                pass
        finally:
            self._awaited.discard(attempt_pk)

    async def _next_look(self) -> list[int]:
        if self._look is None or self._look.done():
            self._look = asyncio.create_task(self._granted())
        return await asyncio.shield(self._look)

    async def _granted(self) -> list[int]:
        await asyncio.sleep(_LOOK_EVERY)
        pks = list(self._awaited)
        return await self._desk.read(lambda conn: pokes.granted(conn, pks))


class Pauses:
    """Those of one attempt. Each is answered in the background, so that supervising goes on."""

    def __init__(self, office: Office, job: AttemptJob) -> None:
        self._office, self._job = office, job
        self._resident = False  # it has one of the places for a waiting process
        self._answering: asyncio.Task[None] | None = None

    def begin(self, process: Process, request: ReleaseSlot) -> None:
        self.cancel()
        request.reason = process.masker.text(request.reason)
        self._answering = asyncio.create_task(self._answer(process, process.serial, request))

    def cancel(self) -> None:
        if self._answering:
            self._answering.cancel()

    async def _answer(self, process: Process, serial: int, request: ReleaseSlot) -> None:
        try:
            answer = Answer(Raw(wire.encode(await self._pause(request))))
        except Exception as error:
            answer = Answer(error=FlowctlError.__name__, text=str(error).partition("\n")[0])
        process.send(answer, serial)

    async def _pause(self, request: ReleaseSlot) -> str | None:
        if request.may_leave and (cause := launching.queue().cause):
            return cause  # the task that it waits for may be the one that has no process
        office, pk = self._office, self._job.attempt_id
        until = now() + timedelta(seconds=request.seconds)
        most = settings.current().integer("core", "parallelism")
        needs_place = bool(most) and request.may_leave and not self._resident

        def release(conn: Conn) -> News:
            if needs_place and not pokes.has_room(conn, pk, most):
                return News()
            pokes.pause(conn, self._job, request.reason, until)
            return News(released=[pk])

        if not (await office.record(pk, release)).released:
            return f"as many tasks wait in a process as [core] parallelism allows ({most})"
        self._resident = True
        office.on_slot_released(pk)
        await asyncio.sleep((until - now()).total_seconds())
        await office.grants.wait_for(pk)
        await office.regain_slot(pk)
        return None
