"""What a user's test does to its throwaway database in the scheduler's place."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from flowctl.models.columns import batches, now
from flowctl.models.database import Conn, Row
from flowctl.models.schema.tables import dag, dag_run, leader, task_instance
from flowctl.models.transitions import attempts, dags, runs, scheduling, xcoms
from flowctl.rules import mapping
from flowctl.rules.graph import graph_of
from flowctl.rules.run_graph import Instance
from flowctl.spec.airflow_tables import RowChange
from flowctl.spec.errors import NotFound
from flowctl.spec.progress import Launch
from flowctl.spec.records import RunInfo
from flowctl.spec.states import ACTIVE_RUN_STATES, FINISHED_STATES, RunState, TaskState

_ti, _run = task_instance.c, dag_run.c
# A trial's engine looks after the runs that say the first, and no others.
_SCHEDULED_BY_TRIAL, _LEFT_TO_TEST = "operator", "test"


def next_term(conn: Conn) -> int:
    """For one more engine or attempt on this database, since a term numbers attempts."""
    conn.execute(leader.update().values(term=leader.c.term + 1))
    return int(conn.execute(leader.select()).one().term)


def set_path(conn: Conn, dag_id: str, path: str) -> None:
    conn.execute(dag.update().where(dag.c.dag_id == dag_id).values(path=path))


def leave_runs_to_test(conn: Conn, but: int = 0) -> None:
    """Keep the next engine from all the runs that there are, except one."""
    active = dag_run.update().where(_run.state.in_(ACTIVE_RUN_STATES))
    conn.execute(active.values(triggered_by=_LEFT_TO_TEST))
    conn.execute(dag_run.update().where(_run.id == but).values(triggered_by=_SCHEDULED_BY_TRIAL))


def create_run(conn: Conn, dag_row: Row, run: RunInfo) -> Row:
    """In whichever state `run` gives. Raises RunExists."""
    if other := runs.clashing(conn, dag_row.id, run):
        raise runs.RunExists(other, other.run_id == run.run_id)
    spec = dags.spec(conn, dag_row.version_pk)
    pk = runs.create(conn, dag_row.id, dag_row.version_pk, spec, run, triggered_by=_LEFT_TO_TEST)
    set_run_state(conn, pk, run.state, **({"start_date": run.start_date} if run.start_date else {}))
    row, graph = runs.get(conn, dag_row.id, run.run_id), graph_of(spec)
    for task_id in graph.lengths:
        if not graph.sources[task_id]:
            expand(conn, row, task_id)
    return row


def set_run_state(conn: Conn, pk: int, state: RunState, **more: Any) -> None:
    values: dict[str, Any] = {"end_date": None if state in ACTIVE_RUN_STATES else now()}
    if state is RunState.RUNNING:
        values["start_date"] = now()
    conn.execute(dag_run.update().where(_run.id == pk), values | more | {"state": state})


def set_task_state(conn: Conn, pks: Collection[int], state: TaskState | None) -> None:
    values = {"state": state, "end_date": now() if state in FINISHED_STATES else None}
    chosen = task_instance.update().where(_ti.id.in_(pks))
    conn.execute(chosen, values | {"reason": None, "updated_at": now()})
    if state:
        conn.execute(chosen.where(_ti.start_date.is_(None)).values(start_date=now()))


def write(conn: Conn, change: RowChange) -> bool:
    """Carry out a session's change as it stands, if a scheduler would have had to finish it."""
    table = {"dag_run": dag_run, "task_instance": task_instance}.get(change.table)
    if table is None or (change.op != "delete" and change.values.keys() != {"state"}):
        return False
    state = change.values.get("state")
    for pks in batches(map(int, change.keys)):
        if change.op == "delete":
            conn.execute(table.delete().where(table.c.id.in_(pks)))
        elif table is dag_run:
            for pk in pks:
                set_run_state(conn, pk, RunState(str(state)))
        elif state:
            set_task_state(conn, pks, TaskState(str(state)))
        else:
            return False  # a clear, which needs no scheduler
    return True


def expand(conn: Conn, run: Row, task_id: str) -> None:
    """Give a mapped task an instance for each item that the run's XComs hold now."""
    length = graph_of(dags.spec(conn, run.version_pk)).lengths[task_id]

    def of_xcom(source: str, key: str) -> Any:
        if (found := xcoms.elements(conn, xcoms.Source(run.id, source, key, 1))) is None:
            raise NotFound(f"Task {task_id!r} expands over {source!r}, which has left no list yet.")
        return found

    size = mapping.Layout(length, mapping.elements(length, of_xcom)).size
    if not add_instances(conn, run, task_id, range(size)):
        unexpanded = scheduling.instances(conn, run.id, task_id)
        set_task_state(conn, [each.pk for each in unexpanded], TaskState.SKIPPED)


def add_instances(conn: Conn, run: Row, task_id: str, indexes: Iterable[int]) -> list[Instance]:
    """The task's instances at these indexes, made if need be. An unexpanded one is used first."""
    wanted = list(indexes)
    present = {each.index: each for each in scheduling.instances(conn, run.id, task_id)}
    missing = [index for index in wanted if index not in present]
    if missing and -1 in present:
        scheduling.renumber(conn, present[-1].pk, missing.pop(0))
    task = dags.tasks(dags.spec(conn, run.version_pk))[task_id]
    runs.add_tasks(conn, run.dag_pk, run.id, ((task, index) for index in missing))
    mine = task_instance.update().where(_ti.run_pk == run.id, _ti.task_id == task_id)
    # Tests often give one id to DAGs with other tasks and settings.
    conn.execute(mine.where(_ti.state == TaskState.REMOVED).values(state=None, reason=None))
    conn.execute(mine.where(_ti.try_number == 0).values(max_tries=task.retry.retries))
    return [each for each in scheduling.instances(conn, run.id, task_id) if each.index in wanted]


def start(conn: Conn, instance: Instance, runner_id: str) -> Launch:
    """Make an attempt, as the scheduler does once a task has its slots."""
    pk, moment = (next_term(conn) << 36) + 1, now()
    resumes = instance.resume and instance.state not in (None, *FINISHED_STATES)
    task = {"pk": instance.pk, "was": instance.state or "", "state": TaskState.RUNNING}
    values: dict[str, Any] = {"attempt_pk": pk, "reason": None, "end_date": None, "wake_at": None}
    try_number = instance.try_number if resumes else instance.try_number + 1
    if not resumes:
        values |= {"try_number": try_number, "start_date": moment, "resume": None}
        scheduling.forget_xcoms(conn, [instance.pk])
    attempt = {"id": pk, "ti_pk": instance.pk, "try_number": try_number, "runner_id": runner_id}
    attempt |= dict.fromkeys(("ready_at", "queued_at", "started_at"), moment)
    scheduling.start(conn, [task | values], [attempt | {"is_live": True, "holds_slot": True}])
    return attempts.launches(conn, [pk])[0]
