"""Makes runs and their task instances, and finds them."""

from __future__ import annotations

import json
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from flowctl.config import settings
from flowctl.models.columns import batches, now
from flowctl.models.database import Conn, Row
from flowctl.models.postgres.marks import often
from flowctl.models.row_writes import Insert
from flowctl.models.schema.asset_tables import asset_delivery
from flowctl.models.schema.tables import dag, dag_run, dag_version, task_instance
from flowctl.models.secrets import kept_secrets, known
from flowctl.models.transitions import dags, deadlines, inbox
from flowctl.models.transitions.code import pins
from flowctl.rules import loops, new_runs
from flowctl.spec.code import Pin
from flowctl.spec.dag import DagSpec, Placement, TaskSpec
from flowctl.spec.errors import Conflict, NotFound, suggestion
from flowctl.spec.records import RunInfo, TaskInfo, Tick
from flowctl.spec.requests import FindRuns, FindTasks
from flowctl.spec.states import FINISHED_STATES, LIVE_STATES, RunState, RunType, TaskState

_ITS_VERSION = dag_version.c.id == dag_run.c.version_pk
# A run's columns, with the author's name for its DAG, and what a Pin needs of its version.
RUNS = sa.select(
    dag_run,
    dag.c.dag_id,
    sa.select(dag_version.c.path).where(_ITS_VERSION).label("path"),
    sa.select(dag_version.c.snapshot_pk).where(_ITS_VERSION).label("read_in"),
).join(dag, dag.c.id == dag_run.c.dag_pk)
# A task instance's columns, with the names and the date that place it.
TASKS = (
    sa.select(task_instance, dag.c.dag_id, *dag_run.c["run_id", "logical_date"])
    .join(dag_run, dag_run.c.id == task_instance.c.run_pk)
    .join(dag, dag.c.id == dag_run.c.dag_pk)
)
# Of two runs that share a date, the scheduled one is the later: a trigger refuses a used date.
NEWEST_FIRST = dag_run.c.sort_date.desc(), dag_run.c.id.desc()
_INSERT_TASKS = Insert(task_instance)
_other = dag_run.alias()
# Where a manual run shares its date, a lookup by date means the other one.
_OWNS_ITS_DATE = (dag_run.c.run_type != RunType.MANUAL) | ~sa.exists().where(
    _other.c.dag_pk == dag_run.c.dag_pk,
    _other.c.logical_date == dag_run.c.logical_date,
    _other.c.run_type != RunType.MANUAL,
)
_OF_DAG = RUNS.where(dag_run.c.dag_pk == sa.bindparam("dag"))
_BY_ID = _OF_DAG.where(dag_run.c.run_id == sa.bindparam("run_id"))
_BY_DATE = _OF_DAG.where(dag_run.c.logical_date == sa.bindparam("date"), _OWNS_ITS_DATE)
_CLASHING = sa.union_all(_BY_ID, _BY_DATE)
_REVISION = often(sa.select(dag_run.c.revision).where(dag_run.c.id == sa.bindparam("pk")))
_BY_PK = often(RUNS.where(dag_run.c.id == sa.bindparam("pk")))


class RunExists(Conflict):
    def __init__(self, run: Row, same_id: bool) -> None:
        what = f"with the id {run.run_id!r}" if same_id else f"for {run.logical_date.isoformat()}"
        super().__init__(f"DAG {run.dag_id!r} already has a run {what}.")
        self.run = run


def run_info(row: Row) -> RunInfo:
    """From a row of RUNS."""
    return RunInfo(
        pk=row.id,
        dag_id=row.dag_id,
        run_id=row.run_id,
        run_type=RunType(row.run_type),
        state=RunState(row.state),
        run_after=row.run_after,
        logical_date=row.logical_date,
        data_interval_start=row.data_interval_start,
        data_interval_end=row.data_interval_end,
        queued_at=row.queued_at,
        start_date=row.start_date,
        end_date=row.end_date,
        conf=row.conf,
        secret_spans=row.secret_spans,
        triggering_user_name=row.triggering_user_name,
        clear_number=row.clear_number,
        by_operator=row.triggered_by == "operator",
        partition_key=row.partition_key,
        partition_date=row.partition_date,
    )


