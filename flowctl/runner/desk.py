"""Talks with a host: answers its requests, and learns its secrets on the way."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Raw

from flowctl.models.database import Conn, Database
from flowctl.models.secrets import kept_secrets, xcom_secrets
from flowctl.models.store import answers
from flowctl.posix import wire
from flowctl.rules.masking import Masker
from flowctl.runner.clerk import Clerk
from flowctl.runner.hosts.load_limits import see_loaded
from flowctl.runner.hosts.process import Process
from flowctl.runner.secrets import prepare_to_store, secrets_of
from flowctl.spec import errors
from flowctl.spec import requests as r
from flowctl.spec.hosting import Answer, Exited, Running
from flowctl.spec.jobs import AttemptJob, Done, MailJob, Message

T = TypeVar("T")

log = logging.getLogger(__name__)
_REFUSALS = (errors.Invalid, errors.NotFound, errors.Conflict, errors.Unavailable)


class Caller:
    """Who is asking. Only a running attempt is `fenced`; a callback comes after its attempt."""

    def __init__(self, job: AttemptJob | None = None, *, fenced: bool = False) -> None:
        self.job, self.fenced = job, fenced
        self.wrote = False
        self.pushed = False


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
        await self._prepare_to_store(message, process.masker)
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
        await process.born.wait()  # `seconds` are for the job: not for a wait, nor for its file
        if not isinstance(job, MailJob) and (
            cause := await see_loaded(process, self.converse(process, caller))
        ):
            return Done(error=cause, lost=True)
        reply = await self.converse_within(process, seconds, caller)
        process.drain()
        if isinstance(reply, Exited) and reply.code is None:
            return Done(error=process.fate(), lost=True)
        if not isinstance(reply, Done):
            return Done(error=process.fate() if reply else f"it took more than {seconds:g} s")
        hide = process.masker.text
        reply.error = reply.error and hide(reply.error)
        reply.refused = {address: hide(why) for address, why in reply.refused.items()}
        return reply

    async def _answer(self, process: Process, request: r.Request[Any], caller: Caller) -> Answer:
        try:
            await self._prepare_to_store(request, process.masker)
            reply = await self._reply(request, caller, process.masker)
            await self._learn(secrets_of(request, reply), caller, process.masker)
        except Exception as error:
            kind = next((kind for kind in _REFUSALS if isinstance(error, kind)), None)
            if not isinstance(error, errors.FlowctlError):
                log.exception("%s could not be answered", type(request).__name__)
            text = str(error).partition("\n")[0]
            return Answer(error=(kind or errors.FlowctlError).__name__, text=text)
        return Answer(Raw(wire.encode(reply)))

    async def _prepare_to_store(self, message: Message, masker: Masker) -> None:
        if (secrets := prepare_to_store(message, masker)) and self.db:
            await self.write(lambda conn: kept_secrets.keep_if_able(conn, secrets))

    async def _learn(self, secrets: list[str], caller: Caller, masker: Masker) -> None:
        before, job = masker.secrets, caller.job
        masker.add(secrets)
        if job and caller.pushed and (fresh := masker.secrets - before):
            await self.write(lambda conn: xcom_secrets.mark(conn, job.ti.pk, fresh))

    async def _reply(self, request: r.Request[Any], caller: Caller, masker: Masker) -> object:
        job = caller.job
        if isinstance(request, r.Mask):
            return masker.found_in(request.within)
        if isinstance(request, r.ReleaseSlot):
            return None
        if not self.db:
            if isinstance(request, r.GetVariable | r.GetConnection | r.SetVariable):
                return None
            if isinstance(request, r.FindRuns | r.FindTasks):
                return []
            raise errors.Unavailable(f"{type(request).__name__} needs flowctl's database.")
        if isinstance(request, r.PullElement) and job:
            element, secrets = await self.read(
                lambda conn: (
                    answers.read(conn, request, job),
                    xcom_secrets.of_element(conn, job.run.pk, request),
                )
            )
            if isinstance(element, str) and secrets:
                masker.add(Masker.of(secrets).found_in_json(element))
            return element
        if not isinstance(request, answers.WRITES):
            return await self.read(lambda conn: answers.read(conn, request, job))
        caller.wrote = True
        caller.pushed |= isinstance(request, r.PushXCom)
        return await self.write(
            lambda conn: answers.write(conn, request, job, fenced=caller.fenced)
        )
