"""The base of executors that send each attempt's id to some other process, which claims it."""

from __future__ import annotations

import logging
import threading
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from queue import SimpleQueue

from flowctl.executors.base import Executor, RunnerHandle, Unclaimed
from flowctl.spec.progress import Launch

log = logging.getLogger(__name__)


class SentAttempts:
    """What was sent to one queue. The queue's length then tells which ids are still in it."""

    def __init__(self) -> None:
        self._count = 0
        self._places: dict[int, int] = {}
        self._missed: dict[int, float] = {}  # when each was first seen to have left the queue
        self._unsent: set[int] = set()

    def sent(self, attempt_id: int) -> None:
        self._count += 1
        self._places[attempt_id] = self._count
        self._missed.pop(attempt_id, None)
        self._unsent.discard(attempt_id)

    def not_sent(self, attempt_ids: Iterable[int]) -> None:
        self._unsent.update(attempt_ids)

    def lost(self, waiting: Sequence[int], backlog: int, now: float, patience: float) -> list[int]:
        """Those of `waiting` that left the queue `patience` ago, and have not been claimed."""
        # One that a former leader sent may be anywhere in the queue, so it counts as the last.
        self._places = {pk: self._places.get(pk, self._count) for pk in waiting}
        self._unsent.intersection_update(waiting)
        taken = self._count - backlog
        self._missed = {
            pk: self._missed.get(pk, now) for pk, place in self._places.items() if place <= taken
        }
        overdue = {pk for pk, since in self._missed.items() if now - since >= patience}
        return sorted(overdue | self._unsent)


class RemoteExecutor(Executor):
    """`send` and `backlog` are called on a thread of their own, so they may block and may raise."""

    # Seconds that a claim may take, before the attempt is sent again.
    patience = 60.0

    def __init__(self, runner: RunnerHandle) -> None:
        super().__init__(runner)
        self._ledgers: dict[str, SentAttempts] = defaultdict(SentAttempts)
        self._failing: set[str] = set()
        self._chores: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._reminding = self._closed = False
        threading.Thread(target=self._serve, name="sender", daemon=True).start()

    @abstractmethod
    def send(self, attempt_id: int, queue: str) -> None:
        """Have a worker take the attempt, or have `flowctl run-attempt ID` run somewhere."""

    def backlog(self, queue: str) -> int:
        """How many ids wait in a first-in, first-out queue. None of those is sent again."""
        return 0

    def disconnect(self) -> None:
        """Called after `send` or `backlog` has raised, and at the end."""

    def submit(self, launches: Sequence[Launch]) -> None:
        pairs = ((launch.job.attempt_id, launch.job.ti.queue) for launch in launches)
        for queue, ids in _by_queue(pairs).items():
            self._chores.put(partial(self._send_all, queue, ids))

    def remind(self, waiting: Sequence[Unclaimed]) -> None:
        if not self._reminding:
            self._reminding = True
            pairs = ((each.attempt_id, each.queue) for each in waiting)
            self._chores.put(partial(self._send_lost, _by_queue(pairs)))

    def close(self) -> None:
        self._closed = True  # the next leader sends what is left
        self._chores.put(None)

    def _serve(self) -> None:
        while (chore := self._chores.get()) and not self._closed:
            chore()
        self.disconnect()

    def _send_all(self, queue: str, ids: list[int]) -> None:
        ledger = self._ledgers[queue]
        ledger.not_sent(ids)
        if queue in self._failing:  # the next reminder tries again, so that waits do not pile up
            return
        try:
            for attempt_id in ids:
                self.send(attempt_id, queue)
                ledger.sent(attempt_id)
        except Exception as error:
            self._failed(queue, error)

    def _send_lost(self, waiting: dict[str, list[int]]) -> None:
        for queue in self._ledgers.keys() - waiting.keys():
            del self._ledgers[queue]
            self._failing.discard(queue)
        for queue, ids in waiting.items():
            ledger = self._ledgers[queue]
            try:
                lost = ledger.lost(ids, self.backlog(queue), time.monotonic(), self.patience)
                for attempt_id in lost:
                    self.send(attempt_id, queue)
                    ledger.sent(attempt_id)
            except Exception as error:
                self._failed(queue, error)
                continue
            self._failing.discard(queue)
            if lost:
                log.info("Unclaimed tasks were sent to queue `%s` again: %d.", queue, len(lost))
        self._reminding = False

    def _failed(self, queue: str, error: Exception) -> None:
        if queue not in self._failing:
            cause = f"{type(error).__name__}: {error}"
            log.error("Tasks cannot be sent to queue `%s`, so they wait. %s", queue, cause)
        self._failing.add(queue)
        try:
            self.disconnect()
        except Exception:
            log.exception("The executor could not disconnect")


def _by_queue(pairs: Iterable[tuple[int, str]]) -> dict[str, list[int]]:
    grouped: dict[str, list[int]] = defaultdict(list)
    for attempt_id, queue in pairs:
        grouped[queue].append(attempt_id)
    return grouped