def task_info(row: Row) -> TaskInfo:
    """From a row of TASKS."""
    return TaskInfo(
        pk=row.id,
        dag_id=row.dag_id,
        run_id=row.run_id,
        task_id=row.task_id,
        map_index=row.map_index,
        state=row.state and TaskState(row.state),
        try_number=row.try_number,
        max_tries=row.max_tries,
        logical_date=row.logical_date,
        start_date=row.start_date,
        end_date=row.end_date,
        pool=row.pool,
        queue=row.queue,
        operator=row.operator,
        iteration=row.iteration,
        trajectory=row.trajectory,
    )


def by_pk(conn: Conn, pk: int) -> Row | None:
    return conn.execute(_BY_PK, {"pk": pk}).first()


def revision(conn: Conn, pk: int) -> int | None:
    return conn.scalars(_REVISION, {"pk": pk}).first()


def task_by_pk(conn: Conn, pk: int) -> Row | None:
    return conn.execute(TASKS.where(task_instance.c.id == pk)).first()


def get(conn: Conn, dag_pk: int, run_id: str) -> Row:
    mine = dag_run.c.dag_pk == dag_pk
    if row := conn.execute(RUNS.where(mine, dag_run.c.run_id == run_id)).first():
        return row
    recent = sa.select(dag_run.c.run_id).where(mine).order_by(dag_run.c.sort_date.desc()).limit(200)
    raise NotFound(f"There is no run {run_id!r}.{suggestion(run_id, conn.scalars(recent))}")


def clashing(conn: Conn, dag_pk: int, run: RunInfo) -> Row | None:
    """The run that has this one's id or logical date."""
    keys = {"dag": dag_pk, "run_id": run.run_id, "date": run.logical_date}
    found = conn.execute(_CLASHING, keys).all()
    return min(found, key=lambda row: row.run_id != run.run_id, default=None)


def to_make(conn: Conn, dag_pk: int, run: RunInfo, tick: Tick) -> RunInfo | None:
    """The run for a tick, unless it exists or another stands for it."""
    run = with_free_id(conn, dag_pk, run, tick)
    if tick.partition_key is not None:  # one that was started by hand does not stand for it
        made = _standing_for_partitions(conn, dag_pk, [tick], dag_run.c.run_type != RunType.MANUAL)
        return None if made else run
    other = clashing(conn, dag_pk, run)
    if other is None:
        return run
    if other.logical_date != run.logical_date:
        # Airflow 2 names a run for its logical date and 3 for its start, so after a switch
        # its id may be that of the run before.
        return to_make(conn, dag_pk, msgspec.structs.replace(run, run_id=f"{run.run_id}_2"), tick)
    is_made = other.run_id == run.run_id or new_runs.stands_for(run_info(other), tick)
    return None if is_made else run


def with_free_id(conn: Conn, dag_pk: int, run: RunInfo, tick: Tick) -> RunInfo:
    """A timetable that gives one id twice loses no run: the second's gets a random end."""
    same = (dag_run.c.dag_pk == dag_pk) & (dag_run.c.run_id == tick.run_id)
    if run.run_id != tick.run_id or not conn.scalar(sa.select(dag_run.c.id).where(same)):
        return run
    return msgspec.structs.replace(run, run_id=f"{run.run_id}_{secrets.token_hex(4)}")


def _standing_for_partitions(
    conn: Conn, dag_pk: int, ticks: list[Tick], *where: sa.ColumnElement[bool]
) -> dict[Tick, Row]:
    """Of a partition's runs, the latest.

    A cron's partition is its date, which outlasts a new key format. Other keys may share a date.
    """
    if not ticks:
        return {}
    schedule = dags.schedule(
        conn.execute(sa.select(dag.c.schedule).where(dag.c.id == dag_pk)).one()
    )
    name = "partition_date" if schedule.timetable.keys_from == "cron" else "partition_key"
    mine, found = RUNS.where(dag_run.c.dag_pk == dag_pk, *where), {}
    for batch in batches(ticks):
        named = defaultdict(list)
        for tick in batch:
            named[getattr(tick, name)].append(tick)
        rows = conn.execute(mine.where(dag_run.c[name].in_(named)))
        for row in sorted(rows, key=lambda row: row.id):
            for tick in named[getattr(row, name)]:
                if tick.partition_date is None or row.partition_date in (None, tick.partition_date):
                    found[tick] = row
    return found


