"""What a step has to tell the runner, the executor and the log, once it has been committed."""

from __future__ import annotations

import logging
from collections.abc import Iterable

from flowctl.executors.base import Executor
from flowctl.spec.jobs import Message
from flowctl.spec.progress import ForgetTrigger, Launch, NotStored, Stored

log = logging.getLogger(__name__)


class Outgoing:
    """Holds a step's messages until `send`, or drops them with `discard` if the step failed."""

    def __init__(self) -> None:
        self._orders: list[Message] = []
        self._launches: list[Launch] = []
        self._results: list[int] = []
        self._reports: list[str] = []
        self._stray_triggers: set[int] = set()  # the runner may be watching these in vain

    def order(self, message: Message) -> None:
        self._orders.append(message)

    def launch(self, launch: Launch) -> None:
        self._launches.append(launch)

    def answer_for(self, attempt_pk: int) -> None:
        """The runner has handed this attempt's result over, and waits to hear if it is stored."""
        self._results.append(attempt_pk)

    def report(self, text: str) -> None:
        self._reports.append(text)

    def doubt_triggers(self, attempt_pks: Iterable[int]) -> None:
        self._stray_triggers.update(attempt_pks)

    def forget_stray_triggers(self, watched: Iterable[int]) -> None:
        """Call it once every run is loaded, so that `watched` is complete."""
        if self._stray_triggers:
            self._orders += map(ForgetTrigger, self._stray_triggers.difference(watched))
            self._stray_triggers.clear()

    def send(self, executor: Executor) -> None:
        orders, launches, results, reports = self._take()
        for order in orders:
            executor.runner.send(order)
        if launches:
            executor.submit(launches)
        if results:
            executor.runner.send(Stored(results))
        for report in reports:
            log.info("%s", report)

    def discard(self, executor: Executor) -> None:
        orders, _, results, _ = self._take()
        self.doubt_triggers(each.attempt_id for each in orders if isinstance(each, ForgetTrigger))
        if results:
            executor.runner.send(NotStored(results))

    def _take(self) -> tuple[list[Message], list[Launch], list[int], list[str]]:
        taken = self._orders, self._launches, self._results, self._reports
        self._orders, self._launches, self._results, self._reports = [], [], [], []
        return taken
