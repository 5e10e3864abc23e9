"""`Stats`. flowctl has no StatsD client, so a task's own metrics go to its log, at DEBUG."""

from __future__ import annotations

import logging
import time
from typing import Any, Self

log = logging.getLogger(__name__)


class Timer:
    def __init__(self, stat: str | None) -> None:
        self.stat = stat
        self.duration: float | None = None  # milliseconds

    def start(self) -> Self:
        self._started = time.perf_counter()
        return self

    def stop(self, send: bool = True) -> None:
        self.duration = 1000 * (time.perf_counter() - self._started)
        if send and self.stat:
            Stats.timing(self.stat, self.duration)

    __enter__ = start

    def __exit__(self, *_: object) -> None:
        self.stop()


class Stats:
    @staticmethod
    def incr(stat: str, count: int = 1, *_: Any, **__: Any) -> None:
        log.debug("Metric %s: %+d", stat, count)

    @staticmethod
    def decr(stat: str, count: int = 1, *_: Any, **__: Any) -> None:
        Stats.incr(stat, -count)

    @staticmethod
    def gauge(stat: str, value: float, *_: Any, **__: Any) -> None:
        log.debug("Metric %s = %s", stat, value)

    @staticmethod
    def timing(stat: str, dt: object, *_: Any, **__: Any) -> None:
        log.debug("Metric %s took %s", stat, dt)

    @staticmethod
    def timer(stat: str | None = None, *_: Any, **__: Any) -> Timer:
        return Timer(stat)
