"""The scheduler's own runner: attempts, and also DAG files, triggers, callbacks and timetables.

When the scheduler goes, this finishes the attempts that it holds, and then exits. It is started
as `python -m flowctl.app.runner ID LOCK LINK`, and waits for `TERM [--watch] [--logs-in-database]`
on its standard input.
"""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
import time
from collections import defaultdict
from contextlib import suppress

from flowctl.alerts import deadlines
from flowctl.alerts.deliverer import Deliverer, Handler
from flowctl.app import materializing
from flowctl.app.alerts.in_runner import Alerting
from flowctl.app.watchers.supervisor import Supervisor
from flowctl.code import source_poller, source_updates
from flowctl.code.parser import Parser
from flowctl.code.watcher import Watcher
from flowctl.config import service_log, settings
from flowctl.logs import log_files
from flowctl.models import database
from flowctl.models.async_database import AsyncDatabase
from flowctl.models.store.sql_store import SqlStore
from flowctl.models.transitions import attempts, services, team_changes
from flowctl.models.transitions.teams import ownership
from flowctl.posix import presence
from flowctl.rules import file_waits
from flowctl.rules.redelivery import Failure
from flowctl.rules.sensor_load import SensorLoad
from flowctl.rules.subscriptions import TRIGGER
from flowctl.runner.code.cache import CodeUnavailable
from flowctl.runner.core import Runner
from flowctl.runner.hosts import conversation, owners
from flowctl.runner.hosts.message_socket import MessageSocket
from flowctl.runner.retrying import until_done
from flowctl.runner.triggers import Triggers
from flowctl.spec import progress
from flowctl.spec.events import Delivery
from flowctl.spec.jobs import Done, Message, PlacementJob, ScheduleJob
from flowctl.telemetry import metrics

log = logging.getLogger(__name__)

_TERM_CHECK_EVERY = 2.0
_TIMETABLE_LIMIT = 30.0
_LONGEST_CAUSE = 500


