"""Time, as a heap of deadlines."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple


class Timer(NamedTuple):
    moment: datetime
    serial: int
    dag_pk: int
    valid: Callable[[], bool]
    action: Callable[[], None]


class Timers:
    def __init__(self) -> None:
        self._heap: list[Timer] = []
        self._serials = itertools.count()

    def at(
        self, moment: datetime, dag_pk: int, valid: Callable[[], bool], action: Callable[[], None]
    ) -> None:
        heapq.heappush(self._heap, Timer(moment, next(self._serials), dag_pk, valid, action))

    def next(self) -> datetime | None:
        while self._heap and not self._heap[0].valid():
            heapq.heappop(self._heap)
        return self._heap[0].moment if self._heap else None

    def is_due(self, now: datetime) -> bool:
        moment = self.next()
        return moment is not None and moment <= now

    def due(self, now: datetime) -> Iterator[Timer]:
        while self.is_due(now):
            yield heapq.heappop(self._heap)

    def prune(self) -> None:
        self._heap = sorted(timer for timer in self._heap if timer.valid())
