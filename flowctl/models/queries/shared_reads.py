"""Lets requests that wait for their turn share a costly read, with none of them seeing old data.

A read serves only the requests that had arrived before it began. So each still sees all that was
committed before it arrived.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable, Sequence

from flowctl.models.database import Row

_KEPT = 16  # reads. Only those of the few requests that are waiting can be of use.


class SharedReads:
    def __init__(self) -> None:
        self._latest: dict[Hashable, tuple[float, Sequence[Row]]] = {}
        self._lock = threading.Lock()

    def since(
        self, arrived: float, key: Hashable, read: Callable[[], Sequence[Row]]
    ) -> Sequence[Row]:
        """`arrived` is by `time.monotonic`."""
        if (known := self._latest.get(key)) and known[0] > arrived:
            return known[1]
        began, rows = time.monotonic(), read()
        with self._lock:
            self._latest.pop(key, None)
            self._latest[key] = began, rows
            if len(self._latest) > _KEPT:
                del self._latest[next(iter(self._latest))]
        return rows
