"""The item that each instance of a mapped task was made for."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping

import sqlalchemy as sa

from flowctl.models.columns import batches
from flowctl.models.database import Conn
from flowctl.models.schema.tables import task_instance
from flowctl.rules.mapping import Item
from flowctl.spec.states import TaskState

_ti = task_instance.c
_SET = task_instance.update().where(_ti.id == sa.bindparam("ti"))


def encode(item: Item) -> str:
    return json.dumps(item)


def _decode(text: str) -> Item:
    return tuple(json.loads(text))


def _of_tasks(run_pk: int, task_ids: Collection[str]) -> sa.ColumnElement[bool]:
    return (_ti.run_pk == run_pk) & _ti.task_id.in_(task_ids)


def find(conn: Conn, run_pk: int, task_id: str, index: int) -> Item | None:
    this = _of_tasks(run_pk, [task_id]) & (_ti.map_index == index)
    text = conn.scalar(sa.select(_ti.item).where(this))
    return _decode(text) if text else None


def by_index(conn: Conn, run_pk: int, task_ids: Collection[str]) -> dict[int, Item]:
    """Those of tasks that are expanded together, which agree on each index."""
    query = sa.select(_ti.map_index, _ti.item).where(
        _of_tasks(run_pk, task_ids), _ti.item.is_not(None)
    )
    return {index: _decode(text) for index, text in conn.execute(query.distinct())}


def missing(conn: Conn, run_pk: int, task_id: str) -> list[int]:
    """The instances of a task that have no item."""
    query = sa.select(_ti.id).where(_of_tasks(run_pk, [task_id]), _ti.item.is_(None))
    return list(conn.scalars(query))


def give(conn: Conn, by_pk: Mapping[int, Item]) -> None:
    conn.execute(_SET, [{"ti": pk, "item": encode(item)} for pk, item in by_pk.items()])


def forget(conn: Conn, run_pk: int, task_ids: Collection[str]) -> None:
    for batch in batches(task_ids):
        conn.execute(task_instance.update().where(_of_tasks(run_pk, batch)).values(item=None))


def in_use(conn: Conn, run_pk: int, task_ids: Collection[str]) -> bool:
    """Whether any instance of these tasks has gone further than to wait for others."""
    begun = _of_tasks(run_pk, task_ids) & (_ti.state != TaskState.REMOVED)
    return conn.scalar(sa.select(_ti.id).where(begun).limit(1)) is not None
