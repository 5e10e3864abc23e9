"""Stops an attempt's processes: politely first, and then all of them for certain."""

from __future__ import annotations

import asyncio
import time
from functools import partial

import psutil

from flowctl.config import settings
from flowctl.posix import process_tree
from flowctl.runner.hosts import launching
from flowctl.runner.hosts.process import Process


def cleanup_time() -> float:
    return settings.current().seconds("core", "killed_task_cleanup_time")


class Stopper:
    def __init__(self) -> None:
        self._enforcing: asyncio.Task[None] | None = None
        self._kill_at = 0.0
        self._relatives: set[psutil.Process] = set()

    def begin(self, process: Process, number: int, within: float) -> None:
        """Send the signal, and kill the process and its descendants if it is not obeyed."""
        self._enforcing = asyncio.create_task(self._enforce(process, number, within))

    async def _enforce(self, process: Process, number: int, within: float) -> None:
        grace = min(within, cleanup_time())
        self._kill_at = time.monotonic() + grace
        if pid := process.pid:
            self._relatives = await launching.in_thread(lambda: process_tree.members([pid]))
        process.signal(number)
        await asyncio.sleep(grace)
        await process.kill()

    async def clear_up(self, pid: int, mark: str, *, spare_leader: bool) -> None:
        """Nothing of a failed or stopped try may overlap the next one."""
        if self._enforcing:
            self._enforcing.cancel()
        stop = partial(
            process_tree.stop,
            [pid],
            [mark],
            kill_at=self._kill_at or time.monotonic() + cleanup_time(),
            known=self._relatives,
            sparing=pid if spare_leader else None,
        )
        await launching.in_thread(stop)
