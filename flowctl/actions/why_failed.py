"""The failed tasks of runs, and which of them kept another from running."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable
from datetime import datetime

from flowctl.actions.relatives import Node, Relatives, node_of
from flowctl.models.queries import dags, tasks
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.tasks import TaskRecord


class Failures:
    """Remembers what it read. The runs that it is told to expect are read together."""

    def __init__(self, reader: Reader, expected: Iterable[int]) -> None:
        self._reader, self._unread = reader, set(expected)
        self._by_run: dict[int, list[TaskRecord]] = {}
        self._by_node = functools.cache(self._sort_by_node)
        self._relatives = functools.cache(lambda pk: Relatives(dags.spec_at(reader, pk)))
        self._causes: dict[Hashable, TaskRecord | None] = {}

    def expect(self, run_pks: Iterable[int]) -> None:
        self._unread.update(pk for pk in run_pks if pk not in self._by_run)

    def of_run(self, run_pk: int) -> list[TaskRecord]:
        if run_pk not in self._by_run:
            wanted, self._unread = {run_pk, *self._unread}, set()
            self._by_run |= {pk: [] for pk in wanted}
            for task in tasks.failed(self._reader, wanted):
                self._by_run[task.run_pk].append(task)
        return self._by_run[run_pk]

    def above(self, task: TaskRecord) -> TaskRecord | None:
        """A failure rules out its downstream at once, so it is the last one before that."""
        graph = self._relatives(task.version_pk)
        lane = task.map_index if task.task_id in graph.mapped_group else None
        alike = task.run_pk, task.task_id, task.iteration, lane, task.end_date
        if alike not in self._causes:
            self._causes[alike] = self._find(graph, task) if task.task_id in graph.tasks else None
        return self._causes[alike]

    def _find(self, graph: Relatives, task: TaskRecord) -> TaskRecord | None:
        def may_be(other: TaskRecord) -> bool:
            in_loop = graph.same_loop(task.task_id, other.task_id)
            return ended(other) <= ended(task) and (
                not in_loop or other.iteration == task.iteration
            )

        if task.task_id in graph.nest:
            graph = graph.among([*filter(may_be, self.of_run(task.run_pk)), task])
        by_node = self._by_node(task.run_pk)
        found = (each for node in graph.upstream([node_of(task)]) for each in by_node.get(node, ()))
        return max(filter(may_be, found), key=lambda each: (ended(each), -each.id), default=None)

    def _sort_by_node(self, run_pk: int) -> dict[Node, list[TaskRecord]]:
        found: dict[Node, list[TaskRecord]] = defaultdict(list)
        for task in self.of_run(run_pk):
            for node in (task.task_id, None), (task.task_id, task.map_index):
                found[node].append(task)
        return found


def ended(task: TaskRecord) -> datetime:
    assert task.end_date  # the schema holds it for a task that has failed
    return task.end_date
