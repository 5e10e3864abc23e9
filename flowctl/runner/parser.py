"""Reads DAG files in hosts, a few at a time."""

from __future__ import annotations

import asyncio
import re
import time
from typing import NamedTuple

from flowctl.config import discovery, settings
from flowctl.posix import family
from flowctl.rules.versions import configured_version
from flowctl.runner.desk import Desk
from flowctl.runner.hosts import Hosts
from flowctl.runner.watchdog import Watchdog
from flowctl.spec import hosting
from flowctl.spec.footprint import Footprint, stamp
from flowctl.spec.jobs import Parsed, ParseJob

# A file that takes longer is probably waiting for something, so it gives its turn away.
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
        self._processes = asyncio.Semaphore(max(turns, _MOST_AT_ONCE))

    async def start(self, job: ParseJob) -> asyncio.Task[Read]:
        """Waits for a turn, and returns as soon as the file is being read."""
        await self._processes.acquire()
        await self._turns.acquire()
        reading = asyncio.create_task(self._read(job))
        waiting = True

        def give_up_turn(_: object = None) -> None:
            nonlocal waiting
            if waiting:
                waiting = False
                timer.cancel()
                self._turns.release()

        timer = asyncio.get_running_loop().call_later(_TURN, give_up_turn)
        reading.add_done_callback(give_up_turn)
        reading.add_done_callback(lambda _: self._processes.release())
        return reading

    async def _read(self, job: ParseJob) -> Read:
        began, real = time.monotonic(), str(discovery.real_path(job.path))
        before = stamp(real)
        process = self._hosts.blank(job.path, any_library=True)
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
            version = configured_version() or job.stored_version or 2
            place = _last_place(process.output.decode(errors="replace"), real)
            error = f"{job.path}{place}: {watchdog.cause or process.fate()}"
            parsed = Parsed(airflow_version=version, error=error)
            footprint = Footprint(files={real: before}, volatile="an error")
        hide = process.masker.text
        parsed.error = parsed.error and hide(parsed.error)
        parsed.traceback = parsed.traceback and hide(parsed.traceback)
        parsed.warnings = [hide(warning) for warning in parsed.warnings]
        return Read(job.path, parsed, footprint, time.monotonic() - began)


def _last_place(output: str, path: str) -> str:
    """The line in the stack that a dying host wrote, as ":14"."""
    found = re.search(rf'File "{re.escape(path)}", line (\d+)', output)
    return f":{found[1]}" if found else ""
