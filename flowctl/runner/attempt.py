"""Supervises one attempt, from its log's first line to its recorded result."""

from __future__ import annotations

import asyncio
import copy
import logging
import math
import os
import signal
from contextlib import suppress
from datetime import UTC, datetime
from typing import cast

from msgspec.structs import replace

from flowctl.posix import top_level, wire
from flowctl.rules import file_waits
from flowctl.runner import dispatch, inline_callback, results, secrets
from flowctl.runner.code.cache import CodeUnavailable
from flowctl.runner.context import RunnerContext
from flowctl.runner.dispatch import Caller
from flowctl.runner.hosts import conversation, launching, turns
from flowctl.runner.hosts.load_limits import LoadLimits
from flowctl.runner.hosts.process import Process
from flowctl.runner.inline_callback import callback_limit
from flowctl.runner.pauses import Pauses
from flowctl.runner.retrying import until_done
from flowctl.runner.spooling import Spooled, Turn
from flowctl.runner.stopping import Stopper, cleanup_time
from flowctl.spec import hosting
from flowctl.spec.errors import DatabaseFault, FlowctlError
from flowctl.spec.jobs import RestartClock, Result, Retrying, Started
from flowctl.spec.progress import Details, Launch, Succeeded
from flowctl.spec.requests import ReleaseSlot
from flowctl.spec.states import TaskState
from flowctl.spec.store import AttemptIds, Report, Sealed

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.25  # while it waits for a process
_HOSTNAME = os.uname().nodename


