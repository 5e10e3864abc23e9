"""The forks that a host has made ahead of need."""

from __future__ import annotations

import math
from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")

_QUICK = 0.05  # seconds between two takings
_MOST_AT_ONCE = 3
_TAKINGS_FOR_ONE_MORE = 3


class Spares(Generic[T]):
    """One is enough, but while they go quickly several are made at a time, which costs less."""

    def __init__(self) -> None:
        self.ready: deque[T] = deque()
        self._taken_at = -math.inf
        self._streak = 0

    def take(self, moment: float) -> T | None:
        self._streak = self._streak + 1 if moment - self._taken_at < _QUICK else 0
        self._taken_at = moment
        return self.ready.popleft() if self.ready else None

    @property
    def lacking(self) -> int:
        """How many to make now."""
        batch = min(_MOST_AT_ONCE, 1 + self._streak // _TAKINGS_FOR_ONE_MORE)
        return batch if len(self.ready) < batch else 0

    def take_surplus(self, moment: float) -> list[T]:
        """All but one, once the rush is over."""
        is_over = moment - self._taken_at >= _QUICK
        return [self.ready.pop() for _ in range(len(self.ready) - 1)] if is_over else []
