"""Talks with a host: answers its requests, and learns its secrets on the way."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import Raw

from flowctl.config import settings
from flowctl.config.options import OPTIONS
from flowctl.models.database import Conn, Database
from flowctl.posix import wire
from flowctl.rules import connections, masking
from flowctl.runner import answers
from flowctl.runner.clerk import Clerk
from flowctl.runner.process import Process
from flowctl.spec import errors
from flowctl.spec import requests as r
from flowctl.spec.hosting import Answer, Exited, Running
from flowctl.spec.jobs import AttemptJob, Done, Message
from flowctl.spec.records import ConnectionInfo

T = TypeVar("T")

log = logging.getLogger(__name__)
_REFUSALS = (errors.Invalid, errors.NotFound, errors.Conflict, errors.Unavailable)


def standing_secrets() -> Iterable[str]:
    """Those in the environment and the settings, which any task could print."""
    config, urls = settings.current(), []
    for name, value in os.environ.items():
        if name.startswith(("FLOWCTL_CONN_", "AIRFLOW_CONN_")):
            urls.append(value)
        elif name.startswith(("FLOWCTL_VAR_", "AIRFLOW_VAR_")):
            yield from masking.secrets_in(value, name)
    for section, options in OPTIONS.items():
        for key, option in options.items():
            if option.secret and (value := config.get(section, key)):
                if "://" in option.default:
                    urls.append(value)
                elif value.startswith("{"):
                    yield from masking.secrets_in(value)
                else:
                    yield from value.split(",")
    for url in urls:
        with suppress(errors.Invalid, ValueError):  # whatever uses it will say what is wrong
            yield from masking.connection_secrets(connections.parse("", url))


def secrets_of(request: r.Request[Any], reply: object) -> list[str]:
    if isinstance(request, r.Mask):
        return request.secrets
    if isinstance(request, r.GetVariable | r.SetVariable):
        value = request.value if isinstance(request, r.SetVariable) else reply
        return masking.secrets_in(value, request.key)
    if isinstance(reply, ConnectionInfo):
        return masking.connection_secrets(reply)
    return []


class Caller:
    """Who is asking. Only a running attempt is `fenced`; a callback comes after its attempt."""

    def __init__(self, job: AttemptJob | None = None, *, fenced: bool = False) -> None:
        self.job, self.fenced = job, fenced
        self.wrote = False


class Desk:
    def __init__(self, db: Database | None, *, patient: bool = True) -> None:
        """With no database, as for `flowctl check`, no Variable, connection or run is found."""
        self.db = db
        self._clerks = db and [Clerk(db, writes=each, patient=patient) for each in (False, True)]

    def read(self, work: Callable[[Conn], T]) -> asyncio.Future[T]:
        assert self._clerks
        return self._clerks[0].do(work)

    def write(self, work: Callable[[Conn], T]) -> asyncio.Future[T]:
        assert self._clerks
        return self._clerks[1].do(work)

    def close(self) -> None:
        for clerk in self._clerks or ():
            clerk.close()

    async def converse(self, process: Process, caller: Caller | None = None) -> Message:
        """Answer requests until something else arrives."""
        while isinstance(message := await process.receive(), r.Request):
            if isinstance(message, r.ReleaseSlot) and caller and caller.fenced:
                return message
            process.send(await self._answer(process, message, caller or Caller()), process.serial)
        return message

    async def converse_within(
        self, process: Process, seconds: float, caller: Caller | None = None
    ) -> Message | None:
        """The reply to a job. None, and the process is killed, if it takes too long."""
        try:
            async with asyncio.timeout(seconds):
                while isinstance(reply := await self.converse(process, caller), Running):
                    pass
                return reply
        except TimeoutError:
            await process.kill()
            return None

    async def errand(
        self, process: Process, job: Message, seconds: float, caller: Caller | None = None
    ) -> Done:
        """Have a process carry out a callback, a mail or a `TicksJob`."""
        process.send(job)
        reply = await self.converse_within(process, seconds, caller)
        process.drain()
        if isinstance(reply, Exited) and reply.code is None:
            return Done(error=process.fate(), lost=True)
        if not isinstance(reply, Done):
            return Done(error=process.fate() if reply else f"it took more than {seconds:g} s")
        return Done(error=reply.error and process.masker.text(reply.error), ticks=reply.ticks)

    async def _answer(self, process: Process, request: r.Request[Any], caller: Caller) -> Answer:
        try:
            reply = await self._reply(request, caller)
        except Exception as error:
            kind = next((kind for kind in _REFUSALS if isinstance(error, kind)), None)
            if not isinstance(error, errors.FlowctlError):
                log.exception("%s could not be answered", type(request).__name__)
            text = str(error).partition("\n")[0]
            return Answer(error=(kind or errors.FlowctlError).__name__, text=text)
        process.masker.add(secrets_of(request, reply))
        return Answer(Raw(wire.encode(reply)))

    async def _reply(self, request: r.Request[Any], caller: Caller) -> object:
        job = caller.job
        if isinstance(request, r.Mask | r.ReleaseSlot):
            return None
        if not self.db:
            if isinstance(request, r.GetVariable | r.GetConnection | r.SetVariable):
                return None
            if isinstance(request, r.FindRuns | r.FindTasks):
                return []
            raise errors.Unavailable(f"{type(request).__name__} needs flowctl's database.")
        if not isinstance(request, answers.WRITES):
            return await self.read(lambda conn: answers.read(conn, request, job))
        caller.wrote = True
        return await self.write(
            lambda conn: answers.write(conn, request, job, fenced=caller.fenced)
        )