class Attempt:
    """One try of a task, or one stretch of it between waits, in a process of its own."""

    def __init__(self, context: RunnerContext, launch: Launch) -> None:
        self.job = launch.job
        self.ending = False  # its result is known
        self.details, self._shown = Details(), Details()
        self._context, self._store, self._resume = context, context.store, launch.resume
        self._refusal, self._may_retry = launch.refusal, launch.may_retry
        self._loop = asyncio.get_running_loop()
        self._log = context.log_for(self.job.ti)
        self._turn, pause = Turn(), Pauses(context, self.job).pause
        self._caller = Caller(self.job, fenced=True, pause=pause, turn=self._turn)
        self._pausing: asyncio.Task[None] | None = None
        self._process: Process | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._loading = True  # the task's own code has yet to be reached
        self._shown_wait: str | None = None
        self._map_label: str | None = None
        self._stop_reason: str | None = None
        self._is_undone = False
        self._stopper = Stopper()

    async def run(self) -> None:
        job, postponer = self.job, self._context.postponer
        known = postponer.recent_error(job)
        if known and await postponer.postpone(job, known, file_waits.limit()):
            return
        try:
            try:
                outcome = await self._execute()
            except (OSError, FlowctlError) as error:
                outcome = results.failure(f"it could not be launched: {error}")
            except Exception as error:
                log.exception("Supervising %s failed", job.ti.task_id)
                outcome = results.failure(f"flowctl could not supervise it: {error!r}")
            self.ending = True
            if self._timer:
                self._timer.cancel()
            if self._is_undone and not self._process:
                await until_done(lambda: self._store.give_back(AttemptIds([job.attempt_id])))
                return
            result = outcome if isinstance(outcome, Result) else await self._postpone(outcome)
            if result:
                await self._conclude(result)
        finally:
            self._turn.end()
            if self._process:
                self._process.pour_into(None)
            await self._log.close()

    async def _postpone(self, refusal: hosting.NotLoaded) -> Result | None:
        """Leave the task to wait for its file. Returns its failure if it may wait no longer."""
        postponer, process = self._context.postponer, self._process
        error = process.masker.text(refusal.error) if process else refusal.error
        error = error[: results.MOST_REASON // 2]
        most = file_waits.limit(is_lacking=not refusal.may_retry)
        if not top_level.names_a_limit(error):
            if refusal.may_retry:  # or else it is only this task that the file lacks
                postponer.remember(self.job, error)
            if process:
                process.drain()
            if most:  # first, since an attempt that has been given back cannot write
                self._log.note("WARNING", f"Not started, and {file_waits.reason(error, most)}")
            await self._log.sync()
            if await postponer.postpone(self.job, error, most):
                return None
            error = file_waits.verdict(error, most)
        result = results.failure(error)
        result.may_retry = refusal.may_retry
        return result

    async def _obtain_process(self) -> Process:
        """One that has been launched, unless that fails or the attempt is stopped first."""
        hosts, path, queue = self._context.hosts, self.job.file.path, launching.queue()
        try:
            if queue.cause or hosts.has_one_job:  # then nothing is worth keeping warm
                process = hosts.blank(path)
            else:
                process = await hosts.for_attempt(self.job, self._store)
        except DatabaseFault:  # whether a template still holds is not known
            process = hosts.blank(path)
        while not (process.born.is_set() or self._stop_reason):
            if process.loaded and process.shortage:  # templates may hold all that there is
                process.dismiss()
                process = hosts.blank(path)
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_EVERY):
                    await process.born.wait()
        return process

    async def _execute(self) -> Result | hosting.NotLoaded:
        job = self.job
        if self._refusal:
            await self._log.open()
            return replace(results.failure(self._refusal), may_retry=self._may_retry)
        job.process_tag = hosting.process_tag(self._context.runner_id, job.attempt_id)
        try:
            self._context.hosts.start_for(job.file.path)  # while its code is fetched
            if self._resume:
                job.resume = await self._store.open_resume(Sealed(self._resume, job.attempt_id))
            job.file = await self._context.code.provide(job.file)
            process = await self._obtain_process()
        except Exception as error:
            with suppress(OSError):
                await self._log.open()  # for the cause
            if isinstance(error, CodeUnavailable):
                return hosting.NotLoaded(str(error))
            raise
        try:
            await self._log.open()  # only now, so that an attempt in line holds no descriptor
            if self._stop_reason:
                process.dismiss()
                return results.failure(self._stop_reason)
            self._context.starts.add(job.attempt_id)
        except OSError:
            process.dismiss()
            raise
        self._process = process
        process.masker.add(secrets.of_run(job.run))
        if job.resume:
            process.masker.add(job.resume.secrets)
        process.send(job)
        what = "Resuming" if job.resume else "Starting"
        tries = f"try {job.ti.try_number} of {max(job.ti.try_number, job.ti.max_tries + 1)}"
        self._log.note("INFO", f"{what} {tries} of task {job.ti.name} on {_HOSTNAME}")
        process.pour_into(self._log.write)
        self.details = Details(started_at=datetime.now(UTC), hostname=_HOSTNAME)
        return await self._supervise(process)

    async def _supervise(self, process: Process) -> Result | hosting.NotLoaded:
        limits = None if process.loaded else LoadLimits(process)
        if process.loaded:
            self._start_clock()
        try:
            while True:
                message = await conversation.converse(self._store, process, self._caller)
                if isinstance(message, Result | hosting.NotLoaded):
                    return message
                if isinstance(message, hosting.Exiting):
                    return await self._await_exit(process, message.result)
                if isinstance(message, Started):
                    self._map_label = message.map_label
                    if message.rendered:
                        self.details.rendered = process.masker.json(message.rendered)
                elif isinstance(message, hosting.HooksImported):
                    self._context.hosts.learn_hooks(self.job.file, message.modules)
                elif isinstance(message, RestartClock):
                    self._start_clock(message.extra)
                elif isinstance(message, Retrying):
                    limit = callback_limit()
                    reason = f"it failed, and then its on_retry_callback took over {limit:g} s"
                    self._stop_after(limit, reason, signal.SIGTERM)
                elif isinstance(message, ReleaseSlot):
                    self._begin_pause(process, message)
                elif isinstance(message, hosting.Running) and limits:
                    limits.cancel()
                    self._start_clock()
                elif isinstance(message, hosting.Exited):
                    result = results.failure(
                        self._stop_reason or (limits and limits.cause) or process.fate()
                    )
                    result.cpu_seconds, result.peak_memory = (
                        message.cpu_seconds,
                        message.peak_memory,
                    )
                    return result
        finally:
            self._cancel_pause()
            if limits:
                limits.cancel()

    def _begin_pause(self, process: Process, request: ReleaseSlot) -> None:
        """It is answered in the background, so that supervising goes on."""
        self._cancel_pause()
        self._shown_wait = None  # the pause gives a reason of its own
        self._pausing = asyncio.create_task(
            conversation.answer(self._store, process, request, process.serial, self._caller)
        )

    def _cancel_pause(self) -> None:
        if self._pausing:
            self._pausing.cancel()

    async def _await_exit(self, process: Process, result: Result) -> Result:
        if self._timer:
            self._timer.cancel()
        limit, spooled = cleanup_time(), None
        if self._turn.is_held:  # others must not wait for its exit
            spooled, result.xcoms = Spooled.of(wire.encode(result)), []
        last = await conversation.converse_within(self._store, process, limit, self._caller)
        if isinstance(last, Result):
            return last
        if spooled:
            await self._turn.take()
            result = cast(Result, spooled.load())
        await dispatch.protect_secrets(self._store, result, process.masker, self.job)
        process.drain()
        cause = process.fate() if last else f"they took over {limit:g} s (killed_task_cleanup_time)"
        self._log.note("WARNING", f"Its threads and exit handlers were cut short: {cause}")
        if result.callback == "next":
            result.callback = "due"
        result.tells_listeners = False
        return result

    def _start_clock(self, extra: float = 0) -> None:
        job, seconds, self._loading = self.job, self.job.task.execution_timeout, False
        if seconds is None:
            return
        reason = f"it ran for longer than its execution_timeout of {seconds:g} s"
        if job.resume and job.resume.kind in ("defer", "poke") and job.ti.start_date:
            seconds -= (datetime.now(UTC) - job.ti.start_date).total_seconds()
        # The host needs a moment to be ready for the signal.
        self._stop_after(max(seconds, 0.05) + extra, reason, signal.SIGALRM)

    def _stop_after(self, seconds: float, reason: str, number: int) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(seconds, self.stop, reason, number)

    def progress(self) -> Report | None:
        """What has changed since it was last asked, of all that is worth showing."""
        if (wait := self._wait()) != self._shown_wait:
            self._shown_wait = wait
            return Report(self.job, waiting_for=wait)
        if self.details == self._shown or not self._process:
            return None
        self.details.pid = self._process.pid
        self._shown = copy.copy(self.details)
        return Report(self.job, self._shown)

    def _wait(self) -> str | None:
        """What is short, if that is why the task's code has not begun."""
        if not self._process and (cause := launching.queue().cause):
            return f"waiting for a process, since {cause}"
        if self._loading and turns.shared().waiting:
            return "waiting for its DAG file to load, which takes turns for the CPU with others"
        return None

    def stop(
        self,
        reason: str,
        number: int = signal.SIGTERM,
        within: float = math.inf,
        *,
        is_undone: bool = False,
    ) -> None:
        """Ask the task to stop, and kill all of its processes if it has not in time.

        If it `is_undone`, one that has yet to begin costs no try.
        """
        if not self._stop_reason and not self.ending:
            self._stop_reason, self._is_undone = reason, is_undone
            if self._process:
                self._log.note("WARNING", f"Stopping the task: {reason}")
                self._stopper.begin(self._process, number, within)

    async def _conclude(self, result: Result) -> None:
        process = self._process
        if process:
            # The search goes through all of the machine's processes.
            may_have_strays = result.state is TaskState.FAILED and not result.is_alone
            if process.pid and (may_have_strays or self._stop_reason):
                await self._stopper.clear_up(
                    process.pid, self.job.process_tag, spare_leader=result.goes_on
                )
            process.drain()
            if self._stop_reason and result.state is TaskState.FAILED:
                result.reason = self._stop_reason
            result.map_label = result.map_label or self._map_label
            results.mask(result, process.masker)
            self.details.pid = process.pid
        if not result.goes_on and process:
            process.pour_into(None)
        level = "ERROR" if result.state is TaskState.FAILED else "INFO"
        words = "Task " + _ENDINGS.get(result.state, result.state)
        self._log.note(level, f"{words}: {result.reason}" if result.reason else words)
        if results.is_plain(result, self.details) and await results.store_plain(
            self._context, Succeeded(self.job, result, self.details, self._caller.wrote), self._log
        ):
            return
        await self._log.sync()
        current = await results.store(self._context, self.job, result, self.details, self._log.note)
        result.xcoms = []
        self._turn.end()
        if process and result.goes_on:
            await inline_callback.see_through(
                self._context, self.job, process, self._log, current=current
            )


_ENDINGS = {
    TaskState.SUCCESS: "succeeded",
    TaskState.FAILED: "failed",
    TaskState.SKIPPED: "was skipped",
    TaskState.DEFERRED: "is deferred",
    TaskState.AWAITING_INPUT: "awaits input",
    TaskState.UP_FOR_RESCHEDULE: "will look again",
}