def unset_partition(conn: Conn, pk: int) -> None:
    unset = dag_run.update().values(partition_key=None, partition_date=None, updated_at=now())
    conn.execute(unset.where(dag_run.c.id == pk))


def standing_for(conn: Conn, dag_pk: int, ticks: Iterable[Tick]) -> dict[Tick, Row]:
    """The run that does each tick's work, for those that have one."""
    ticks = list(ticks)
    keyed = [tick for tick in ticks if tick.partition_key is not None]
    by_date = {tick.start: tick for tick in ticks if tick.partition_key is None}
    mine = RUNS.where(dag_run.c.dag_pk == dag_pk)
    return _standing_for_partitions(conn, dag_pk, keyed) | {
        tick: row
        for dates in batches(by_date)
        for row in conn.execute(mine.where(dag_run.c.logical_date.in_(dates)))
        if new_runs.stands_for(run_info(row), tick := by_date[row.logical_date])
    }


def create(
    conn: Conn, dag_pk: int, version_pk: int, spec: DagSpec, run: RunInfo, **more: Any
) -> int:
    """Add a queued run. `more` sets other columns. Tell the scheduler with a "run" inbox row."""
    moment = now()
    values = {
        "dag_pk": dag_pk,
        "version_pk": version_pk,
        "run_id": run.run_id,
        "run_type": run.run_type,
        "state": RunState.QUEUED,
        "logical_date": run.logical_date,
        "data_interval_start": run.data_interval_start,
        "data_interval_end": run.data_interval_end,
        "partition_key": run.partition_key,
        "partition_date": run.partition_date,
        "run_after": run.run_after,
        "sort_date": run.logical_date or run.run_after,
        "conf": run.conf,
        "secret_spans": run.secret_spans,
        "triggering_user_name": run.triggering_user_name,
        "queued_at": moment,
        "updated_at": moment,
    } | more
    pk: int = conn.execute(dag_run.insert(), values).inserted_primary_key[0]  # type: ignore[index]
    tasks = new_runs.tasks_of(spec, run, _selection(more.get("only_tasks")))
    add_tasks(conn, dag_pk, pk, ((task, -1) for task in tasks))
    if spec.deadlines:
        deadlines.add(conn, pk, spec.deadlines)
    return pk


def trigger(conn: Conn, dag_row: Row, request: new_runs.ManualRun, pin: Pin | None = None) -> Row:
    """Start a run by hand, on the code of `pin` if there is one. Raises Invalid, or RunExists."""
    if dag_row.is_stale:
        raise Conflict(
            f"DAG {dag_row.dag_id!r} cannot run: {dag_row.path} is gone, has an import error or "
            "no longer defines it. See `flowctl dags list-import-errors`."
        )
    version_pk = pin.version_pk if pin else dag_row.version_pk
    spec = dags.spec(conn, version_pk)
    new_runs.check_allowed(spec, request.run_type)
    run = new_runs.manual(spec, request, now())
    if other := clashing(conn, dag_row.id, run):
        raise RunExists(other, other.run_id == run.run_id)
    kept_secrets.keep_standing_in(conn, run.conf)
    run.secret_spans = known.spans_in(conn, run.conf, request.secrets)
    more = {"note": request.note, "triggered_by": request.triggered_by}
    pk = create(conn, dag_row.id, version_pk, spec, run, snapshot=pin and pin.snapshot, **more)
    inbox.post(conn, "run", [pk])
    return conn.execute(RUNS.where(dag_run.c.id == pk)).one()


def tasks_for(spec: DagSpec, run: Row) -> list[TaskSpec]:
    """Those of a version's tasks that a run is to have."""
    return list(new_runs.tasks_of(spec, run_info(run), _selection(run.only_tasks)))