class AttachedRunner:
    """Carries out the orders that come over the link to a scheduler."""

    def __init__(
        self, db: AsyncDatabase, runner: Runner, link: socket.socket, *, watch: bool
    ) -> None:
        self._db, self._runner, self._context = db, runner, runner.context
        self._left = asyncio.Event()
        self._link = MessageSocket(link, self._obey, self._scheduler_left)
        self._context.reporter.connect(self._link.send)
        self._triggers = Triggers(self._context)
        self._sensor_load = SensorLoad()
        self._deliverer = Deliverer(runner, db)
        self._alerting = Alerting(db, self._deliverer.wake)
        self._deliverer.handlers |= self._alerting.handlers
        self._deliverer.handlers[TRIGGER] = Handler(self._kill_trigger, at_once=32)
        self._watcher = Watcher(db.database, Parser(self._context.hosts)) if watch else None
        self._asset_watchers = Supervisor(self._context, db)
        self._materializing = asyncio.Event()
        # One file whose code hangs cannot take every turn.
        self._asking = asyncio.Semaphore(8)
        self._asking_of: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(4))

    def _scheduler_left(self) -> None:
        self._context.reporter.disconnect()
        self._left.set()

    def _obey(self, order: Message, _serial: int) -> None:
        match order:
            case progress.Launch():
                if order.job.task.is_sensor:  # it runs here, so it sees what a trigger would
                    self._sensor_load.note_start(time.monotonic())
                    order.job.may_watch = self._sensor_load.is_high
                self._runner.launch(order)
            case progress.Stored():
                self._context.reporter.settle(order.attempt_ids, stored=True)
            case progress.NotStored():
                self._context.reporter.settle(order.attempt_ids, stored=False)
            case progress.WatchTrigger():
                self._triggers.watch(order)
            case progress.ForgetTrigger():
                self._triggers.forget(order.attempt_id)
            case progress.Reconcile():
                unknown = [pk for pk in order.attempt_ids if pk not in self._runner.held]
                self._runner.spawn(self._runner.give_back(unknown))
            case progress.AskDagCode():
                self._runner.spawn(self._ask_dag_code(order))
            case progress.WatchersDeclared():
                self._asset_watchers.wake()
            case progress.Look():
                self._context.on_alerts_due()
            case progress.Materialize():
                self._materializing.set()

    async def _kill_trigger(self, delivery: Delivery) -> Failure | None:
        pk, facts = delivery.event.attempt_pk or 0, delivery.event.facts
        found = await self._db.read(lambda conn: attempts.launches(conn, [pk]))
        if not (found and facts):
            return None
        if await self._triggers.kill(progress.WatchTrigger(found[0].job, facts.resume)):
            return None
        return Failure("it is left to the next scheduler")

    async def _ask_dag_code(self, order: progress.AskDagCode) -> None:
        waited, most = 0.0, file_waits.limit()
        while done := await self._ask_once(order.job):
            if not done.lost or (pause := file_waits.next_pause(waited, most)) is None:
                self._link.send(progress.DagCodeAnswer(order.job.dag_id, order.serial, done))
                return
            if isinstance(order.job, PlacementJob):
                reason = file_waits.reason((done.error or "")[:_LONGEST_CAUSE], most)
                self._link.send(
                    progress.DagCodeAnswer(order.job.dag_id, order.serial, done, reason)
                )
            waited += pause
            with suppress(TimeoutError):
                await asyncio.wait_for(self._left.wait(), pause)

    async def _ask_once(self, job: ScheduleJob) -> Done | None:
        """None once there is no scheduler to tell."""
        async with self._asking_of[job.file.path], self._asking:
            if self._left.is_set():
                return None
            try:
                job.file = await self._context.code.provide(job.file)
            except CodeUnavailable as error:
                return Done(error=str(error), lost=True)
            process = self._context.hosts.blank(job.file.path)
            return await conversation.run_job(self._context.store, process, job, _TIMETABLE_LIMIT)

    async def _outlast(self, term: int) -> None:
        """Until another scheduler leads. A frozen one never closes its end of the link."""
        while (await until_done(lambda: self._db.read(services.lease))).term == term:
            await asyncio.sleep(_TERM_CHECK_EVERY)

    async def _watch(self, watcher: Watcher) -> None:
        await until_done(lambda: self._db.write(source_updates.take_over))
        async with asyncio.TaskGroup() as group:
            group.create_task(source_poller.poll(self._db))
            group.create_task(
                until_done(lambda: materializing.serve(self._db, self._materializing))
            )
            group.create_task(watcher.serve(lambda: self._link.send(progress.FolderRead())))

    async def serve(self, term: int) -> None:
        # A SIGTERM to the whole service reaches the tasks too. Their results must still be stored.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, lambda: None)
        duties = [self._left.wait(), self._runner.given_up.wait(), self._outlast(term)]
        duties.append(until_done(lambda: deadlines.watch(self._context, self._db)))
        duties += [until_done(self._deliverer.serve), self._alerting.serve()]
        tasks: list[asyncio.Task[object]] = [asyncio.create_task(duty) for duty in duties]
        if self._watcher:
            tasks.append(asyncio.create_task(self._watch(self._watcher)))
            tasks.append(asyncio.create_task(until_done(lambda: self._asset_watchers.serve(term))))
        ended, others = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in others:
            task.cancel()
        for task in ended:
            if error := task.exception():
                log.error("The runner hands over to a new one after a fault", exc_info=error)
        self._link.close()
        self._scheduler_left()
        if self._watcher:
            self._watcher.close()
        await asyncio.gather(self._triggers.stop(), self._asset_watchers.stop())
        self._runner.spawn(self._deliverer.drain())
        await self._runner.finish()


async def _store_owners(db: AsyncDatabase) -> None:
    """Before any code runs. A backfill command that stands in may lack some of the settings."""
    if await db.read(team_changes.unsynced):
        only_new = (await db.read(services.lease)).backfills_only
        await db.write(
            lambda conn: team_changes.sync(conn, team_changes.SETTINGS, only_new=only_new)
        )


async def main(runner_id: str, lock: str, descriptor: str, term: str, *flags: str) -> None:
    db = AsyncDatabase(database.configured())
    if "--watch" in flags:
        await until_done(lambda: _store_owners(db))
    owners.take_all(await until_done(lambda: db.read(ownership.owners)))
    runner = Runner(
        SqlStore(db, log_files.remove_deleted),
        runner_id,
        int(lock),
        lease=services.lease_seconds("runner_lease"),
        logs_in_database="--logs-in-database" in flags
        or settings.current().switch("logging", "database_logs"),
        leased=False,
    )
    link = socket.socket(fileno=int(descriptor))
    await AttachedRunner(db, runner, link, watch="--watch" in flags).serve(int(term))


if __name__ == "__main__":
    gc.freeze()
    if orders := sys.stdin.read().split():
        service_log.set_up()
        asyncio.run(main(*sys.argv[1:], *orders))
        metrics.flush()
    else:  # its scheduler could not start
        presence.withdraw(sys.argv[1])
    os._exit(0)  # with no wait for threads that are trying a database that is away
