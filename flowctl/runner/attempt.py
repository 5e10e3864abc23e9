"""Supervises one attempt, from its log's first line to its recorded result."""

from __future__ import annotations

import asyncio
import copy
import json
import logging
import math
import os
import signal
import time
from collections.abc import Callable

import psutil

from flowctl.config import settings
from flowctl.models import attempts, callbacks
from flowctl.models.columns import now
from flowctl.models.database import Conn
from flowctl.posix import family
from flowctl.rules import masking
from flowctl.runner.desk import Caller
from flowctl.runner.office import Office
from flowctl.runner.pauses import Pauses
from flowctl.runner.process import Process
from flowctl.runner.watchdog import Watchdog
from flowctl.spec import hosting
from flowctl.spec.dag import RETURN_KEY
from flowctl.spec.errors import FlowctlError
from flowctl.spec.jobs import Result, Retrying, Started
from flowctl.spec.progress import Details, Ended, Launch, News, Succeeded
from flowctl.spec.requests import ReleaseSlot
from flowctl.spec.states import TaskState

log = logging.getLogger(__name__)

_MOST_REASON = 2000
_SMALL_XCOM = 16_000
_HOSTNAME = os.uname().nodename


def callback_limit() -> float:
    return settings.current().seconds("core", "callback_timeout")


def _failure(reason: str) -> Result:
    return Result(state=TaskState.FAILED, reason=reason, callback="due")


def _is_plain(result: Result) -> bool:
    """A small success that owes nothing, so that storing it can neither fail nor take long."""
    if result.state is not TaskState.SUCCESS or result.callback != "done" or result.assets:
        return False
    return all(x.key == RETURN_KEY and len(x.value) < _SMALL_XCOM for x in result.xcoms)


