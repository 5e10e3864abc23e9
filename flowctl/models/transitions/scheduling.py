"""What the leading scheduler reads and writes. Each write is a compare-and-set."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from flowctl.models.columns import batches, now
from flowctl.models.database import Conn, Row
from flowctl.models.driver_errors import Stale as Stale
from flowctl.models.postgres.marks import often
from flowctl.models.row_writes import Check, Delete, Insert, Update
from flowctl.models.schema.tables import (
    attempt,
    backfill,
    dag_run,
    leader,
    pool,
    task_instance,
    xcom,
)
from flowctl.models.schema.team_tables import team_queue
from flowctl.models.transitions import runs
from flowctl.models.transitions.backfills import WAS_CANCELLED
from flowctl.rules.run_graph import Instance
from flowctl.rules.upstream_reasons import listed
from flowctl.spec.dag import Placement
from flowctl.spec.states import (
    ACTIVE_RUN_STATES,
    FINISHED_STATES,
    LIVE_STATES,
    PASSED_STATES,
    SUSPENDED_STATES,
    RunState,
    RunType,
    TaskState,
)

_ti, _run = task_instance.c, dag_run.c
# The lock keeps a new term from beginning until this transaction has ended.
_TERM = sa.select(leader.c.id).where(leader.c.term == sa.bindparam("term"))
_LEADS = _TERM.with_for_update(read=True).exists()
_STILL_LEADS = Check(leader, _LEADS)
_FENCE = Update(dag_run, _run.revision == sa.bindparam("seen"), _LEADS)
_MOVE = Update(
    task_instance, sa.func.coalesce(_ti.state, sa.literal_column("''")) == sa.bindparam("was")
)
_INSERT_ATTEMPT = Insert(attempt)
_FORGET_XCOMS = Delete(xcom.c.ti_pk)
_INSTANCE = sa.select(
    _ti.run_pk,
    *_ti["id", "task_id", "map_index", "state", "try_number", "max_tries", "attempt_pk", "reason"],
    *_ti["ready_at", "start_date", "wake_at", "resume", "skips", "iteration", "item"],
    _ti.placement,
)
_OF_RUN = _INSTANCE.where(_ti.run_pk == sa.bindparam("run"))
_OUTLINE = _OF_RUN.with_only_columns(
    *_ti["id", "task_id", "map_index", "state", "iteration", "item"]
)
_COUNT = sa.select(sa.func.count()).where(_ti.run_pk == _run.id).scalar_subquery()
_SIZES = sa.select(
    _run.id,
    _run.dag_pk,
    sa.case((_run.state == RunState.RUNNING, _COUNT), else_=0).label("instances"),
)
_SIZES_OF_SOME = _SIZES.where(_run.id.in_(sa.bindparam("pks", expanding=True)))
_ACTIVE = runs.RUNS.where(_run.state.in_(ACTIVE_RUN_STATES))
_SOME = often(runs.RUNS.where(_run.id.in_(sa.bindparam("pks", expanding=True))))


def check_term(conn: Conn, term: int) -> None:
    _STILL_LEADS.send(conn, [{"term": term}])


def write_run(conn: Conn, term: int, pk: int, revision: int, values: dict[str, Any]) -> None:
    """Comes before any write to a run's tasks, and keeps clears and marks out until the commit."""
    _FENCE.send(conn, [{"pk": pk, "term": term, "seen": revision, "updated_at": now()} | values])


def move(conn: Conn, pks: Iterable[int], was: TaskState | None, values: dict[str, Any]) -> None:
    _MOVE.send_alike(conn, pks, {"was": was or "", "updated_at": now()} | values)


def start(conn: Conn, tasks: Sequence[dict[str, Any]], attempts: Sequence[dict[str, Any]]) -> None:
    """Each of `tasks` has its `pk`, the state that it `was` in, and its new values."""
    _MOVE.send(conn, tasks)
    _INSERT_ATTEMPT.send(conn, attempts)


def place(conn: Conn, placements: Mapping[int, Placement]) -> None:
    """By instance."""
    rows = [
        {"ti": pk, "placement": msgspec.json.encode(each).decode()}
        | {name: getattr(each, name) for name in ("pool", "pool_slots", "queue", "max_tries")}
        for pk, each in placements.items()
    ]
    conn.execute(task_instance.update().where(_ti.id == sa.bindparam("ti")), rows)


