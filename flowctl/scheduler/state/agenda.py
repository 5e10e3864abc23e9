"""The scheduler's work queues, and the order in which they are served."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from typing import NamedTuple

from flowctl.rules.run_graph import Node
from flowctl.scheduler.state.records import Dag, Run

_BATCH = 1000  # rows of runs and task instances; a larger run is a batch by itself


class Halt(NamedTuple):
    run: Run


class Judge(NamedTuple):
    run: Run
    node: Node
    map_index: int | None  # None is all of the task's instances


class Close(NamedTuple):
    run: Run


class Review(NamedTuple):
    dag: Dag


Decision = Halt | Judge | Close | Review


class Agenda:
    """What is left to do. Any part may add to it, and each step serves it in this order.

    It reads first, so that nothing is decided on what is known to be out of date:

    1. `reload`: runs that were changed from outside. They are set aside, and join the next queue.
    2. `load`: runs to read into memory, a batch at a time. Those that only wait come last.
    3. `check`: attempts that may have ended. The runs that they belong to are now in memory.

    Then, after the timers that are due, `next_decision` gives:

    4. `halt`: runs with `fail_fast` and a failure, before any more of their tasks can start.
    5. `judge`: tasks whose upstream has changed.
    6. `close`: runs with no task left. Judging comes first, as an expansion can add tasks.
    7. `review`: DAGs that may make or start a run, now that the ended ones have left room.
       A new leader's first look at each DAG joins this queue one at a time, to hold nothing up.

    Last, the tasks that all this has made ready are admitted.
    """

    def __init__(self) -> None:
        self._to_reload: set[int] = set()
        self._to_load: dict[int, tuple[Dag, int]] = {}  # with the number of rows that each takes
        self._to_load_last: dict[int, tuple[Dag, int]] = {}
        self._to_check: set[int] = set()
        self._to_halt: dict[Run, None] = {}
        self._to_judge: deque[Judge] = deque()
        self._to_close: dict[Run, None] = {}
        self._to_review: dict[Dag, None] = {}
        self._to_review_last: dict[Dag, None] = {}

    def has_work(self) -> bool:
        to_read = self._to_reload, self._to_load, self._to_load_last, self._to_check
        to_review = self._to_review, self._to_review_last
        return any((*to_read, self._to_halt, self._to_judge, self._to_close, *to_review))

    @property
    def is_loading(self) -> bool:
        return bool(self._to_load or self._to_load_last)

    @property
    def is_judging(self) -> bool:
        return bool(self._to_judge)

    # Adding

    def reload(self, run_pks: Iterable[int]) -> None:
        self._to_reload.update(run_pks)

    def load(self, dag: Dag, run_pk: int, rows: int, *, is_resting: bool = False) -> None:
        self._to_load_last.pop(run_pk, None)
        is_last = is_resting and run_pk not in self._to_load
        (self._to_load_last if is_last else self._to_load)[run_pk] = dag, rows
        dag.unloaded.add(run_pk)

    def check(self, attempt_pks: Iterable[int]) -> None:
        self._to_check.update(attempt_pks)

    def halt(self, run: Run) -> None:
        self._to_halt[run] = None

    def judge(self, run: Run, node: Node, index: int | None = None) -> None:
        self._to_judge.append(Judge(run, node, index))

    def close(self, run: Run) -> None:
        self._to_close[run] = None

    def review(self, dag: Dag) -> None:
        self._to_review[dag] = None

    def put_off_reviews(self, dags: Iterable[Dag]) -> None:
        """They are made in this order."""
        for dag in reversed([*dags]):
            self._to_review.pop(dag, None)
            self._to_review_last[dag] = None

    # Withdrawing

    def forget_run(self, pk: int) -> None:
        if found := self._to_load.pop(pk, None) or self._to_load_last.pop(pk, None):
            dag, _ = found
            dag.unloaded.discard(pk)
            self.review(dag)

    def forget_dag(self, dag: Dag) -> None:
        self._to_review.pop(dag, None)
        self._to_review_last.pop(dag, None)

    # Serving

    def reloads(self) -> AbstractContextManager[set[int]]:
        return _served(self._to_reload)

    def next_batch(self, *, resting_too: bool) -> list[int]:
        """Runs to load. Each stays here until `forget_run`."""
        batch: list[int] = []
        room = _BATCH
        queue = self._to_load or (self._to_load_last if resting_too else {})
        for pk, (_, rows) in queue.items():
            room -= rows
            if batch and room < 0:
                break
            batch.append(pk)
        return batch

    def checks(self) -> AbstractContextManager[set[int]]:
        return _served(self._to_check)

    def next_reviews(self, most: int) -> list[Dag]:
        """They stay here."""
        return list(islice(self._to_review, most))

    def next_decision(self) -> Decision | None:
        """Passes over runs that were dropped, and DAGs that have runs left to load."""
        while decision := self._next_of_a_run():
            if not decision.run.dropped:
                return decision
        while self._to_review or self._to_review_last:
            if self._to_review_last:
                self.review(self._to_review_last.popitem()[0])
            del self._to_review[dag := next(iter(self._to_review))]
            if not dag.unloaded:  # or else it comes back with its last run
                return Review(dag)
        return None

    def _next_of_a_run(self) -> Halt | Judge | Close | None:
        if self._to_halt:
            return Halt(self._to_halt.popitem()[0])
        if self._to_judge:
            return self._to_judge.popleft()
        if self._to_close:
            return Close(self._to_close.popitem()[0])
        return None


@contextmanager
def _served(queue: set[int]) -> Iterator[set[int]]:
    """All that is in a queue. It leaves the queue only if the block succeeds."""
    taken = set(queue)
    yield taken
    queue -= taken
