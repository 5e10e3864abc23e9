"""The item that each instance of a mapped task was made for."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping

import sqlalchemy as sa

from flowctl.models.columns import batches
from flowctl.models.database import Conn
from flowctl.models.postgres.marks import often
from flowctl.models.schema.tables import dag_run, task_instance
from flowctl.models.transitions import dags, external_xcoms, kept_xcoms, xcoms
from flowctl.rules import mapping
from flowctl.rules.graph import graph_of
from flowctl.rules.mapping import Item
from flowctl.spec.jobs import AttemptJob
from flowctl.spec.states import TaskState

_ti = task_instance.c
_ITEM = often(
    sa.select(_ti.item).where(
        _ti.run_pk == sa.bindparam("run"),
        _ti.task_id == sa.bindparam("task"),
        _ti.map_index == sa.bindparam("index"),
        _ti.iteration == sa.bindparam("iteration"),
    )
)
_SET = task_instance.update().where(_ti.id == sa.bindparam("ti"))


def encode(item: Item) -> str:
    return json.dumps(item)


def _decode(text: str) -> Item:
    return tuple(json.loads(text))


def _of_tasks(
    run_pk: int, task_ids: Collection[str], iteration: int | None
) -> sa.ColumnElement[bool]:
    """An iteration of None is every one."""
    found = (_ti.run_pk == run_pk) & _ti.task_id.in_(task_ids)
    return found if iteration is None else found & (_ti.iteration == iteration)


def find(conn: Conn, run_pk: int, task_id: str, index: int, iteration: int) -> Item | None:
    text = conn.scalar(
        _ITEM, {"run": run_pk, "task": task_id, "index": index, "iteration": iteration}
    )
    return _decode(text) if text else None


def by_index(conn: Conn, run_pk: int, task_ids: Collection[str], iteration: int) -> dict[int, Item]:
    """Those of tasks that are expanded together, which agree on each index."""
    query = sa.select(_ti.map_index, _ti.item).where(
        _of_tasks(run_pk, task_ids, iteration), _ti.item.is_not(None)
    )
    return {index: _decode(text) for index, text in conn.execute(query.distinct())}


def stored(conn: Conn, run_pk: int, task_id: str, iteration: int) -> dict[int, str | None]:
    """Those of one task, by map index."""
    query = sa.select(_ti.map_index, _ti.item).where(_of_tasks(run_pk, [task_id], iteration))
    return dict(conn.execute(query).all())


def in_lane(conn: Conn, job: AttemptJob, task_id: str, width: int) -> list[int]:
    """The map indexes of a task whose items begin as the job's own does."""
    ti = job.ti
    own = find(conn, job.run.pk, ti.task_id, ti.map_index, ti.iteration)
    if own is None:
        return []
    start = encode(own[:width]).removesuffix("]")
    begins = (_ti.item == f"{start}]") | _ti.item.startswith(f"{start},")
    lane = sa.select(_ti.map_index).where(_of_tasks(job.run.pk, [task_id], ti.iteration), begins)
    return list(conn.scalars(lane))


def missing(conn: Conn, run_pk: int, task_id: str, iteration: int) -> list[int]:
    """The instances of a task that have no item."""
    query = sa.select(_ti.id).where(_of_tasks(run_pk, [task_id], iteration), _ti.item.is_(None))
    return list(conn.scalars(query))


def give(conn: Conn, by_pk: Mapping[int, Item]) -> None:
    conn.execute(_SET, [{"ti": pk, "item": encode(item)} for pk, item in by_pk.items()])


def forget(
    conn: Conn, run_pk: int, task_ids: Collection[str], iteration: int | None = None
) -> None:
    for batch in batches(task_ids):
        conn.execute(
            task_instance.update().where(_of_tasks(run_pk, batch, iteration)).values(item=None)
        )


def in_use(conn: Conn, run_pk: int, task_ids: Collection[str], iteration: int | None) -> bool:
    """Whether any instance of these tasks has gone further than to wait for others."""
    begun = _of_tasks(run_pk, task_ids, iteration) & (_ti.state != TaskState.REMOVED)
    return conn.scalar(sa.select(_ti.id).where(begun).limit(1)) is not None


def follow_rerun(conn: Conn, job: AttemptJob) -> None:
    """After a success: if the task made a list again, its items keep their instances."""
    if not (job.run.clear_number and job.task.mapped_keys and job.ti.map_index < 0):
        return
    run_pk, source, moves = job.run.pk, job.ti.task_id, {}
    for old in kept_xcoms.before(conn, job.ti.pk, job.attempt_id):
        if old.key in job.task.mapped_keys and (
            new := xcoms.value(conn, xcoms.Source.of(job, source, old.key))
        ):
            was, now = (
                external_xcoms.fingerprints(conn, job, old.key, before=before)
                or mapping.fingerprints(text)
                for before, text in ((True, old.value), (False, new))
            )
            moves[source, old.key] = mapping.moves(was, now)
    if not any(moves.values()):
        return
    version_pk = conn.execute(sa.select(dag_run.c.version_pk).where(dag_run.c.id == run_pk))
    graph = graph_of(dags.spec(conn, version_pk.scalar_one()))
    for name in (name for name, sources in graph.sources.items() if source in sources):
        made = sa.select(_ti.id, _ti.item).where(
            _of_tasks(run_pk, [name], job.ti.iteration or None), _ti.item.is_not(None)
        )
        if rows := conn.execute(made).all():
            length = graph.lengths[name]
            give(conn, {pk: mapping.moved(length, _decode(text), moves) for pk, text in rows})