def _selection(only_tasks: str | None) -> Collection[str] | None:
    return set(json.loads(only_tasks)) if only_tasks else None


def placement(task: TaskSpec) -> dict[str, Any]:
    """The columns that copy a task's spec, so that lists can filter by them."""
    return {
        "pool": task.pool,
        "pool_slots": task.pool_slots,
        "queue": task.queue or settings.current().get("operators", "default_queue"),
        "operator": task.operator[:250],
        "placement": None,
    }


def stored_placement(column: str | None) -> Placement | None:
    return msgspec.json.decode(column, type=Placement) if column else None


def add_tasks(
    conn: Conn,
    dag_pk: int,
    run_pk: int,
    tasks: Iterable[tuple[TaskSpec, int]],
    items: Mapping[int, str] | None = None,
    *,
    iteration: int = 1,
    trajectory: int = 1,
) -> None:
    """Add an instance for each task and map index. `items` is what each index is made for.

    `iteration` is for those that are in a loop.
    """
    shared = {"dag_pk": dag_pk, "run_pk": run_pk, "updated_at": now()}
    for batch in batches(tasks):
        rows = [
            {"task_id": task.task_id, "map_index": index, "max_tries": task.retry.retries}
            | {"item": items[index] if items else None}
            | {"iteration": iteration if task.loop_id else 0, "trajectory": trajectory}
            | shared
            | placement(task)
            for task, index in batch
        ]
        _INSERT_TASKS.send(conn, rows)


def snapshot_for(conn: Conn, version_pk: int, is_unpinned: bool) -> str | None:
    """That of a run of this version which begins now."""
    return None if is_unpinned else pins.of_version(conn, version_pk).snapshot


def move_to_version(conn: Conn, run: Row, version_pk: int) -> DagSpec:
    """Give a run the tasks of another version. Vanished tasks that never ended are removed."""
    spec = dags.spec(conn, version_pk)
    mine = task_instance.c.run_pk == run.id
    names = sa.select(task_instance.c.task_id, sa.func.max(task_instance.c.iteration)).where(mine)
    present = dict(conn.execute(names.group_by(task_instance.c.task_id)).all())
    if any(present.values()) or any(group.loop for group in spec.groups):
        _follow_loops(conn, run, spec)
    tasks = tasks_for(spec, run)
    add_tasks(conn, run.dag_pk, run.id, ((t, -1) for t in tasks if t.task_id not in present))
    _fill_iterations(conn, run, [task for task in tasks if task.loop_id])
    state = task_instance.c.state
    idle = state.is_(None) | state.not_in(FINISHED_STATES | LIVE_STATES)
    removal = {"state": TaskState.REMOVED, "reason": "the DAG no longer has this task"}
    for batch in batches(present.keys() - {task.task_id for task in spec.tasks}):
        vanished = mine & task_instance.c.task_id.in_(batch) & idle
        conn.execute(task_instance.update().where(vanished), removal | {"updated_at": now()})
    if version_pk != run.version_pk:
        _renew_tasks(conn, run, spec, present)
    conn.execute(dag_run.update().where(dag_run.c.id == run.id).values(version_pk=version_pk))
    return spec


def _follow_loops(conn: Conn, run: Row, spec: DagSpec) -> None:
    """A task that has joined a loop or left one keeps its instances, as its first iteration."""
    ti, looped = task_instance.c, [task.task_id for task in spec.tasks if task.loop_id]
    mine = task_instance.update().where(ti.run_pk == run.id)
    conn.execute(mine.where(ti.task_id.in_(looped), ti.iteration == 0).values(iteration=1))
    left = mine.where(ti.task_id.not_in(looped))
    conn.execute(left.where(ti.iteration == 1).values(iteration=0))
    gone = {"state": TaskState.REMOVED, "reason": "the task is no longer in a loop"}
    conn.execute(left.where(ti.iteration > 1).values(gone | {"attempt_pk": 0}))


