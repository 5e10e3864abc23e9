"""Runs the triggers of all deferred tasks, in one host for as long as none of them brings it down.

Those that are the user's own code have a host for each snapshot, and no two owners share one.

The triggers of a host that is lost are divided among new hosts, which take no others. Only a
trigger that brings down a host of its own fails its task.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Coroutine, Hashable
from contextlib import suppress

from flowctl.posix import garbage
from flowctl.rules import file_waits
from flowctl.rules.masking import Masker
from flowctl.runner import results
from flowctl.runner.code.cache import CodeUnavailable
from flowctl.runner.context import RunnerContext
from flowctl.runner.hosts import conversation
from flowctl.runner.retrying import until_done
from flowctl.runner.trigger_host import TriggerHost, Watched, divide
from flowctl.spec import hosting
from flowctl.spec.errors import Invalid, first_line
from flowctl.spec.jobs import AttemptJob, Fired, Message, Resume, TriggerLog
from flowctl.spec.progress import WatchTrigger
from flowctl.spec.store import Fire, Sealed

log = logging.getLogger(__name__)

_MOST_CRASHES = 3
_IDLE = 5.0
_MOST_IDLE_CHECKS = 18  # time for an import, an `on_kill` and a `cleanup`
_RESTART_PAUSE = 1.0
_MOST_FORGOTTEN = 100_000


class Triggers:
    def __init__(self, context: RunnerContext) -> None:
        self._context = context
        self._watched: dict[int, Watched] = {}
        self._forgotten: dict[int, None] = {}  # the latest that have had their `on_kill`
        self._hosts: set[TriggerHost] = set()
        self._open: dict[Hashable, TriggerHost] = {}  # those that take new triggers, by their code
        self._stopped = False
        self._tasks: set[asyncio.Task[None]] = set()

    def watch(self, order: WatchTrigger) -> None:
        if order.job.attempt_id in self._watched:
            return
        each = self._watched[order.job.attempt_id] = Watched(order.job, Resume(kind="defer"))
        self._start(self._open_and_admit(each, Sealed(order.resume)))
        garbage.allow_for(len(self._watched))

    async def _open_and_admit(self, each: Watched, sealed: Sealed) -> None:
        try:
            each.resume = await self._context.store.open_resume(sealed)
        except Invalid as error:
            self._fire(each, Fired(each.key, error=str(error)))
        if not each.resume.trigger:  # a sensor that was imported, with no time for its next poke
            self._fire(each, Fired(each.key))
        await self._admit(each)

    def forget(self, key: int) -> None:
        if (each := self._watched.pop(key, None)) and each.host:
            self._take_out(each)
            self._forgotten[key] = None
            if len(self._forgotten) > _MOST_FORGOTTEN:
                del self._forgotten[next(iter(self._forgotten))]

    async def kill(self, order: WatchTrigger) -> bool:
        """Have a trigger's `on_kill` called, unless that was done here. False once stopped."""
        key = order.job.attempt_id
        self.forget(key)
        if not (key in self._forgotten or self._stopped):
            each = self._watched[key] = Watched(order.job, Resume(kind="defer"))
            await self._open_and_admit(each, Sealed(order.resume))
            self.forget(key)
        return key in self._forgotten or not self._stopped

    def _is_wanted(self, each: Watched) -> bool:
        return self._watched.get(each.key) is each and not self._stopped

    async def _admit(self, each: Watched) -> None:
        try:
            if each.file:
                each.job.file = await self._context.code.provide(each.file)
        except CodeUnavailable as error:
            self._start(self._wait_for_class(each, str(error)))
            return
        if self._is_wanted(each):
            if each.code not in self._open:
                self._open[each.code] = self._new_host(each)
            self._open[each.code].add(each)

    def _take_out(self, each: Watched) -> None:
        if host := each.host:
            host.remove(each)
            if not host.members:
                self._start(self._stop_if_idle(host))

    def _new_host(self, first: Watched) -> TriggerHost:
        host = TriggerHost(self._context.hosts.blank(first.job.file.path, any_library=True), first)
        host.process.pour_into(_say)
        self._hosts.add(host)
        self._start(self._listen(host))
        return host

    def _start(self, work: Coroutine[object, object, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _listen(self, host: TriggerHost) -> None:
        store, guard = self._context.store, asyncio.create_task(host.kill_if_blocked())
        while not isinstance(
            message := await conversation.converse(store, host.process), hosting.Exited
        ):
            await self._hear(host, message)
        guard.cancel()
        if host in self._hosts:
            self._drop(host)
            await self._replace(host)

    async def _hear(self, host: TriggerHost, message: Message) -> None:
        masker = host.process.masker
        match message:
            case hosting.Responsive():
                host.note_response(is_busy=message.is_busy)
            case Fired(key) if each := host.members.get(key):
                message.error = message.error and masker.text(message.error)
                each.resume.secrets += masker.found_in_json(message.event or "")
                self._fire(each, message)
            case TriggerLog(key) if each := host.members.get(key):
                await self._log(each.job, masker, message.text)
            case TriggerLog():  # as from its `on_kill`, when its task has moved on
                _say(masker.text(message.text).encode())
            case hosting.TriggerNotLoaded(key) if each := host.members.get(key):
                self._take_out(each)
                self._start(self._wait_for_class(each, masker.text(message.error)))

    async def _replace(self, lost: TriggerHost) -> None:
        suspects = list(lost.members.values())
        for each in suspects:
            each.host = None
        log.warning("A trigger host ended (%s). Its triggers are started again.", lost.fate())
        ended = lost.process.exit
        if not (lost.responded and ended and ended.code is not None):  # no trigger's doing
            await asyncio.sleep(_RESTART_PAUSE)
            groups = [suspects]
        elif lost.is_shared:
            groups = divide(suspects)
        else:
            groups = [suspects]
            for each in suspects:
                each.crashes += 1
                if lost.blocked or each.crashes == _MOST_CRASHES:
                    error = f"the trigger brought down a process of its own: {lost.fate()}"
                    self._fire(each, Fired(each.key, error=error))
        for group in groups:
            if wanted := [each for each in group if self._is_wanted(each)]:
                host = self._new_host(wanted[0])
                for each in wanted:
                    host.add(each)

    async def _wait_for_class(self, each: Watched, error: str) -> None:
        most = file_waits.limit()
        pause = file_waits.next_pause(each.waited, most)
        if pause is None:
            verdict = f"the trigger failed: {file_waits.verdict(error, most)}"
            self._fire(each, Fired(each.key, error=verdict))
            return
        if not each.waited:
            await self._log(
                each.job, Masker(), f"Waiting up to {most:g} s for its trigger: {error}"
            )
        await asyncio.sleep(pause)
        each.waited += pause
        await self._admit(each)

    async def _log(self, job: AttemptJob, masker: Masker, text: str) -> None:
        writer = self._context.log_for(job.ti)
        with suppress(OSError):
            await writer.open()
        writer.write(masker.text(text.rstrip("\n") + "\n").encode())
        await writer.close()

    def _fire(self, each: Watched, fired: Fired) -> None:
        if self._is_wanted(each):
            del self._watched[each.key]
            self._take_out(each)
            self._start(self._record(each, fired))

    async def _record(self, each: Watched, fired: Fired) -> None:
        async def store(resume: Resume, outcome: Fired) -> None:
            fire = Fire(job=each.job, resume=resume, fired=outcome)
            await self._context.reporter.record(self._context.store.fire, fire)

        try:
            await results.write_with_retry(
                self._context, each.job, lambda: store(each.resume, fired)
            )
        except Exception as error:
            cause = f"the trigger's event could not be stored: {first_line(error)}"
            bare = Resume(kind="defer", count=each.resume.count, secrets=each.resume.secrets)
            await until_done(lambda: store(bare, Fired(each.key, error=cause)))

    def _drop(self, host: TriggerHost) -> None:
        self._hosts.discard(host)
        if self._open.get(host.code) is host:
            del self._open[host.code]

    async def _stop_if_idle(self, host: TriggerHost) -> None:
        for _ in range(_MOST_IDLE_CHECKS):
            await asyncio.sleep(_IDLE)
            if host.members or not host.is_busy:
                break
        if not host.members:
            self._drop(host)
            await host.process.kill()

    async def stop(self) -> None:
        """Triggers keep no state, so the next scheduler starts them again."""
        self._stopped = True
        hosts, self._hosts = self._hosts, set()
        await asyncio.gather(*(host.process.kill() for host in hosts))


def _say(output: bytes) -> None:
    if text := output.decode(errors="replace").strip():
        log.info("A trigger said: %s", text)
