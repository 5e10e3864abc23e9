"""The scheduler as a process: it stands by until it can lead, then steps when there is cause."""

from __future__ import annotations

import logging
import os
import select
import time
from contextlib import suppress

from flowctl.executors.base import Unclaimed
from flowctl.executors.choice import Choice
from flowctl.executors.local_runner import LocalRunner
from flowctl.executors.runner_process import RunnerProcess
from flowctl.models.columns import now
from flowctl.models.database import Database
from flowctl.models.inbox_listener import InboxListener
from flowctl.models.transitions import attempts, dag_files, services
from flowctl.posix import presence
from flowctl.scheduler.engine import Engine
from flowctl.scheduler.lease import Lease
from flowctl.scheduler.recovery import Recovery
from flowctl.spec.errors import DatabaseFault, Unavailable

log = logging.getLogger(__name__)

_RETRY_EVERY = 0.5
ROUND_EVERY = 1.0
_PASSING = (Unavailable, DatabaseFault, OSError)  # the last when no process or file can be made


class Scheduler:
    def __init__(self, db: Database, executors: Choice, *, backfills_only: bool = False) -> None:
        """With `backfills_only` it stands in for a real scheduler, and gives way to any."""
        self.db, self.executors, self.backfills_only = db, executors, backfills_only
        self.lease = Lease(db, backfills_only=backfills_only)
        self.leading = False
        self.slowest_step = 0.0  # in seconds, since metrics last took it
        self.stopping = False
        self.bell, self._ringer = os.pipe()
        self.runner: LocalRunner | None = None
        self.early_runner: RunnerProcess | None = None  # started in the hope of leading at once
        self.name = ""
        self._said = ""
        self._report_every = min(5, services.lease_seconds("runner_lease") / 9)
        self._reported: float | None = None  # when it last said that it stands by

    def stop(self) -> None:
        """Safe to call from a signal handler or another thread."""
        self.stopping = True
        os.write(self._ringer, b"!")

    def say_once(self, level: int, text: str) -> None:
        if text != self._said:
            self._said = text
            log.log(level, "%s", text)

    def pause(self) -> None:
        select.select([self.bell], [], [], _RETRY_EVERY)

    def run(self) -> None:
        """Until `stop`. Afterwards `runner` is the one to `leave`, if this scheduler led."""
        self.name, lock = presence.announce()
        try:
            while not self.stopping:
                try:
                    if self._campaign():
                        _Leadership(self).run()
                        continue
                except _PASSING as error:
                    self.say_once(logging.ERROR, f"{error}. Trying again until it is back.")
                self._dismiss_early_runner()
                self.pause()
        finally:
            self._dismiss_early_runner()
            with suppress(*_PASSING):
                self._stop_standing_by()
            presence.withdraw(self.name)
            os.close(lock)

    def _dismiss_early_runner(self) -> None:
        if self.early_runner:
            self.early_runner.dismiss()
            self.early_runner = None

    def _campaign(self) -> bool:
        with self.db.read() as conn:
            seen = services.lease(conn)
        if self.lease.take(seen, self.name):
            self._stop_standing_by()
            return True
        if not seen.expired:
            self.say_once(logging.INFO, f"Standing by: pid {seen.pid} on {seen.hostname} leads.")
            self._stand_by()
        return False

    def _stand_by(self) -> None:
        """A runner on another machine has to know that this one might give it up for lost."""
        if self._reported is None or time.monotonic() - self._reported > self._report_every:
            self.db.transact(lambda conn: services.stand_by(conn, self.name))
            self._reported = time.monotonic()

    def _stop_standing_by(self) -> None:
        if self._reported is not None:
            self.db.transact(lambda conn: services.unregister(conn, self.name))
            self._reported = None


