"""Gets the changes to a runner's attempts committed, and known to the scheduler."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from flowctl.spec.progress import News, Succeeded
from flowctl.spec.store import Change, Recorded, Store

C = TypeVar("C", bound=Change)

# Only a scheduler that hangs gives no answer. A short wait would store a slow one's results twice.
_PATIENCE = 5.0
_MOST_HANDED_OVER = 32  # keeps a step well within that wait, even with a distant database


class Reporter:
    """News goes straight to a scheduler that is connected, and otherwise through the inbox."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._tell: Callable[[News | Succeeded], None] | None = None
        self._handed_over: dict[int, asyncio.Future[bool]] = {}

    @property
    def is_connected(self) -> bool:
        return self._tell is not None

    def connect(self, tell: Callable[[News | Succeeded], None]) -> None:
        self._tell = tell

    def disconnect(self) -> None:
        self._tell = None
        self.settle(list(self._handed_over), stored=False)

    async def record(self, operation: Callable[[C], Awaitable[Recorded]], change: C) -> Recorded:
        """Commit `change` with one of the store's operations."""
        change.via_inbox = self._tell is None
        recorded = await operation(change)
        if change.via_inbox:
            return recorded
        if self._tell:
            self._tell(recorded.news)
        else:  # the scheduler left while this was being stored
            await self._store.touch(Change(job=change.job, via_inbox=True))
        return recorded

    async def hand_over(self, success: Succeeded) -> bool:
        """Let the scheduler commit a result with the next task's start. False unless it has."""
        if not self._tell or len(self._handed_over) >= _MOST_HANDED_OVER:
            return False
        loop, pk = asyncio.get_running_loop(), success.job.attempt_id
        stored: asyncio.Future[bool] = loop.create_future()
        self._handed_over[pk] = stored
        self._tell(success)
        timer = loop.call_later(_PATIENCE, self.settle, [pk], False)
        try:
            return await stored
        finally:
            timer.cancel()

    def settle(self, attempt_pks: Iterable[int], stored: bool) -> None:
        """Take the scheduler's answer to `hand_over`."""
        for pk in attempt_pks:
            if (waiting := self._handed_over.pop(pk, None)) and not waiting.done():
                waiting.set_result(stored)