def forget_xcoms(conn: Conn, ti_pks: Collection[int]) -> None:
    _FORGET_XCOMS.send(conn, [{"pk": pk} for pk in ti_pks])


def renumber(conn: Conn, ti_pk: int, index: int) -> None:
    conn.execute(task_instance.update().where(_ti.id == ti_pk).values(map_index=index))


def miss_sla(conn: Conn, run_pk: int, task_id: str) -> bool:
    """False if it has been reported already."""
    task = (_ti.run_pk == run_pk) & (_ti.task_id == task_id)
    if conn.scalar(sa.select(_ti.id).where(task, _ti.sla_missed).limit(1)):
        return False
    return bool(conn.execute(task_instance.update().where(task).values(sla_missed=True)).rowcount)


def explain_runs(conn: Conn, pks: Iterable[int], reason: str) -> None:
    for batch in batches(pks):
        waiting = _run.id.in_(batch) & (_run.state == RunState.QUEUED)
        conn.execute(dag_run.update().where(waiting).values(reason=reason, updated_at=now()))


def explain_tasks(conn: Conn, pks: Iterable[int], reason: str | None) -> None:
    for batch in batches(pks):
        waiting = _ti.id.in_(batch) & (_ti.state == TaskState.SCHEDULED)
        conn.execute(task_instance.update().where(waiting).values(reason=reason, updated_at=now()))


def complete_backfills(conn: Conn, only: int | None = None) -> None:
    """Those that have no active run left."""
    active = sa.exists().where(_run.backfill_pk == backfill.c.id, _run.state.in_(ACTIVE_RUN_STATES))
    done = backfill.update().where(backfill.c.completed_at.is_(None), ~active)
    if only is not None:
        done = done.where(backfill.c.id == only)
    conn.execute(done.values(completed_at=now()))


def sizes(conn: Conn, run_pks: Iterable[int]) -> list[Row]:
    """Each run's `id` and `dag_pk`, and how many task `instances` loading it would read."""
    found = (conn.execute(_SIZES_OF_SOME, {"pks": batch}) for batch in batches(run_pks))
    return [row for rows in found for row in rows]


def sizes_of_active(conn: Conn, dag_pks: Collection[int] | None) -> list[Row]:
    query = _SIZES.where(_run.state.in_(ACTIVE_RUN_STATES))
    return list(conn.execute(query if dag_pks is None else query.where(_run.dag_pk.in_(dag_pks))))


def resting_runs(conn: Conn) -> set[int]:
    """Those with tasks that wait for a trigger or a person, and none that has or wants a slot."""
    busy = {TaskState.SCHEDULED, *LIVE_STATES}
    query = sa.select(_ti.run_pk, _ti.state).distinct()
    rows = conn.execute(query.where(_ti.state.in_(busy | SUSPENDED_STATES))).all()
    return {pk for pk, _ in rows} - {pk for pk, state in rows if state in busy}


def active_runs(conn: Conn, dag_pk: int | None = None) -> list[Row]:
    return list(conn.execute(_ACTIVE if dag_pk is None else _ACTIVE.where(_run.dag_pk == dag_pk)))


def some_runs(conn: Conn, pks: Iterable[int]) -> dict[int, Row]:
    return {row.id: row for batch in batches(pks) for row in conn.execute(_SOME, {"pks": batch})}


def instances(conn: Conn, run_pk: int, task_id: str | None = None) -> list[Instance]:
    query = _OF_RUN if task_id is None else _OF_RUN.where(_ti.task_id == task_id)
    return [instance(row) for row in conn.execute(query, {"run": run_pk})]


def outline(conn: Conn, run_pk: int) -> list[Instance]:
    """A run's instances, with only their states and what places them in its graph."""
    return [
        Instance(pk, task, index, state and TaskState(state), iteration=iteration, item=item)
        for pk, task, index, state, iteration, item in conn.execute(_OUTLINE, {"run": run_pk}).all()
    ]


