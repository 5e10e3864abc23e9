"""Reads DAG files in hosts, a few at a time."""

from __future__ import annotations

import asyncio
import re
import time
from typing import NamedTuple

import psutil

from flowctl.config import discovery, settings
from flowctl.posix import family
from flowctl.runner.desk import Desk
from flowctl.runner.hosts import Hosts
from flowctl.runner.process import Process
from flowctl.runner.watchdog import Watchdog
from flowctl.spec import hosting
from flowctl.spec.footprint import Footprint, stamp
from flowctl.spec.jobs import Parsed, ParseJob

_TURN = 1.0
_MOST_AT_ONCE = 32


class Read(NamedTuple):
    path: str
    parsed: Parsed
    footprint: Footprint
    seconds: float


class Parser:
    def __init__(self, desk: Desk, hosts: Hosts) -> None:
        self._desk, self._hosts = desk, hosts
        turns = max(1, settings.current().integer("dag_processor", "parsing_processes"))
        self._turns = asyncio.Semaphore(turns)
        self._computing = asyncio.Semaphore(turns)
        self._holders: set[asyncio.Task[None]] = set()
        self._processes = asyncio.Semaphore(max(turns, _MOST_AT_ONCE))

    async def start(self, job: ParseJob) -> asyncio.Task[Read]:
        """Waits for a turn, and returns as soon as the file is being read."""
        await self._processes.acquire()
        await self._turns.acquire()
        process = self._hosts.blank(job.path, any_library=True)
        reading = asyncio.create_task(self._read(job, process))
        reading.add_done_callback(lambda _: self._processes.release())
        self._holders.add(holder := asyncio.create_task(self._hold_turn(reading, process)))
        holder.add_done_callback(self._holders.discard)
        return reading

    async def _hold_turn(self, reading: asyncio.Task[Read], process: Process) -> None:
        """A slow file gives its turn away, but only a few may go on computing without one.

        Many files that import a large library at once would all pass their time limit.
        """
        is_busy = False
        try:
            while not (await asyncio.wait([reading], timeout=_TURN))[0]:
                is_busy = _is_computing(process)
                if not (is_busy and self._computing.locked()):
                    break
        finally:
            self._turns.release()
        if is_busy and not reading.done():
            async with self._computing:
                await asyncio.wait([reading])

    async def _read(self, job: ParseJob, process: Process) -> Read:
        began, real = time.monotonic(), str(discovery.real_path(job.path))
        before = stamp(real)
        process.send(job)
        watchdog = Watchdog(process)
        try:
            reply = await self._desk.converse(process)
        finally:
            watchdog.cancel()
        if isinstance(reply, hosting.Reading):
            parsed, footprint = reply.parsed, reply.footprint
            self._hosts.learn(job.path, footprint, any_library=True)
            if watchdog.cause and process.pid:  # it may have been waiting for a subprocess
                await asyncio.to_thread(family.stop, [process.pid])
        else:
            process.drain()
            place = _last_place(process.output.decode(errors="replace"), real)
            error = f"{job.path}{place}: {watchdog.cause or process.fate()}"
            parsed = Parsed(error=error)
            footprint = Footprint(files={real: before}, volatile="an error")
        hide = process.masker.text
        parsed.error = parsed.error and hide(parsed.error)
        parsed.traceback = parsed.traceback and hide(parsed.traceback)
        parsed.warnings = [hide(warning) for warning in parsed.warnings]
        return Read(job.path, parsed, footprint, time.monotonic() - began)


def _is_computing(process: Process) -> bool:
    try:
        return bool(process.pid and psutil.Process(process.pid).status() == psutil.STATUS_RUNNING)
    except psutil.NoSuchProcess:
        return False


def _last_place(output: str, path: str) -> str:
    """The line in the stack that a dying host wrote, as ":14"."""
    found = re.search(rf'File "{re.escape(path)}", line (\d+)', output)
    return f":{found[1]}" if found else ""
