"""Sleeping until a time of day. However many sleep, one timer of their event loop serves them."""

from __future__ import annotations

import asyncio
import heapq
import itertools
from weakref import WeakKeyDictionary

from flowctl.authoring.datetimes import timezone

# A sleep does not count the time that a machine is suspended, so look at the clock this often.
_LONGEST_SLEEP = 60


class _Alarms:
    def __init__(self) -> None:
        self._heap: list[tuple[float, int, asyncio.Future[None]]] = []
        self._serials = itertools.count()
        self._timer: asyncio.TimerHandle | None = None
        self._cancelled = 0

    async def wait(self, moment: float) -> None:
        alarm = asyncio.get_running_loop().create_future()
        heapq.heappush(self._heap, (moment, next(self._serials), alarm))
        if self._heap[0][2] is alarm:
            self._ring()
        try:
            await alarm
        except asyncio.CancelledError:
            self._cancelled += 1
            if self._cancelled > len(self._heap) / 2:
                self._heap, self._cancelled = sorted(e for e in self._heap if not e[2].done()), 0
                self._ring()
            raise

    def _ring(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, now = None, _now()
        while self._heap and self._heap[0][0] <= now:
            if not (alarm := heapq.heappop(self._heap)[2]).done():
                alarm.set_result(None)
        if self._heap:
            seconds = min(self._heap[0][0] - now, _LONGEST_SLEEP)
            self._timer = asyncio.get_running_loop().call_later(seconds, self._ring)


_of_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, _Alarms] = WeakKeyDictionary()


def _now() -> float:
    return timezone.utcnow().timestamp()


async def sleep_until(moment: float) -> None:
    """`moment` is a timestamp."""
    loop = asyncio.get_running_loop()
    await (_of_loop.get(loop) or _of_loop.setdefault(loop, _Alarms())).wait(moment)