def of_iteration(
    conn: Conn, run_pk: int, task_ids: Collection[str], iteration: int
) -> list[Instance]:
    query = _OF_RUN.where(_ti.task_id.in_(task_ids), _ti.iteration == iteration)
    return [instance(row) for row in conn.execute(query, {"run": run_pk})]


def instance_rows(conn: Conn, run_pks: Iterable[int]) -> dict[int, list[Row]]:
    """By run, for `instance`."""
    found = defaultdict(list)
    for batch in batches(run_pks):
        for row in conn.execute(_INSTANCE.where(_ti.run_pk.in_(batch))):
            found[row.run_pk].append(row)
    return found


def instance(row: Row) -> Instance:
    _, pk, task, index, state, *more, skips, iteration, item, placed = row
    ruled_out = json.loads(skips) if skips else []
    more += ruled_out, iteration, item, runs.stored_placement(placed)
    return Instance(pk, task, index, state and TaskState(state), *more)


def failed_since(conn: Conn, run_pk: int, moment: datetime) -> str | None:
    failed = (_ti.run_pk == run_pk) & (_ti.state == TaskState.FAILED) & (_ti.end_date >= moment)
    first = sa.select(_ti.task_id).where(failed).order_by(_ti.end_date).limit(1)
    return conn.scalars(first).first()


def blame(conn: Conn, failures: Sequence[Instance]) -> str:
    """The reason of a run that these tasks have failed."""
    names = listed([each.name for each in failures])
    if len(failures) > 1:
        return f"tasks {names} failed"
    cause = conn.scalar(sa.select(_ti.reason).where(_ti.id == failures[0].pk))
    return f"task {names} failed: {cause}" if cause else f"task {names} failed"


def pools(conn: Conn) -> dict[str, Row]:
    return {row.name: row for row in conn.execute(sa.select(pool))}


def change_pool(conn: Conn, run_pk: int, before: str, after: str) -> None:
    """For the run's instances that have yet to end."""
    unfinished = _ti.state.is_(None) | _ti.state.not_in(FINISHED_STATES)
    those = task_instance.update().where(_ti.run_pk == run_pk, _ti.pool == before, unfinished)
    conn.execute(those.values(pool=after))


def queue_teams(conn: Conn) -> dict[str, str]:
    return {row.queue: row.team_name for row in conn.execute(team_queue.select())}


def backfill_of(conn: Conn, pk: int) -> Row | None:
    return conn.execute(sa.select(backfill).where(backfill.c.id == pk)).first()


def deferred_in(conn: Conn, pool_names: Collection[str]) -> list[Row]:
    query = sa.select(*_ti["attempt_pk", "pool", "pool_slots"])
    return list(
        conn.execute(query.where(_ti.state == TaskState.DEFERRED, _ti.pool.in_(pool_names)))
    )


def previous_run(conn: Conn, dag_pk: int, before: datetime, *, scheduled: bool) -> Row | None:
    query = sa.select(*_run["id", "run_id", "state", "backfill_pk", "revision", "updated_at"])
    query = query.where(_run.dag_pk == dag_pk, _run.sort_date < before)
    if scheduled:
        query = query.where(_run.run_type != RunType.MANUAL)
    return conn.execute(query.order_by(*runs.NEWEST_FIRST).limit(1)).first()


def has_unpassed(conn: Conn, run_pk: int, task_id: str) -> bool:
    """Whether the task has an instance that has neither succeeded nor been skipped."""
    open_state = _ti.state.is_(None) | _ti.state.not_in({*PASSED_STATES, TaskState.REMOVED})
    query = sa.select(_ti.id).where(_ti.run_pk == run_pk, _ti.task_id == task_id, open_state)
    return conn.scalar(query.limit(1)) is not None


def last_failures(conn: Conn, dag_pk: int, count: int) -> bool:
    """Whether the newest `count` runs that have ended all failed."""
    ended = (_run.dag_pk == dag_pk) & _run.state.not_in(ACTIVE_RUN_STATES) & ~WAS_CANCELLED
    newest = sa.select(_run.state).where(ended).order_by(*runs.NEWEST_FIRST).limit(count)
    return conn.scalars(newest).all() == [RunState.FAILED] * count
