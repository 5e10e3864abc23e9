"""Triggering, marking, cancelling, annotating and deleting a run."""

from __future__ import annotations

import msgspec

from flowctl.actions import dags as dag_actions
from flowctl.logs import log_files
from flowctl.models.database import Conn, Database, Row
from flowctl.models.queries import listings
from flowctl.models.transitions import audit, changes, dags, notes, runs, teardowns
from flowctl.models.transitions.audit import Actor
from flowctl.rules.graph import Graph
from flowctl.rules.new_runs import ManualRun
from flowctl.spec.errors import Conflict, Invalid
from flowctl.spec.states import ACTIVE_RUN_STATES, FINISHED_STATES, RunState, TaskState
from flowctl.spec.stops import Stop


def get(conn: Conn, dag_id: str, run_id: str) -> Row:
    return runs.get(conn, dags.get(conn, dag_id).id, run_id)


def latest(conn: Conn, dag_id: str) -> Row | None:
    return listings.RUNS.first(conn, {"dag_id": dag_id}, ["-sort_date"])


def trigger(
    db: Database, actor: Actor, dag_id: str, request: ManualRun, *, unpause: bool = False
) -> Row:
    """The new run. In a paused DAG it waits, unless `unpause`."""
    request = msgspec.structs.replace(
        request, note=notes.checked(request.note), triggered_by=actor.via, user=actor.name[:250]
    )

    def work(conn: Conn) -> Row:
        row = dags.get(conn, dag_id)
        run = runs.trigger(conn, row, request)
        if unpause:
            dag_actions.switch(conn, actor, row, paused=False)
        audit.record(conn, actor, "trigger_dag_run", dag_id, run.run_id)
        return run

    return db.transact(work)


def preview_mark(db: Database, dag_id: str, run_id: str, state: RunState) -> list[Row]:
    """The task instances that `mark` would change."""
    if state in ACTIVE_RUN_STATES:
        return []
    with db.read() as conn:
        run = get(conn, dag_id, run_id)
        graph = Graph(dags.spec(conn, run.version_pk))
        owed = teardowns.owed(conn, graph, run.id, Stop(state))
        tasks = listings.TASKS.rows(conn, {"run_pk": run.id}, ["id"])

    def kept(task: Row) -> bool:
        if state == RunState.SUCCESS and task.task_id not in graph.setups_of:
            return task.state in (TaskState.SUCCESS, TaskState.REMOVED)
        return task.state in FINISHED_STATES or task.id in owed

    return [task for task in tasks if not kept(task)]


def is_tearing_down(run: Row) -> bool:
    """Whether a run has been stopped, and will end once its teardowns have run."""
    return bool(run.stop) and run.state in ACTIVE_RUN_STATES


def report(run: Row, done: str) -> str:
    """What to tell whoever has just marked or cancelled a run. `done` is the first sentence."""
    return f"{done} It ends once its teardowns have run." if is_tearing_down(run) else done


def mark(
    db: Database, actor: Actor, dag_id: str, run_id: str, state: RunState, note: str | None = None
) -> Row:
    """Success marks the work, and failed stops it. Queued has the run judged again."""
    if state == RunState.RUNNING:
        raise Invalid("A run can be marked success, failed or queued.", "state")

    def work(conn: Conn) -> Row:
        run = get(conn, dag_id, run_id)
        changes.mark_run(conn, run.id, RunState(state), f"marked {state} by {actor.name}")
        if note is not None:
            notes.on_run(conn, run.id, note)
        audit.record(conn, actor, "mark_dag_run", dag_id, run_id, state=state)
        return get(conn, dag_id, run_id)

    return db.transact(work)


def cancel(db: Database, actor: Actor, dag_id: str, run_id: str) -> Row:
    """Fail a run that has not ended: its work stops or is skipped, and its teardowns run."""

    def work(conn: Conn) -> Row:
        run = changes.lock(conn, get(conn, dag_id, run_id).id)
        if run.state not in ACTIVE_RUN_STATES:
            raise Conflict(f"The run {run_id!r} has ended already, as {run.state}.")
        changes.mark_run(conn, run.id, RunState.FAILED, f"cancelled by {actor.name}")
        audit.record(conn, actor, "cancel_dag_run", dag_id, run_id)
        return get(conn, dag_id, run_id)

    return db.transact(work)


def set_note(db: Database, actor: Actor, dag_id: str, run_id: str, note: str | None) -> Row:
    def work(conn: Conn) -> Row:
        notes.on_run(conn, get(conn, dag_id, run_id).id, note)
        audit.record(conn, actor, "note_dag_run", dag_id, run_id)
        return get(conn, dag_id, run_id)

    return db.transact(work)


def delete(db: Database, actor: Actor, dag_id: str, run_id: str) -> None:
    """With its tasks and their logs."""

    def work(conn: Conn) -> None:
        run = changes.lock(conn, get(conn, dag_id, run_id).id)
        if is_tearing_down(run):
            raise Conflict(f"The run {run_id!r} has teardowns left. Wait for them, or mark them.")
        if run.state == RunState.RUNNING:
            raise Conflict(f"The run {run_id!r} is running. Wait for it, or cancel it first.")
        changes.delete_runs(conn, [run.id])
        audit.record(conn, actor, "delete_dag_run", dag_id, run_id)

    db.transact(work)
    log_files.remove(dag_id, run_id)