class _Leadership:
    """One term of leading."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._db, self._lease = scheduler, scheduler.db, scheduler.lease
        self._term = term = self._lease.term
        self._recovery = Recovery(self._db)
        self._listener: InboxListener | None = None
        self._next_round = self._next_look = 0.0
        only = scheduler.backfills_only
        unread = [] if only else self._changed_files()
        self._start_runner()
        self._engine = Engine(self._db, term, self._executor, backfills_only=only, unread=unread)

    def _changed_files(self) -> list[str]:
        with self._db.read() as conn:
            known = dag_files.known(conn)
        changed = []
        for path, file in known.items():
            self._lease.keep()  # on a network disk, this loop can be long
            if file.has_other_defaults or file.footprint.files_changed():
                changed.append(path)
        return changed

    def _start_runner(self) -> None:
        scheduler = self._scheduler
        process, scheduler.early_runner = scheduler.early_runner or RunnerProcess(), None
        self._runner = scheduler.runner = LocalRunner(
            self._db,
            process,
            self._term,
            watch=not scheduler.backfills_only,
            logs_in_database=not scheduler.executors.local,
        )
        self._executor = scheduler.executors.start(self._runner)
        self._runner_began = time.monotonic()

    def run(self) -> None:
        scheduler = self._scheduler
        scheduler.say_once(logging.INFO, f"Scheduling, with {scheduler.executors.title}.")
        scheduler.leading = True
        try:
            while self._lease.term and not scheduler.stopping:
                try:
                    self._turn()
                except _PASSING as error:
                    scheduler.say_once(logging.ERROR, f"{error}. Trying again until it is back.")
                    self._disconnect()
                    scheduler.pause()
        finally:
            scheduler.leading = False
            self._disconnect()
            self._executor.close()
            if self._lease.term:
                with suppress(*_PASSING):
                    self._lease.give_up()
            else:
                scheduler.say_once(logging.WARNING, "Another scheduler has taken the lead.")
                self._runner.leave(0)
                scheduler.runner = None

    def _disconnect(self) -> None:
        self._engine.forget()
        if self._listener:
            self._listener.close()
            self._listener = None

    def _turn(self) -> None:
        moment, engine, lease = time.monotonic(), self._engine, self._lease
        if not (lease.keep() if self._listener else lease.renew()):
            return
        if self._listener is None:
            self._connect()
        assert self._listener
        if self._runner.gone:
            if not lease.renew():  # a runner also leaves when the term is over
                return
            self._replace_runner()
        if moment >= self._next_round:
            self._next_round = moment + ROUND_EVERY
            self._make_round()
        if moment >= self._next_look:
            self._next_look = moment + self._listener.poll
            engine.check_inbox()
        if not (engine.step() or lease.renew()):  # the term may be why it failed
            return
        scheduler = self._scheduler
        scheduler.slowest_step = max(scheduler.slowest_step, time.monotonic() - moment)
        self._wait(self._listener, min(self._next_round, lease.next_renewal, self._next_look))
        engine.hear(self._runner.hear())

    def _connect(self) -> None:
        self._listener = InboxListener(self._db)
        self._recovery.reconnected()
        if self._next_round:
            self._scheduler.say_once(logging.INFO, "The database is back.")

    def _replace_runner(self) -> None:
        log.error("The runner (pid %d) has left, so a new one is started.", self._runner.pid)
        self._runner.leave(1)
        self._executor.close()
        if time.monotonic() - self._runner_began < _RETRY_EVERY:  # it cannot even start
            self._scheduler.pause()
        self._start_runner()
        self._engine.use(self._executor)
        self._next_round = 0

    def _make_round(self) -> None:
        live = self._recovery.check()
        # Its own runner tells it of each end, and another's may have told a former leader.
        self._engine.check_attempts({row.id for row in live})
        waiting = [
            Unclaimed(row.id, row.queue, row.queued_at, row.executor)
            for row in live
            if not row.runner_id
        ]
        if strays := self._executor.strays(waiting):
            self._db.transact(lambda conn: attempts.take_back(conn, strays))
        self._executor.remind(waiting)

    def _wait(self, listener: InboxListener, until: float) -> None:
        seconds = min(until - time.monotonic(), (self._engine.next_step() - now()).total_seconds())
        poll = select.poll()
        for source in self._runner, listener, self._scheduler.bell:
            poll.register(source, select.POLLIN)
        if any(
            descriptor == listener.fileno() for descriptor, _ in poll.poll(max(0, seconds) * 1000)
        ):
            listener.drain()
            self._engine.check_inbox()
