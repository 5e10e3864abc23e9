"""Keeps one host that runs the triggers of all deferred tasks, for as long as there are any."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass

from flowctl.models import attempts
from flowctl.models.database import Conn
from flowctl.rules.masking import Masker
from flowctl.runner.office import Office
from flowctl.runner.process import Process
from flowctl.spec import hosting
from flowctl.spec.errors import Invalid
from flowctl.spec.jobs import AttemptJob, Fired, Resume, TriggerLog, Unwatch, Watch
from flowctl.spec.progress import News, WatchTrigger

log = logging.getLogger(__name__)

_MOST_CRASHES = 3
_IDLE = 5.0  # a new host also picks up changed trigger code


@dataclass
class _Watched:
    job: AttemptJob
    resume: Resume
    crashes: int = 0


class Triggers:
    def __init__(self, office: Office) -> None:
        self._office = office
        self._watched: dict[int, _Watched] = {}
        self._host: Process | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def watch(self, order: WatchTrigger) -> None:
        key = order.job.attempt_id
        if key in self._watched:
            return
        try:
            self._watched[key] = _Watched(order.job, attempts.open_resume(order.resume))
        except Invalid as error:
            self._watched[key] = _Watched(order.job, Resume(kind="defer"))
            self._fire(Fired(key, error=str(error)))
        else:
            self._send(key)

    def forget(self, key: int) -> None:
        if self._watched.pop(key, None) and self._host:
            self._host.send(Unwatch(key))
            self._stop_when_idle()

    def _send(self, key: int) -> None:
        if self._host is None:
            self._host = self._office.hosts.blank(any_library=True)
            self._host.send(hosting.ServeTriggers())
            self._host.pour_into(_say)
            self._start(self._listen(self._host))
        each = self._watched[key]
        self._host.masker.add(each.resume.secrets)
        job = each.job
        self._host.send(Watch(key=key, file=job.file, run=job.run, ti=job.ti, resume=each.resume))

    def _start(self, work: Coroutine[object, object, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _listen(self, host: Process) -> None:
        while not isinstance(message := await self._office.desk.converse(host), hosting.Exited):
            if isinstance(message, Fired):
                message.error = message.error and host.masker.text(message.error)
                self._fire(message)
            elif isinstance(message, TriggerLog) and (each := self._watched.get(message.key)):
                await self._log(each.job, host.masker, message.text)
        if host is self._host:
            log.warning("The trigger host ended (%s), and is started again.", host.fate())
            self._host = None
            for key, each in list(self._watched.items()):
                each.crashes += 1
                if each.crashes < _MOST_CRASHES:
                    self._send(key)
                else:
                    self._fire(Fired(key, error=f"the trigger host kept ending: {host.fate()}"))

    async def _log(self, job: AttemptJob, masker: Masker, text: str) -> None:
        writer = self._office.log_for(job.ti)
        with suppress(OSError):
            await writer.open()
        writer.write(masker.text(text.rstrip("\n") + "\n").encode())
        await writer.close()

    def _fire(self, fired: Fired) -> None:
        if each := self._watched.pop(fired.key, None):
            self._start(self._record(each, fired))
            self._stop_when_idle()

    async def _record(self, each: _Watched, fired: Fired) -> None:
        def fire(conn: Conn) -> News:
            ended = attempts.fire(conn, each.job, each.resume, fired)
            return News(ended=[ended] if ended else [])

        await self._office.record(fired.key, fire)

    def _stop_when_idle(self) -> None:
        if not self._watched:
            self._start(self._stop_later(self._host))

    async def _stop_later(self, host: Process | None) -> None:
        await asyncio.sleep(_IDLE)
        if host is self._host and not self._watched:
            await self.stop()

    async def stop(self) -> None:
        """Triggers keep no state, so the next scheduler starts them again."""
        host, self._host = self._host, None
        if host:
            await host.kill()


def _say(output: bytes) -> None:
    if text := output.decode(errors="replace").strip():
        log.info("A trigger said: %s", text)
