"""Notices a trigger that blocks the event loop, and so every other trigger."""

from __future__ import annotations

import asyncio
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

from flowctl.authoring.exceptions import TaskDeferralError
from flowctl.spec.hosting import LONGEST_BLOCK

WARN_SECONDS = 2.0
STOP_SECONDS = LONGEST_BLOCK

_ADVICE = "Await slow work, or pass it to asyncio.to_thread"


class Watchdog:
    """Reports the task at fault. Later, if the loop has the main thread, raises an error in it."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        report: Callable[[asyncio.Task[Any] | None, str], None],
    ) -> None:
        self._loop, self._report = loop, report
        self._thread = threading.get_ident()
        self._can_interrupt = threading.current_thread() is threading.main_thread()
        self._answered, self._closed = threading.Event(), threading.Event()
        self._culprit: asyncio.Task[Any] | None = None

    def __enter__(self) -> Self:
        if self._can_interrupt:
            self._previous = signal.signal(signal.SIGUSR1, self._interrupt)
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._answered.set()
        self._watcher.join()
        if self._can_interrupt:
            signal.signal(signal.SIGUSR1, self._previous)

    def _watch(self) -> None:
        while not self._closed.wait(WARN_SECONDS):
            self._answered.clear()
            self._loop.call_soon_threadsafe(self._answered.set)
            self._wait_for_answer()

    def _wait_for_answer(self) -> None:
        """A loop that is only busy has a different task running each time that it is looked at."""
        suspect, blocked = asyncio.current_task(self._loop), 0.0
        while not self._answered.wait(WARN_SECONDS) and not self._closed.is_set():
            running = asyncio.current_task(self._loop)
            suspect, blocked = running, blocked + WARN_SECONDS if running is suspect else 0.0
            if blocked == WARN_SECONDS:
                stack = "".join(traceback.format_stack(sys._current_frames()[self._thread], 3))
                self._report(running, f"This trigger blocks all others. {_ADVICE}.\n{stack}")
            if blocked >= STOP_SECONDS and self._can_interrupt:
                self._culprit = running
                signal.pthread_kill(self._thread, signal.SIGUSR1)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if self._culprit and self._culprit is asyncio.current_task(self._loop):
            raise TaskDeferralError(f"it blocked other triggers for {STOP_SECONDS:g} s. {_ADVICE}")
