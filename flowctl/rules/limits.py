"""Admits ready work within its limits. Work that one limit blocks never hides other work."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Limit(NamedTuple):
    key: Hashable
    capacity: float
    need: int
    reason: str  # why work waits on it


class _Entry(NamedTuple, Generic[T]):
    order: tuple[int, ...]
    serial: int
    item: T
    limits: Sequence[Limit]


class Slots(Generic[T]):
    """Waiting work is parked at the first limit that is full, and looked at when that one frees."""

    def __init__(self, overall: Limit) -> None:
        self._overall = overall
        self._used: Counter[Hashable] = Counter()
        self._held: dict[int, Sequence[tuple[Hashable, int]]] = {}
        self._fresh: list[_Entry[T]] = []
        self._parked: dict[Hashable, dict[Limit, list[_Entry[T]]]] = defaultdict(dict)
        self._open: set[Limit] = set()
        self._serials = itertools.count()

    def offer(self, item: T, order: tuple[int, ...], limits: Sequence[Limit]) -> None:
        """The lowest `order` goes first."""
        entry = _Entry(order, next(self._serials), item, (*limits, self._overall))
        heapq.heappush(self._fresh, entry)

    def hold(self, holder: int, uses: Sequence[tuple[Hashable, int]]) -> None:
        self.release(holder)
        self._held[holder] = uses
        for key, count in uses:
            self._used[key] += count

    def release(self, holder: int) -> None:
        for key, count in self._held.pop(holder, ()):
            self._used[key] -= count
            if not self._used[key]:
                del self._used[key]
            self._open.update(self._parked.get(key, ()))

    def _fits(self, limit: Limit) -> bool:
        return self._used[limit.key] + limit.need <= limit.capacity

    def admit(self, wanted: Callable[[T], bool]) -> Iterator[tuple[T, Limit | None]]:
        """Yields work that may start, which the caller must `hold`, and work newly blocked."""
        while queue := self._next_queue():
            entry = heapq.heappop(queue)
            if wanted(entry.item):
                blocker = next((limit for limit in entry.limits if not self._fits(limit)), None)
                if blocker:
                    heapq.heappush(self._parked[blocker.key].setdefault(blocker, []), entry)
                yield entry.item, blocker

    def _next_queue(self) -> list[_Entry[T]]:
        best = self._fresh
        if not self._fits(self._overall):  # nothing can start, so only new work needs a reason
            return best
        for limit in list(self._open):
            queue = self._parked[limit.key][limit]
            if not queue:
                self._drop(limit)
            elif not self._fits(limit):
                self._open.discard(limit)
            elif not best or queue[0] < best[0]:
                best = queue
        return best

    def _drop(self, limit: Limit) -> None:
        self._open.discard(limit)
        del self._parked[limit.key][limit]
        if not self._parked[limit.key]:
            del self._parked[limit.key]

    def prune(self, wanted: Callable[[T], bool]) -> None:
        """Forget work that is no longer wanted, from limits that may never free."""
        for limit, queue in [each for queues in self._parked.values() for each in queues.items()]:
            queue[:] = sorted(entry for entry in queue if wanted(entry.item))
            if not queue:
                self._drop(limit)


def overall(parallelism: int) -> Limit:
    reason = f"[core] parallelism is reached ({parallelism} of {parallelism} tasks running)"
    return Limit("all", parallelism or math.inf, 1, reason)


def of_pool(name: str, slots: int | None, need: int) -> Limit:
    """`slots` is None for a pool that does not exist, and -1 for one with no limit."""
    if slots is None:
        reason = f"pool `{name}` does not exist; make it with `flowctl pools set`"
    elif 0 <= slots < need:
        reason = f"it needs {need} of pool `{name}`'s slots, and the pool has only {slots}"
    elif need > 1:
        reason = f"pool `{name}` has fewer than {need} of its {slots} slots free"
    else:
        reason = f"pool `{name}` is full ({slots} of {slots})"
    return Limit(("pool", name), math.inf if slots == -1 else slots or 0, need, reason)


def counted(key: Hashable, setting: str, most: int) -> Limit:
    return Limit(key, most, 1, f"{setting} is reached ({most} of {most} tasks running)")


def uses(dag: int, run: int, task_id: str, pool: str, slots: int) -> list[tuple[Hashable, int]]:
    """All that a running task counts against, whichever limits its DAG has today."""
    keys = "all", ("dag", dag), ("run", run), ("dag", dag, task_id), ("run", run, task_id)
    return [(("pool", pool), slots), *((key, 1) for key in keys)]
