"""Runs the triggers of deferred tasks, all on one event loop."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Callable
from typing import Any

from flowctl.authoring.exceptions import TaskDeferralError
from flowctl.authoring.runtime import serde
from flowctl.authoring.runtime.dag_run import DagRun
from flowctl.authoring.runtime.task_instance import TaskInstance
from flowctl.authoring.runtime.triggers import (
    BaseTaskEndEvent,
    BaseTrigger,
    TriggerEvent,
    trigger_class,
)
from flowctl.host.tasks import failures
from flowctl.host.triggers import events, log_routing
from flowctl.host.triggers.blocking import Watchdog
from flowctl.host.triggers.classes import TriggerClasses
from flowctl.posix import garbage
from flowctl.spec.hosting import Responsive, TriggerNotLoaded
from flowctl.spec.jobs import Fired, Resume, TriggerLog, Unwatch, Watch

Report = Fired | TriggerLog | TriggerNotLoaded | Responsive


def serve(receive: Callable[[], Watch | Unwatch | None], send: Callable[[Report], None]) -> None:
    """Run triggers until the blocking `receive` returns None. `send` is called one at a time."""
    lock = threading.Lock()

    def send_alone(message: Report) -> None:
        with lock:
            send(message)

    with log_routing.captured(send_alone):
        asyncio.run(_Server(send_alone).serve(receive))


def run_inline(resume: Resume, timeout: float | None = None) -> Fired:
    """Waits for one trigger here. After `timeout` seconds there is no event and no error."""

    def make() -> BaseTrigger:
        return trigger_class(resume.trigger)(**serde.loads(resume.trigger_kwargs))

    try:
        return asyncio.run(asyncio.wait_for(_outcome(0, make, lambda: True), timeout))
    except TimeoutError:
        return Fired(key=0)


class _Server:
    def __init__(self, send: Callable[[Report], None]) -> None:
        self.send = send
        self.classes = TriggerClasses()
        self.watched: dict[int, asyncio.Task[None]] = {}
        self.keys: dict[asyncio.Task[None], int] = {}  # also those that are being cleaned up
        self.running: set[asyncio.Task[Any] | None] = set()  # those whose class has loaded
        self.inbox: asyncio.Queue[Watch | Unwatch | None] = asyncio.Queue()

    async def serve(self, receive: Callable[[], Watch | Unwatch | None]) -> None:
        loop, inbox = asyncio.get_running_loop(), self.inbox

        def read() -> None:
            try:
                for message in iter(receive, None):
                    loop.call_soon_threadsafe(inbox.put_nowait, message)
            finally:
                loop.call_soon_threadsafe(inbox.put_nowait, None)

        threading.Thread(target=read, daemon=True).start()
        with Watchdog(loop, self._blocked):
            self._beat()
            while message := await inbox.get():
                if isinstance(message, Unwatch):
                    # One that is still loading goes on, as it has yet to get its `on_kill`.
                    gone = self.watched.pop(message.key, None)
                    if gone in self.running and gone is not None:
                        gone.cancel()
                elif message.key not in self.watched:
                    task = self.watched[message.key] = loop.create_task(self._watch(message))
                    self.keys[task] = message.key
                    task.add_done_callback(self.keys.pop)
                    task.add_done_callback(self.running.discard)
                    garbage.allow_for(len(self.watched))
            for task in self.watched.values():
                task.cancel()
            await asyncio.gather(*self.keys, return_exceptions=True)

    def _beat(self) -> None:
        self.send(Responsive(is_busy=bool(self.keys)))
        asyncio.get_running_loop().call_later(1, self._beat)

    def _blocked(self, task: asyncio.Task[None] | None, text: str) -> None:
        if task in self.keys:
            self.send(TriggerLog(key=self.keys[task], text=text))

    async def _watch(self, watch: Watch) -> None:
        log_routing.owner.set(watch.key)
        try:
            report = await self._run(watch)
        except asyncio.CancelledError:
            # Some trigger's code may have done it. The runner finds out whose once this host ends.
            if self._is_wanted(watch):
                self.inbox.put_nowait(None)
            raise
        if self._is_wanted(watch):
            del self.watched[watch.key]
            self.send(report)

    def _is_wanted(self, watch: Watch) -> bool:
        return self.watched.get(watch.key) is asyncio.current_task()

    async def _run(self, watch: Watch) -> Fired | TriggerNotLoaded:
        try:
            cls = await self.classes.find(watch.resume.trigger, watch.file)
        except (Exception, SystemExit) as error:
            return TriggerNotLoaded(watch.key, failures.reason(error))

        def make() -> BaseTrigger:
            trigger = cls(**serde.loads(watch.resume.trigger_kwargs))
            trigger.task_instance = TaskInstance.of(watch.ti, None, DagRun.of(watch.run))
            trigger.trigger_id = watch.key
            return trigger

        if not self._is_wanted(watch):
            await _kill_unstarted(make)
            return Fired(key=watch.key)
        self.running.add(asyncio.current_task())
        # When the host closes, the tasks still wait: another host will run their triggers.
        return await _outcome(watch.key, make, lambda: not self._is_wanted(watch))


async def _outcome(key: int, make: Callable[[], BaseTrigger], is_kill: Callable[[], bool]) -> Fired:
    trigger = None
    try:
        trigger = make()
        return Fired(key=key, event=_encoded(await _first_event(trigger)))
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, KeyboardInterrupt) or (task and task.cancelling()):
            if trigger and is_kill():
                await events.tidy(trigger.on_kill)
            raise asyncio.CancelledError from None
        failures.report(error)
        return Fired(key=key, error=f"the trigger failed: {failures.reason(error)}")
    finally:
        if trigger:
            await events.tidy(trigger.cleanup)


async def _kill_unstarted(make: Callable[[], BaseTrigger]) -> None:
    """What it would have waited for, such as a pod, has been started by its task all the same."""
    try:
        trigger = make()
    except (Exception, SystemExit) as error:
        failures.report(error)
        return
    await events.tidy(trigger.on_kill)
    await events.tidy(trigger.cleanup)


async def _first_event(trigger: BaseTrigger) -> TriggerEvent:
    async with contextlib.aclosing(events.generator(trigger, trigger.run())) as found:
        async for event in found:
            return events.checked(trigger, event)
    raise TaskDeferralError(f"{type(trigger).__name__} ended without an event")


def _encoded(event: TriggerEvent) -> str:
    value = event if isinstance(event, BaseTaskEndEvent) else event.payload
    return events.within_limit(serde.dumps(value))
