"""Reads a queued run together with those that are likely to start in the same step."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from flowctl.models.database import Row
from flowctl.models.transitions import runs, scheduling
from flowctl.rules.run_graph import Instance
from flowctl.scheduler.state.agenda import Agenda
from flowctl.scheduler.state.journal import Journal
from flowctl.scheduler.state.records import Dag

_MOST_RUNS, _MOST_TASKS = 16, 500  # what the step has no time for was read in vain


class Queued(NamedTuple):
    row: Row | None
    instances: list[Instance] | None  # read after the row, if at all


class ReadAhead:
    """What it has read lasts for the step. A run's fence refuses any that was changed since."""

    def __init__(self, journal: Journal, agenda: Agenda) -> None:
        self._journal, self._agenda = journal, agenda
        self._found: dict[int, Queued] = {}
        self._step = 0

    def keep(self, pk: int, row: Row | None) -> None:
        """A row that the step has just read."""
        self._drop_old()
        self._found[pk] = Queued(row, None)

    def _drop_old(self) -> None:
        if self._step != self._journal.steps:
            self._found, self._step = {}, self._journal.steps

    def take(self, dag: Dag, pk: int) -> Queued:
        self._drop_old()
        if pk not in self._found:
            conn, pks = self._journal.read(), {pk, *self._likely(dag)}
            if len(pks) == 1:
                return Queued(runs.by_pk(conn, pk), None)
            rows = scheduling.some_runs(conn, pks)
            tasks = scheduling.instance_rows(conn, pks)
            for each in pks:
                self._found[each] = Queued(rows.get(each), [*map(scheduling.instance, tasks[each])])
        return self._found.pop(pk)

    def _likely(self, first: Dag) -> Iterator[int]:
        runs_left, tasks_left = _MOST_RUNS, _MOST_TASKS
        for dag in first, *self._agenda.next_reviews(_MOST_RUNS):
            for queue in dag.queues.values():
                if not (dag.newest and queue.waiting) or (dag.row.is_paused and not queue.backfill):
                    continue
                size = len(dag.newest.tasks) or 1
                room = (queue.backfill or dag.newest).max_active_runs - len(queue.running)
                count = min(room, runs_left, tasks_left // size)
                # A heap's few lowest are nearly always among its first.
                for entry in heapq.nsmallest(count, queue.heap[: 16 * _MOST_RUNS]):
                    if entry.pk in queue.waiting and entry.pk not in self._found:
                        runs_left, tasks_left = runs_left - 1, tasks_left - size
                        yield entry.pk