class Attempt:
    def __init__(self, office: Office, launch: Launch) -> None:
        self.job = launch.job
        self.ending = False  # its result is known
        self.details, self._shown = Details(), Details()
        self._office, self._resume = office, launch.resume
        self._loop = asyncio.get_running_loop()
        self._log = office.log_for(self.job.ti)
        self._caller = Caller(self.job, fenced=True)
        self._pauses = Pauses(office, self.job)
        self._process: Process | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._map_label: str | None = None
        self._stop_reason: str | None = None
        self._stopping: asyncio.Task[None] | None = None
        self._kill_at = 0.0
        self._relatives: set[psutil.Process] = set()

    async def run(self) -> None:
        try:
            try:
                result = await self._execute()
            except (OSError, FlowctlError) as error:
                result = _failure(f"it could not be launched: {error}")
            except Exception as error:
                log.exception("Supervising %s failed", self.job.ti.task_id)
                result = _failure(f"flowctl could not supervise it: {error!r}")
            self.ending = True
            if self._timer:
                self._timer.cancel()
            await self._conclude(result)
        finally:
            if self._process:
                self._process.pour_into(None)
            await self._log.close()

    async def _execute(self) -> Result:
        job = self.job
        # The log's existence is also the sign that this attempt may have forked.
        await self._log.open()
        job.mark = hosting.mark(self._office.runner_id, job.attempt_id)
        job.resume = attempts.open_resume(self._resume) if self._resume else None
        process = self._process = await self._office.hosts.for_attempt(job)
        if self._stop_reason:
            process.send(hosting.Retire())
            return _failure(self._stop_reason)
        if job.run.conf != "{}":
            process.masker.add(masking.secrets_in(job.run.conf))
        if job.resume:
            process.masker.add(job.resume.secrets)
        process.send(job)
        what = "Resuming" if job.resume else "Starting"
        tries = f"try {job.ti.try_number} of {max(job.ti.try_number, job.ti.max_tries + 1)}"
        self._log.note("INFO", f"{what} {tries} of task {job.ti.task_id} on {_HOSTNAME}")
        process.pour_into(self._log.write)
        self.details = Details(started_at=now(), hostname=_HOSTNAME)
        return await self._supervise(process)

    async def _supervise(self, process: Process) -> Result:
        watchdog = None if process.loaded else Watchdog(process)
        if process.loaded:
            self._start_clock()
        try:
            while True:
                message = await self._office.desk.converse(process, self._caller)
                if isinstance(message, Result):
                    return message
                if isinstance(message, hosting.Exiting):
                    return await self._await_exit(process, message.result)
                if isinstance(message, Started):
                    self._map_label = message.map_label
                    if message.rendered:
                        self.details.rendered = process.masker.json(message.rendered)
                elif isinstance(message, Retrying):
                    limit = callback_limit()
                    reason = f"it failed, and then its on_retry_callback took over {limit:g} s"
                    self._stop_after(limit, reason, signal.SIGTERM)
                elif isinstance(message, ReleaseSlot):
                    self._pauses.begin(process, message)
                elif isinstance(message, hosting.Running) and watchdog:
                    watchdog.cancel()
                    self._start_clock()
                elif isinstance(message, hosting.Exited):
                    result = _failure(
                        self._stop_reason or (watchdog and watchdog.cause) or process.fate()
                    )
                    result.cpu_seconds, result.peak_memory = (
                        message.cpu_seconds,
                        message.peak_memory,
                    )
                    return result
        finally:
            self._pauses.cancel()
            if watchdog:
                watchdog.cancel()

    async def _await_exit(self, process: Process, result: Result) -> Result:
        if self._timer:
            self._timer.cancel()
        limit = settings.current().seconds("core", "killed_task_cleanup_time")
        last = await self._office.desk.converse_within(process, limit, self._caller)
        if isinstance(last, Result):
            return last
        process.drain()
        cause = process.fate() if last else f"they took over {limit:g} s (killed_task_cleanup_time)"
        self._log.note("WARNING", f"Its threads and exit handlers were cut short: {cause}")
        if result.callback == "next":
            result.callback = "due"
        return result

    def _start_clock(self) -> None:
        job, seconds = self.job, self.job.task.execution_timeout
        if seconds is None:
            return
        reason = f"it ran for longer than its execution_timeout of {seconds:g} s"
        if job.resume and job.resume.kind != "reschedule" and job.ti.start_date:
            seconds -= (now() - job.ti.start_date).total_seconds()
        # The host needs a moment to be ready for the signal.
        self._stop_after(max(seconds, 0.05), reason, signal.SIGALRM)

    def _stop_after(self, seconds: float, reason: str, number: int) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(seconds, self.stop, reason, number)

    def progress(self) -> Callable[[Conn], None] | None:
        """Work that stores what is worth showing of an attempt that is still running."""
        if self.details == self._shown or not self._process:
            return None
        self.details.pid = self._process.pid
        details = self._shown = copy.copy(self.details)
        return lambda conn: attempts.annotate(conn, self.job.attempt_id, details)

    def stop(self, reason: str, number: int = signal.SIGTERM, within: float = math.inf) -> None:
        """Ask the task to stop, and kill all of its processes if it has not in time."""
        if not self._stop_reason and not self.ending:
            self._stop_reason = reason
            if self._process:
                self._log.note("WARNING", f"Stopping the task: {reason}")
                self._stopping = asyncio.create_task(self._enforce(self._process, number, within))

    async def _enforce(self, process: Process, number: int, within: float) -> None:
        grace = min(within, settings.current().seconds("core", "killed_task_cleanup_time"))
        self._kill_at = time.monotonic() + grace
        await process.born.wait()
        if process.pid:
            self._relatives = await asyncio.to_thread(family.members, [process.pid])
        process.signal(number)
        await asyncio.sleep(grace)
        await process.kill()

    async def _clear_up(self, process: Process, result: Result) -> None:
        """Nothing of a failed or stopped try may overlap the next one."""
        if self._stopping:
            self._stopping.cancel()
        if not process.pid or (result.state is not TaskState.FAILED and not self._stop_reason):
            return
        grace = settings.current().seconds("core", "killed_task_cleanup_time")
        await asyncio.to_thread(
            family.stop,
            [process.pid],
            [self.job.mark],
            kill_at=self._kill_at or time.monotonic() + grace,
            known=self._relatives,
            sparing=process.pid if result.callback == "next" else None,
        )

    def _mask(self, process: Process, result: Result) -> None:
        masker = process.masker
        result.reason = result.reason and masker.text(result.reason)[:_MOST_REASON]
        label = result.map_label or self._map_label
        result.map_label = label and masker.text(label)
        if result.links:
            result.links = json.loads(masker.json(json.dumps(result.links)))
        if result.resume:
            result.resume.secrets = sorted(masker.secrets)

    async def _conclude(self, result: Result) -> None:
        process = self._process
        if process:
            await self._clear_up(process, result)
            process.drain()
            if self._stop_reason and result.state is TaskState.FAILED:
                result.reason = self._stop_reason
            self._mask(process, result)
            self.details.pid = process.pid
        if result.callback != "next" and process:
            process.pour_into(None)
        level = "ERROR" if result.state is TaskState.FAILED else "INFO"
        words = "Task " + _ENDINGS.get(result.state, result.state)
        self._log.note(level, f"{words}: {result.reason}" if result.reason else words)
        await self._log.sync()
        if _is_plain(result) and await self._office.hand_over(
            Succeeded(self.job, result, self.details, self._caller.wrote)
        ):
            return
        try:
            ended = await self._commit(result)
        except Exception as error:
            reason = f"its result could not be stored: {str(error).partition(chr(10))[0]}"
            self._log.note("ERROR", f"Task failed: {reason}")
            await self._commit(_failure(reason[:_MOST_REASON]))
            ended = None
        if process and result.callback == "next":
            await self._await_callback(process, current=bool(ended and ended.change))

    async def _commit(self, result: Result) -> Ended:
        office, due = self._office, False

        def finish(conn: Conn) -> News:
            nonlocal due
            ended, due = attempts.finish(
                conn, self.job, result, details=self.details, runner_id=office.runner_id
            )
            return News(ended=[ended])

        news = await office.record(self.job.attempt_id, finish)
        if due:
            office.on_callbacks_due()
        return news.ended[0]

    async def _await_callback(self, process: Process, *, current: bool) -> None:
        office, pk = self._office, self.job.attempt_id
        process.send(hosting.Committed(current), process.serial)
        last = await office.desk.converse_within(process, callback_limit(), Caller(self.job))
        if last is None:
            self._log.note("ERROR", f"The callback was stopped after {callback_limit():g} s")
        # A callback that ends its own process, or hangs, would only do so again.
        killed = isinstance(last, hosting.Exited) and (last.code is None or last.code < 0)
        await office.desk.write(
            lambda conn: callbacks.leave_attempt(conn, pk, office.runner_id, called=not killed)
        )
        if killed:
            office.on_callbacks_due()


_ENDINGS = {
    TaskState.SUCCESS: "succeeded",
    TaskState.FAILED: "failed",
    TaskState.SKIPPED: "was skipped",
    TaskState.DEFERRED: "is deferred",
    TaskState.UP_FOR_RESCHEDULE: "will look again",
}
