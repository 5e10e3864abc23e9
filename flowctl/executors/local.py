"""The executors that run tasks on the scheduler's machine."""

from __future__ import annotations

from collections.abc import Sequence

from flowctl.executors.base import Executor
from flowctl.spec.progress import Launch


class LocalExecutor(Executor):
    """A process for each attempt, up to [core] parallelism at once."""

    local = True

    def submit(self, launches: Sequence[Launch]) -> None:
        for launch in launches:
            self.runner.send(launch)


class SequentialExecutor(LocalExecutor):
    """One attempt at a time."""

    slots = 1
