"""Pausing, unpausing and deleting a DAG."""

from __future__ import annotations

from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from flowctl.actions import backlog, wording
from flowctl.logs import log_files
from flowctl.models.columns import now
from flowctl.models.database import Conn, Database, Row
from flowctl.models.queries import listings
from flowctl.models.transitions import audit, changes, dags, runs
from flowctl.models.transitions.audit import Actor
from flowctl.spec.errors import Conflict
from flowctl.spec.records import Tick
from flowctl.spec.states import TaskState

_TASKS_PER_DELETE = 2000


class Owed(NamedTuple):
    """The scheduled runs that are due already, which unpausing therefore creates."""

    runs: int
    precision: str = ""  # or "about", or "at least"
    since: datetime | None = None  # the first one's logical date

    def sentence(self, zone: tzinfo = UTC) -> str:
        if not (self.runs and self.since):
            return "Unpausing creates no run now."
        number = f"{self.precision} {wording.count(self.runs, 'run')}".strip()
        dated = "for" if self.runs == 1 else "to catch up from"
        return f"Unpausing creates {number}, {dated} {wording.moment(self.since, zone)}."


def owed(db: Database, dag_id: str) -> Owed:
    with db.read() as conn:
        row = dags.get(conn, dag_id)
    if row.is_stale:
        return Owed(0)
    schedule = dags.schedule(row)
    if schedule.timetable.kind == "custom":
        ticks = [tick for tick in coming(db, row, backlog.WALKED) if tick.run_after <= now()]
        more = 0
        precision = "at least" if len(ticks) == backlog.WALKED else ""
    else:
        ticks, more = backlog.owed(schedule, dags.last_tick(row), now())
        precision = "about" if more else ""
    with db.read() as conn:
        made = runs.standing_for(conn, row.id, ticks)
    missing = [tick.start for tick in ticks if tick not in made]
    return Owed(len(missing) + more, precision, missing[0] if missing else row.next_logical_date)


def coming(db: Database, row: Row, limit: int) -> list[Tick]:
    """The ticks that will get runs next."""
    schedule, last, moment = dags.schedule(row), dags.last_tick(row), now()
    if schedule.timetable.kind == "custom":
        from flowctl.code import oneshot

        return oneshot.next_ticks(db, row, limit)
    ticks: list[Tick] = []
    while len(ticks) < limit and (last := backlog.upcoming(schedule, last, moment)):
        ticks.append(last)
    return ticks


def set_paused(db: Database, actor: Actor, dag_id: str, paused: bool) -> bool:
    """Whether that was a change. Ask `owed` first, to say what unpausing creates."""
    return db.transact(lambda conn: switch(conn, actor, dags.get(conn, dag_id), paused))


def switch(conn: Conn, actor: Actor, row: Row, paused: bool) -> bool:
    if row.is_paused == paused:
        return False
    dags.set_paused(conn, row.id, paused)
    audit.record(conn, actor, "pause_dag" if paused else "unpause_dag", row.dag_id)
    return True


def delete(db: Database, actor: Actor, dag_id: str) -> int:
    """Delete a DAG's history and logs, and say how many runs it had. Its file is left alone."""

    def begin(conn: Conn) -> Row:
        row = dags.get(conn, dag_id)
        if task := listings.TASKS.first(conn, {"dag_id": dag_id, "state": TaskState.RUNNING}):
            raise Conflict(
                f"DAG {dag_id!r} is running the task {task.task_id!r} of the run {task.run_id!r}. "
                "Wait for that run, or cancel it first."
            )
        dags.set_paused(conn, row.id, True, "it is being deleted")
        audit.record(conn, actor, "delete_dag", dag_id)
        return row

    def delete_some(conn: Conn) -> int:
        limit = 1 + _TASKS_PER_DELETE // (1 + len(dags.spec(conn, row.version_pk).tasks))
        found = listings.RUNS.rows(conn, {"dag_pk": row.id}, ["sort_date"], limit)
        changes.delete_runs(conn, [run.id for run in found])
        return len(found)

    row, deleted = db.transact(begin), 0
    while number := db.transact(delete_some):  # short transactions let the scheduler write between
        deleted += number
    log_files.remove(dag_id)
    db.transact(lambda conn: changes.delete_dag(conn, row.id))
    return deleted
