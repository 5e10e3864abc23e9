"""Reads of a run only the instances that it takes to say what a task waits for."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.queries import attempts
from flowctl.models.queries.filters import Condition
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.tasks import UNINDEXED_STATE
from flowctl.models.schema.tables import attempt, task_instance
from flowctl.rules.run_graph import Instance, Node
from flowctl.rules.upstream_reasons import Pending
from flowctl.spec.states import FINISHED_STATES, TaskState

_ti = task_instance.c
_PLACE = sa.select(*_ti["id", "task_id", "map_index", "state", "iteration", "item"])
_WITH_A_PROCESS = sa.select(attempt.c.ti_pk).where(attempt.c.is_live == sa.true())
_IS_PENDING = UNINDEXED_STATE.not_in(FINISHED_STATES) | _ti.id.in_(_WITH_A_PROCESS)


class StoredParts:
    """The `RunParts` of `rules.upstream_reasons`."""

    def __init__(self, reader: Reader, run_pk: int) -> None:
        self._reader, self._of_run = reader, _ti.run_pk == run_pk
        self._live = attempts.live_tasks(reader, run_pk)

    def firsts(self) -> list[Instance]:
        return self._read(self._of_run & (_ti.map_index <= 0))

    def between(self, node: Node, first: int, last: int | None) -> list[Instance]:
        wanted = self._of(node) & (_ti.map_index >= first)
        return self._read(wanted if last is None else wanted & (_ti.map_index <= last))

    def pending(self, node: Node, most: int) -> Pending:
        wanted = self._of(node) & _IS_PENDING
        found = self._read(wanted, most)
        if len(found) < most:
            return Pending(found, len(found))
        count = sa.select(sa.func.count()).select_from(task_instance).where(wanted)
        return Pending(found, self._reader.column(count)[0])

    def _of(self, node: Node) -> Condition:
        return self._of_run & (_ti.task_id == node.task.task_id) & (_ti.iteration == node.iteration)

    def _read(self, wanted: Condition, most: int | None = None) -> list[Instance]:
        rows = self._reader.rows(_PLACE.where(wanted).order_by(_ti.map_index).limit(most))
        return [
            Instance(
                *(pk, task_id, index, state and TaskState(state)),
                iteration=iteration,
                item=item,
                live_attempt=int(pk in self._live),
            )
            for pk, task_id, index, state, iteration, item in rows
        ]
