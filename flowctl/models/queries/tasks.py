"""Task instances."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from flowctl.models.columns import batches
from flowctl.models.queries import dags, runs
from flowctl.models.queries.durations import Seconds
from flowctl.models.queries.filters import Condition, related
from flowctl.models.queries.listing import Listing
from flowctl.models.queries.reader import Reader, Record
from flowctl.models.queries.runs import RunRecord
from flowctl.models.schema.tables import attempt, dag, dag_run, dag_version, task_instance
from flowctl.models.transitions.runs import placement, stored_placement
from flowctl.rules import loops
from flowctl.spec.dag import Placement, TaskSpec
from flowctl.spec.errors import NotFound, suggestion
from flowctl.spec.records import TaskInfo, task_name
from flowctl.spec.states import RunState, TaskState

_ti = task_instance.c
# As an expression, the state cannot lead a database to its index, which spans all history.
UNINDEXED_STATE = sa.func.coalesce(_ti.state, "")
HAS_FAILED = UNINDEXED_STATE.in_([TaskState.FAILED])
_FOUND_THROUGH_RUN = {"run_id", "run_pk", "logical_date", "sort_date", "run_after"}


class TaskRecord(Record, frozen=True):
    id: int
    dag_pk: int
    run_pk: int
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    iteration: int
    map_label: str | None
    item: str | None
    state: TaskState | None
    reason: str | None
    try_number: int
    max_tries: int
    attempt_pk: int
    pool: str
    pool_slots: int
    queue: str
    placement: str | None  # spec.dag.Placement, as JSON
    operator: str
    ready_at: datetime | None
    start_date: datetime | None
    end_date: datetime | None
    wake_at: datetime | None
    is_resuming: bool  # its next attempt is the same try
    is_cut_short: bool | None  # skipped only because its run was stopped
    sla_missed: bool
    note: str | None
    # Of its run.
    logical_date: datetime | None
    run_after: datetime
    sort_date: datetime
    version_pk: int
    run_state: RunState

    @property
    def name(self) -> str:
        return task_name(self.task_id, self.map_index, self.iteration)

    @property
    def placed(self) -> Placement | None:
        """What the user's code chose for its latest try."""
        return stored_placement(self.placement)

    @property
    def info(self) -> TaskInfo:
        """What its log is found by."""
        return TaskInfo(
            pk=self.id,
            dag_id=self.dag_id,
            run_id=self.run_id,
            task_id=self.task_id,
            map_index=self.map_index,
            iteration=self.iteration,
            try_number=self.try_number,
        )


class Alike(Record, frozen=True):
    """The instances of a task that are in one state, in one iteration."""

    task_id: str
    iteration: int
    state: TaskState | None
    map_index: int  # the lowest
    size: int


def _of_dag(wanted: Any, tested: Collection[str]) -> Condition:
    """A run's few tasks are found through the run, and a DAG's many through their own index."""
    table = task_instance if _FOUND_THROUGH_RUN.isdisjoint(tested) else dag_run
    return dags.of_dag(table.c.dag_pk, wanted)


_OF_LAST_TRY = (
    sa.select(attempt.c.version_pk)
    .where(attempt.c.ti_pk == _ti.id, _ti.state.is_not(None))
    .order_by(attempt.c.id.desc())
    .limit(1)
    .correlate(task_instance)
)
_VERSION = sa.func.coalesce(_OF_LAST_TRY.scalar_subquery(), dag_run.c.version_pk)
_OF_RUN = "run_id", "logical_date", "run_after", "sort_date", "version_pk"
TASKS = Listing(
    TaskRecord,
    task_instance.join(dag_run).join(dag, dag.c.id == dag_run.c.dag_pk),
    order=["-id"],
    fields={
        **{
            name: dag_run.c[name] for name in (*_OF_RUN, "data_interval_start", "data_interval_end")
        },
        "dag_id": dag.c.dag_id,
        "run_state": dag_run.c.state,
        "run_dag_pk": dag_run.c.dag_pk,
        "ran_version_pk": _VERSION,
        "is_resuming": _ti.resume.is_not(None),
        "duration": Seconds(_ti.start_date, _ti.end_date),
    },
    filters={
        "dag_id": _of_dag,
        "run_id": related(_ti.run_pk, sa.select(dag_run.c.id), dag_run.c.run_id),
        "version_number": related(_VERSION, sa.select(dag_version.c.id), dag_version.c.number),
    },
)
_BY_STATE = (
    sa.select(_ti.task_id, _ti.state, sa.func.count(), sa.func.min(_ti.id))
    .where(_ti.run_pk == sa.bindparam("run"))
    .group_by(_ti.task_id, _ti.state)
)


