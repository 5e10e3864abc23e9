"""Reading and changing a task instance's XComs from outside the task."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import NamedTuple

from flowctl.actions import tasks
from flowctl.actions.concealing import Concealer
from flowctl.config import settings
from flowctl.models.database import Conn, Database, Row
from flowctl.models.queries import searchable
from flowctl.models.transitions import audit, xcoms
from flowctl.models.transitions.audit import Actor
from flowctl.rules.masking import secrets_at
from flowctl.spec.errors import Conflict, Invalid, NotFound
from flowctl.spec.records import XCom, task_name

_TYPE_KEY = "__type__"  # a host would build an object from a mapping that has it


class Address(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    key: str

    def __str__(self) -> str:
        return f"XCom {self.key!r} of {task_name(self.task_id, self.map_index)}"


def _find(conn: Conn, at: Address) -> tuple[Row, Row | None]:
    task = tasks.get(conn, at.dag_id, at.run_id, at.task_id, at.map_index)
    return task, searchable.XCOM_VALUES.first(conn, {"ti_pk": task.id, "key": at.key})


def get(conn: Conn, at: Address) -> Row:
    if row := _find(conn, at)[1]:
        return row
    raise NotFound(f"There is no {at} in the run {at.run_id!r}.")


def create(db: Database, actor: Actor, at: Address, value: object) -> Row:
    def work(conn: Conn) -> Row:
        task, found = _find(conn, at)
        if found:
            raise Conflict(f"The {at} exists already.")
        xcoms.put(conn, task.id, [_stored(conn, at.key, value, [])], may_exist=False)
        _record(conn, actor, "set_xcom", at)
        return get(conn, at)

    return db.transact(work)


def update(db: Database, actor: Actor, at: Address, change: Callable[[Conn, Row], object]) -> Row:
    """`change` makes the new value from the row of the old one."""

    def work(conn: Conn) -> Row:
        row = get(conn, at)
        secrets = secrets_at(row.value, row.secret_spans)
        xcoms.put(conn, row.ti_pk, [_stored(conn, at.key, change(conn, row), secrets)])
        _record(conn, actor, "set_xcom", at)
        return get(conn, at)

    return db.transact(work)


def delete(db: Database, actor: Actor, at: Address) -> None:
    def work(conn: Conn) -> None:
        xcoms.delete(conn, get(conn, at).ti_pk, [at.key])
        _record(conn, actor, "delete_xcom", at)

    db.transact(work)


def _stored(conn: Conn, key: str, value: object, old_secrets: list[str]) -> XCom:
    text, limit = json.dumps(value), settings.current().integer("core", "max_xcom_mb")
    if len(text) > limit * 1_000_000:
        raise Invalid(f"The value is over [core] max_xcom_mb, which is {limit}.", "value")
    if f'"{_TYPE_KEY}": ' in text.replace('\\"', ""):
        raise Invalid(f"The value may not use the key {_TYPE_KEY!r}, which is reserved.", "value")
    length = len(value) if isinstance(value, list | dict) else None
    spans = Concealer(conn).spans(text, old_secrets)
    return XCom(key=key, value=text, length=length, secret_spans=spans)


def _record(conn: Conn, actor: Actor, event: str, at: Address) -> None:
    index = at.map_index if at.map_index >= 0 else None
    audit.record(conn, actor, event, at.dag_id, at.run_id, at.task_id, key=at.key, map_index=index)
