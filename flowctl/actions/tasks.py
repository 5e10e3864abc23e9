"""Clearing, marking and annotating task instances. Earlier attempts and their logs stay."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from flowctl.actions import runs
from flowctl.actions.selection import Selected, Selection, Selector
from flowctl.models.columns import batches
from flowctl.models.database import Conn, Database, Row
from flowctl.models.queries import listings
from flowctl.models.transitions import audit, changes, notes
from flowctl.models.transitions.audit import Actor
from flowctl.spec.errors import Invalid, NotFound, suggestion
from flowctl.spec.records import task_name
from flowctl.spec.states import FAILED_STATES, PASSED_STATES, TaskState

MARKS = (TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED)
# One long transaction would keep SQLite's lock from the scheduler.
_RUNS_PER_COMMIT = 100
_NAMES_AUDITED = 20


def instances(conn: Conn, dag_id: str, run_id: str, task_id: str) -> list[Row]:
    """Every map index of a task in a run, in order."""
    run = runs.get(conn, dag_id, run_id)
    found = listings.TASKS.rows(conn, {"run_pk": run.id, "task_id": task_id}, ["map_index"])
    if not found:
        raise _no_task(conn, run, task_id)
    return found


def get(conn: Conn, dag_id: str, run_id: str, task_id: str, map_index: int = -1) -> Row:
    run = runs.get(conn, dag_id, run_id)
    where = {"run_pk": run.id, "task_id": task_id}
    if found := listings.TASKS.first(conn, where | {"map_index": map_index}, ["map_index"]):
        return found
    last = listings.TASKS.first(conn, where, ["-map_index"])
    if last is None:
        raise _no_task(conn, run, task_id)
    if last.map_index < 0:
        raise NotFound(f"The task {task_id!r} has no map index {map_index} in this run.")
    raise NotFound(f"The task {task_id!r} is mapped: give a map index from 0 to {last.map_index}.")


def _no_task(conn: Conn, run: Row, task_id: str) -> NotFound:
    known = listings.TASKS.rows(conn, {"run_pk": run.id, "map_index": [-1, 0]})
    hint = suggestion(task_id, (task.task_id for task in known))
    return NotFound(f"The run {run.run_id!r} of {run.dag_id!r} has no task {task_id!r}.{hint}")


def preview_clear(db: Database, selection: Selection) -> Selected:
    with db.read() as conn:
        return Selector(conn, clearing=True).select(selection)


def clear(db: Database, actor: Actor, selection: Selection, note: str | None = None) -> Selected:
    """Have tasks run again. Returns them as they were before."""
    reason = f"cleared by {actor.name}"
    return _apply(
        db,
        actor,
        selection,
        preview_clear(db, selection),
        lambda conn, run_pk, pks: changes.clear(conn, run_pk, pks, reason),
        "clear_tasks",
        note,
    )


def is_undone(task: Row, run: Row) -> bool:
    """Whether it failed, never ran, or was skipped only because its run was stopped."""
    cut_short = task.state == TaskState.SKIPPED and bool(run.reason) and task.reason == run.reason
    return cut_short or task.state not in PASSED_STATES


def retry(db: Database, actor: Actor, dag_id: str, run_id: str) -> Selected:
    """Clear what a run has left undone, and all that is downstream of it."""
    with db.read() as conn:
        run = runs.get(conn, dag_id, run_id)
        ended = {"run_pk": run.id, "state": [*FAILED_STATES, TaskState.SKIPPED]}
        undone = [task for task in listings.TASKS.rows(conn, ended) if is_undone(task, run)]
    named = [(t.task_id, t.map_index) if t.map_index >= 0 else t.task_id for t in undone]
    selection = Selection(dag_id=dag_id, run_id=run_id, task_ids=named, downstream=True)
    return clear(db, actor, selection)


def preview_mark(db: Database, selection: Selection, state: TaskState) -> Selected:
    """Tasks that are in the state already are left out."""
    if state not in MARKS:
        raise Invalid(f"A task can be marked success, failed or skipped, not {state}.", "state")
    with db.read() as conn:
        selected = Selector(conn, clearing=False).select(selection)
    return Selected([task for task in selected.tasks if task.state != state], selected.notes)


def mark(
    db: Database, actor: Actor, selection: Selection, state: TaskState, note: str | None = None
) -> Selected:
    """End tasks by hand, stopping those that run. Returns them as they were before."""
    reason = f"marked {state} by {actor.name}"
    return _apply(
        db,
        actor,
        selection,
        preview_mark(db, selection, state),
        lambda conn, run_pk, pks: changes.mark(conn, run_pk, pks, TaskState(state), reason),
        "mark_tasks",
        note,
        state=state,
    )


def _apply(
    db: Database,
    actor: Actor,
    selection: Selection,
    selected: Selected,
    change: Callable[[Conn, int, list[int]], None],
    event: str,
    note: str | None,
    **detail: Any,
) -> Selected:
    def work(batch: list[list[Row]], conn: Conn) -> list[Row]:
        changed: list[Row] = []
        for tasks in sorted(batch, key=lambda tasks: tasks[0].run_pk):  # one order of locking
            if tasks := _still_selected(conn, selection, tasks):
                change(conn, tasks[0].run_pk, [task.id for task in tasks])
                if note is not None:
                    notes.on_tasks(conn, [task.id for task in tasks], note)
                _record(conn, actor, event, tasks, detail)
                changed += tasks
        return changed

    done: set[int] = set()
    for batch in batches(selected.by_run().values(), _RUNS_PER_COMMIT):
        done.update(task.id for task in db.transact(partial(work, batch)))
    return Selected([task for task in selected.tasks if task.id in done], selected.notes)


def _still_selected(conn: Conn, selection: Selection, tasks: list[Row]) -> list[Row]:
    """A task that was running when it was selected may have succeeded since."""
    if (wanted := selection.states) is None:
        return tasks
    run = changes.lock(conn, tasks[0].run_pk)
    states = {task.id: task.state for task in listings.TASKS.rows(conn, {"run_pk": run.id})}
    return [task for task in tasks if states.get(task.id) in wanted]


def _record(conn: Conn, actor: Actor, event: str, tasks: list[Row], detail: dict[str, Any]) -> None:
    first = tasks[0]
    only = first.task_id if all(task.task_id == first.task_id for task in tasks) else None
    names = [task_name(task.task_id, task.map_index) for task in tasks[:_NAMES_AUDITED]]
    audit.record(
        conn,
        actor,
        event,
        first.dag_id,
        first.run_id,
        only,
        count=len(tasks),
        tasks=names,
        **detail,
    )


def set_note(
    db: Database,
    actor: Actor,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: int | None,
    note: str | None,
) -> None:
    """With no map index, on every instance of the task."""

    def work(conn: Conn) -> None:
        if map_index is None:
            found = instances(conn, dag_id, run_id, task_id)
        else:
            found = [get(conn, dag_id, run_id, task_id, map_index)]
        notes.on_tasks(conn, [task.id for task in found], note)
        audit.record(conn, actor, "note_task", dag_id, run_id, task_id)

    db.transact(work)