def of_run(reader: Reader, run_pk: int) -> list[TaskRecord]:
    """As they were stored, which has upstream tasks first."""
    return TASKS.rows(reader, {"run_pk": run_pk}, ["id"])


def state_counts(
    reader: Reader, run_pk: int, edition: Hashable = None
) -> list[tuple[str, str | None, int]]:
    """A task's id, a state, and how many of its instances are in it. `edition` is the run's."""
    rows = reader.shared_rows(_BY_STATE, edition, run=run_pk)
    return [(task_id, state, count) for task_id, state, count, _ in rows]


def first_by_state(
    reader: Reader, run: RunRecord, states: Sequence[TaskState | None]
) -> TaskRecord | None:
    """A run's first instance in the first of the states that any is in."""
    rows = reader.shared_rows(_BY_STATE, run.edition, run=run.id)
    found = [(states.index(state), pk) for _, state, _, pk in rows if state in states]
    return TASKS.first(reader, {"id": min(found)[1]}) if found else None


def instances(
    reader: Reader, run: RunRecord, task_id: str, iteration: int | None = None
) -> list[TaskRecord]:
    """Every map index of a task, in order. With no `iteration`, those of each."""
    where = {"run_pk": run.id, "task_id": task_id, "iteration": iteration}
    if found := TASKS.rows(reader, where, ["iteration", "map_index"]):
        return found
    raise _no_task(reader, run, task_id, iteration)


def grouped(
    reader: Reader, run: RunRecord, task_id: str, iteration: int | None = None
) -> list[Alike]:
    """In the order of their first instances. With no `iteration`, those of each."""
    keys, lowest = _ti["task_id", "iteration", "state"], sa.func.min(_ti.map_index)
    query = sa.select(*keys, lowest, sa.func.count()).group_by(*keys)
    query = query.where(_ti.run_pk == run.id, _ti.task_id == task_id)
    if iteration is not None:
        query = query.where(_ti.iteration == iteration)
    if found := reader.records(Alike, query.order_by(_ti.iteration, lowest)):
        return found
    raise _no_task(reader, run, task_id, iteration)


def get(
    reader: Reader, run: RunRecord, task_id: str, map_index: int = -1, iteration: int | None = None
) -> TaskRecord:
    """With no `iteration`, a task in a loop is taken in the latest that has the map index."""
    where = {"run_pk": run.id, "task_id": task_id, "iteration": iteration}
    at_index = where | {"map_index": map_index}
    if found := TASKS.first(reader, at_index, ["-iteration"]):
        if iteration is None and loops.is_withdrawn(found):
            standing = {"state": [None, *(each for each in TaskState if each != found.state)]}
            return TASKS.first(reader, at_index | standing, ["-iteration"]) or found
        return found
    last = TASKS.first(reader, where, ["-map_index"])
    if last is None:
        raise _no_task(reader, run, task_id, iteration)
    if last.map_index < 0:
        raise NotFound(f"The task {task_id!r} has no map index {map_index} in this run.")
    raise NotFound(f"The task {task_id!r} is mapped: give a map index from 0 to {last.map_index}.")


def named(
    reader: Reader,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: int,
    iteration: int | None = None,
) -> TaskRecord:
    return get(reader, runs.get(reader, dag_id, run_id), task_id, map_index, iteration)


def _no_task(reader: Reader, run: RunRecord, task_id: str, iteration: int | None) -> NotFound:
    known = reader.column(sa.select(_ti.task_id).where(_ti.run_pk == run.id).distinct())
    if task_id in known:
        return NotFound(f"The task {task_id!r} has no iteration {iteration} in this run.")
    hint = suggestion(task_id, known)
    return NotFound(f"The run {run.run_id!r} of {run.dag_id!r} has no task {task_id!r}.{hint}")


def failed(reader: Reader, run_pks: Iterable[int]) -> list[TaskRecord]:
    query = TASKS.select.where(HAS_FAILED).order_by(_ti.id)
    queries = (query.where(_ti.run_pk.in_(batch)) for batch in batches(run_pks))
    return [task for each in queries for task in reader.records(TaskRecord, each)]


def queue_of(task: TaskSpec) -> str:
    """The queue that a task's next instances get."""
    return str(placement(task)["queue"])