def _fill_iterations(conn: Conn, run: Row, looped: list[TaskSpec]) -> None:
    """Give each iteration that stands the tasks that it lacks: new ones, and deleted ones."""
    if not looped:
        return
    ti, loop_of = task_instance.c, {task.task_id: task.loop_id for task in looped}
    query = sa.select(*ti["task_id", "iteration", "state", "trajectory"]).distinct()
    rows = conn.execute(query.where(ti.run_pk == run.id, ti.iteration > 0)).all()
    present = {(row.task_id, row.iteration) for row in rows}
    standing = {(loop_id, 1): 1 for loop_id in loop_of.values()}
    for row in rows:
        if row.task_id in loop_of and not loops.is_withdrawn(row):
            place = loop_of[row.task_id], row.iteration
            standing[place] = max(row.trajectory, standing.get(place, 1))
    for (loop_id, iteration), trajectory in sorted(standing.items()):
        members = (task for task in looped if task.loop_id == loop_id)
        missing = ((task, -1) for task in members if (task.task_id, iteration) not in present)
        add_tasks(conn, run.dag_pk, run.id, missing, iteration=iteration, trajectory=trajectory)


def _renew_tasks(conn: Conn, run: Row, spec: DagSpec, present: Collection[str]) -> None:
    """Instances that have yet to begin take the retries, pool and queue of their new version."""

    def copied(task: TaskSpec) -> tuple[int, tuple[tuple[str, Any], ...]]:
        return task.retry.retries, tuple(placement(task).items())

    before = {task.task_id: copied(task) for task in dags.spec(conn, run.version_pk).tasks}
    alike = defaultdict(list)
    for task in spec.tasks:
        if task.task_id in present and (after := copied(task)) != before.get(task.task_id):
            alike[after].append(task.task_id)
    ti = task_instance.c
    unbegun = (ti.run_pk == run.id) & (ti.state.is_(None) | (ti.state == TaskState.REMOVED))
    for (retries, placed), task_ids in alike.items():
        values = dict(placed) | {"max_tries": ti.try_number + retries}
        for batch in batches(task_ids):
            conn.execute(
                task_instance.update().where(unbegun, ti.task_id.in_(batch)).values(values)
            )


def _in_runs(
    query: sa.Select[Any], run_ids: list[str] | None, logical_dates: list[datetime] | None
) -> sa.Select[Any]:
    if run_ids is not None:
        query = query.where(dag_run.c.run_id.in_(run_ids))
    if logical_dates is not None:
        query = query.where(dag_run.c.logical_date.in_(logical_dates))
        if not run_ids:
            query = query.where(_OWNS_ITS_DATE)
    return query


def find(conn: Conn, wanted: FindRuns, *where: sa.ColumnElement[bool]) -> list[RunInfo]:
    query = _in_runs(RUNS, wanted.run_ids, wanted.logical_dates).where(*where)
    if wanted.dag_id is not None:
        query = query.where(dag.c.dag_id == wanted.dag_id)
    if wanted.states is not None:
        query = query.where(dag_run.c.state.in_(wanted.states))
    if wanted.before:
        query = query.where(dag_run.c.sort_date < wanted.before)
    if wanted.since:
        query = query.where(dag_run.c.sort_date >= wanted.since)
    if wanted.event_pk is not None:
        started = sa.select(asset_delivery.c.run_pk)
        query = query.where(
            dag_run.c.id.in_(started.where(asset_delivery.c.event_pk == wanted.event_pk))
        )
    query = query.order_by(*NEWEST_FIRST).limit(wanted.limit)
    return [run_info(row) for row in conn.execute(query)]


def find_tasks(conn: Conn, wanted: FindTasks) -> list[TaskInfo]:
    query = _in_runs(TASKS, wanted.run_ids, wanted.logical_dates)
    query = query.where(dag.c.dag_id == wanted.dag_id)
    if wanted.task_ids is not None:
        query = query.where(task_instance.c.task_id.in_(wanted.task_ids))
    rows = conn.execute(query.order_by(task_instance.c.id))
    return [task_info(row) for row in rows if not loops.is_withdrawn(row)]
