"""Turns the runner's signals into exceptions in a task: SIGALRM is the timeout, SIGTERM a stop."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps each call in slow enum lookups
import os
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

from flowctl.authoring.exceptions import AirflowTaskTerminated, AirflowTaskTimeout

_SIGNALS = (int(signal.SIGALRM), int(signal.SIGTERM))


class Interrupts:
    """Handles the signals in a block. One raises only while `armed`, so a result is sent whole."""

    def __init__(self, timeout: float | None, on_kill: Callable[[], None]) -> None:
        self.armed = False
        self.stopped = False
        self._timeout, self._on_kill = timeout, on_kill
        self._pid = os.getpid()
        self._previous: dict[int, Any] = {}
        self._had_timer = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._previous = {each: _signal.signal(each, self._handle) for each in _SIGNALS}
            self._had_timer = any(_signal.getitimer(signal.ITIMER_REAL))
        return self

    def __exit__(self, *_: object) -> None:
        if self._previous and self._timer_is_the_tasks():
            _signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in self._previous.items():
            _signal.signal(number, handler)

    def _timer_is_the_tasks(self) -> bool:
        """Whether a running timer would outlive its handler, and so end the process."""
        return not self._had_timer or _signal.getsignal(signal.SIGALRM) != self._handle

    @property
    def in_child(self) -> bool:
        """Whether this is a process that the task has forked."""
        return os.getpid() != self._pid

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.in_child:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        elif self.armed and number == signal.SIGALRM:
            limit = f" of {self._timeout:g} s" if self._timeout else ""
            raise AirflowTaskTimeout(f"the task ran past its execution_timeout{limit}")
        elif self.armed and not self.stopped:
            self.stopped = True
            self._on_kill()  # before unwinding, while what it has to stop is still in reach
            raise AirflowTaskTerminated("the task was stopped by SIGTERM")
