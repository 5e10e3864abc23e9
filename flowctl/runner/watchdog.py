"""Holds a DAG file's top level to its limits of time and memory."""

from __future__ import annotations

import asyncio
import time
from contextlib import suppress

import psutil

from flowctl.config import settings
from flowctl.posix import top_level
from flowctl.runner.process import Process

_LOOK_EVERY = 0.1
_TIME_TO_OBEY = 2.0


class Watchdog:
    """Signals first, so that the error can name the line; then kills."""

    def __init__(self, process: Process) -> None:
        self.cause: str | None = None
        self._process = process
        self._began = time.monotonic()
        self._killing: asyncio.Task[None] | None = None
        self._timer = asyncio.get_running_loop().call_later(_LOOK_EVERY, self._look)

    def cancel(self) -> None:
        self._timer.cancel()

    def _look(self) -> None:
        config, loop = settings.current(), asyncio.get_running_loop()
        seconds = config.seconds("core", "dagbag_import_timeout")
        memory = config.integer("core", "dagbag_import_memory_mb") * 2**20
        if not self._process.pid:  # a slow host is not the file's fault
            self._began = time.monotonic()
        if seconds and time.monotonic() - self._began > seconds:
            number = top_level.TOO_SLOW
        elif memory and self._memory() > memory:
            number = top_level.TOO_BIG
        else:
            self._timer = loop.call_later(_LOOK_EVERY, self._look)
            return
        self.cause = top_level.over_limit(number)
        self._process.signal(number)
        # Memory may still be growing by a gigabyte a second.
        patience = _TIME_TO_OBEY if number == top_level.TOO_SLOW else _TIME_TO_OBEY / 2
        self._timer = loop.call_later(patience, self._kill)

    def _memory(self) -> int:
        with suppress(psutil.Error):
            return psutil.Process(self._process.pid).memory_info().rss if self._process.pid else 0
        return 0

    def _kill(self) -> None:
        self._killing = asyncio.ensure_future(self._process.kill())
