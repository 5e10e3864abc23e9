"""Finds and stops every process that an attempt started, wherever it has moved."""

from __future__ import annotations

import os
import signal
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

import psutil

from flowctl.spec.hosting import ATTEMPT_VARIABLE


def members(leaders: Collection[int], marks: Collection[str] = ()) -> set[psutil.Process]:
    """Those in the leaders' sessions or with one of the marks, and all of their descendants."""
    pending, children = [], defaultdict(list)
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.status() == psutil.STATUS_ZOMBIE:
                continue
            children[process.ppid()].append(process)
            if (
                process.pid in leaders
                or os.getsid(process.pid) in leaders
                or (marks and process.environ().get(ATTEMPT_VARIABLE) in marks)
            ):
                pending.append(process)
    found = set()
    while pending:
        found.add(process := pending.pop())
        pending += children.pop(process.pid, ())
    return found


def _send(processes: Collection[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def _wait(processes: Collection[psutil.Process], deadline: float) -> None:
    for process in processes:
        with suppress(psutil.Error):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    return
                time.sleep(0.005)


def stop(
    leaders: Collection[int],
    marks: Collection[str] = (),
    *,
    kill_at: float = 0,
    known: Collection[psutil.Process] = (),
    sparing: int | None = None,
) -> None:
    """SIGTERM, then SIGKILL at a monotonic time. `known` were seen before their parents died."""

    def remaining() -> set[psutil.Process]:
        roots = {*leaders, *(process.pid for process in known if process.is_running())}
        return {process for process in members(roots, marks) if process.pid != sparing}

    found = remaining()
    if found and kill_at > time.monotonic():
        known = {*known, *found}
        _send(found, signal.SIGTERM)
        _wait(found, kill_at)
        found = remaining()
    frozen: set[psutil.Process] = set()
    while fresh := found - frozen:  # freeze first, so that none forks away
        _send(fresh, signal.SIGSTOP)
        frozen |= fresh
        found = remaining()
    _send(frozen, signal.SIGKILL)
    _wait(frozen, time.monotonic() + 5)
