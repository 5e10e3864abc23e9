"""The scheduler's own runner: attempts, and also DAG files, triggers, callbacks and timetables.

When the scheduler goes, this finishes the attempts that it holds, and then exits.
"""

from __future__ import annotations

import asyncio
import logging
import signal
import socket
from contextlib import suppress

from flowctl.code.parser import Parser
from flowctl.code.watcher import Watcher
from flowctl.models.database import Database
from flowctl.models.transitions import services
from flowctl.rules import file_waits
from flowctl.runner.core import Runner
from flowctl.runner.errands import Errands
from flowctl.runner.hosts.channel import Channel
from flowctl.runner.retrying import until_done
from flowctl.runner.triggers import Triggers
from flowctl.spec import progress
from flowctl.spec.jobs import Done, Message, TicksJob

log = logging.getLogger(__name__)

_TERM_CHECK_EVERY = 2.0
_TIMETABLE_LIMIT = 30.0


class Attached:
    def __init__(self, db: Database, runner: Runner, link: socket.socket, *, watch: bool) -> None:
        self._runner, self._office = runner, runner.office
        self._left = asyncio.Event()
        self._channel = Channel(link, self._obey, self._scheduler_left)
        self._office.tell = self._channel.send
        self._triggers = Triggers(self._office)
        self._errands = Errands(runner)
        self._watcher = (
            Watcher(db, Parser(self._office.desk, self._office.hosts)) if watch else None
        )
        self._asking = asyncio.Semaphore(4)

    def _scheduler_left(self) -> None:
        self._office.tell = None
        self._left.set()

    def _obey(self, order: Message, _serial: int) -> None:
        match order:
            case progress.Launch():
                self._runner.launch(order)
            case progress.Stored():
                self._office.settle(order.attempt_ids, stored=True)
            case progress.WatchTrigger():
                self._triggers.watch(order)
            case progress.ForgetTrigger():
                self._triggers.forget(order.attempt_id)
            case progress.Reconcile():
                unknown = [pk for pk in order.attempt_ids if pk not in self._runner.held]
                self._runner.spawn(self._runner.give_back(unknown))
            case progress.FindTicks():
                self._runner.spawn(self._find_ticks(order))
            case progress.Look():
                self._office.on_callbacks_due()

    async def _find_ticks(self, order: progress.FindTicks) -> None:
        waited, most = 0.0, file_waits.limit()
        while done := await self._ask_timetable(order.job):
            if not done.lost or (pause := file_waits.next_pause(waited, most)) is None:
                self._channel.send(progress.TicksFound(order.job.dag_id, order.serial, done))
                return
            waited += pause
            with suppress(TimeoutError):
                await asyncio.wait_for(self._left.wait(), pause)

    async def _ask_timetable(self, job: TicksJob) -> Done | None:
        """None once there is no scheduler to tell."""
        async with self._asking:
            if self._left.is_set():
                return None
            process = self._office.hosts.blank(job.file.path)
            return await self._office.desk.errand(process, job, _TIMETABLE_LIMIT)

    async def _outlast(self, term: int) -> None:
        """Until another scheduler leads. A frozen one never closes its end of the link."""
        while (await until_done(lambda: self._office.desk.read(services.lease))).term == term:
            await asyncio.sleep(_TERM_CHECK_EVERY)

    async def serve(self, term: int) -> None:
        # A SIGTERM to the whole service reaches the tasks too. Their results must still be stored.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, lambda: None)
        duties = [self._left.wait(), self._runner.given_up.wait(), self._outlast(term)]
        duties.append(until_done(self._errands.serve))
        tasks: list[asyncio.Task[object]] = [asyncio.create_task(duty) for duty in duties]
        if self._watcher:
            reading = self._watcher.serve(lambda: self._channel.send(progress.FolderRead()))
            tasks.append(asyncio.create_task(reading))
        ended, others = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in others:
            task.cancel()
        for task in ended:
            if error := task.exception():
                log.error("The runner hands over to a new one after a fault", exc_info=error)
        self._channel.close()
        self._scheduler_left()
        if self._watcher:
            self._watcher.close()
        await self._triggers.stop()
        await until_done(self._errands.start_due)
        await self._runner.finish()
