"""XComs: JSON text that only a host decodes."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from flowctl.models.columns import MYSQL, batches, now
from flowctl.models.database import Conn, Row
from flowctl.models.postgres.marks import often
from flowctl.models.row_writes import Delete, Insert
from flowctl.models.schema.tables import dag, dag_run, task_instance, xcom
from flowctl.spec.errors import Invalid
from flowctl.spec.jobs import AttemptJob
from flowctl.spec.records import StoredXCom, XCom
from flowctl.spec.requests import MOST_PULLED, PullXComs

MAX_KEY_LENGTH = 512

_ti = task_instance.c
_INSERT = xcom.insert()
_FORGET = xcom.delete().where(
    xcom.c.ti_pk == sa.bindparam("ti"), xcom.c.key.in_(sa.bindparam("keys", expanding=True))
)
_INSERT_EACH = Insert(xcom, is_private=True)
_FORGET_EACH = Delete(xcom.c.ti_pk, xcom.c.key == sa.bindparam("name"))
_SIZE = sa.func.length(xcom.c.value)
_SHORT = 4000  # characters of a value that is never left out


def _stored(value: sa.ColumnElement[str]) -> sa.Select[Any]:
    return sa.select(
        dag_run.c.run_id,
        *_ti["task_id", "map_index"],
        xcom.c.key,
        value,
        *xcom.c["created_at", "secret_spans"],
        _SIZE.label("size"),
        _ti.iteration,
    ).select_from(xcom.join(task_instance).join(dag_run).join(dag))


_WHOLE = _stored(xcom.c.value)
_LISTED = _stored(sa.case((_SIZE <= _SHORT, xcom.c.value), else_="").label("value"))


def check(key: str) -> None:
    if not 0 < len(key) <= MAX_KEY_LENGTH:
        raise Invalid(f"An XCom's key must have 1 to {MAX_KEY_LENGTH} characters.", "key")


def put(conn: Conn, ti_pk: int, values: Iterable[XCom], *, may_exist: bool = True) -> None:
    if rows := _rows(conn, ti_pk, values):
        if may_exist:
            _FORGET_EACH.send(conn, [{"pk": ti_pk, "name": row["key"]} for row in rows])
        conn.execute(_INSERT, rows)


def put_all(conn: Conn, by_task: Mapping[int, Iterable[XCom]], rewritten: Container[int]) -> None:
    """For small values. Only the tasks in `rewritten` may have one of their keys already."""
    rows = [row for pk, values in by_task.items() for row in _rows(conn, pk, values)]
    keys = [{"pk": row["ti_pk"], "name": row["key"]} for row in rows if row["ti_pk"] in rewritten]
    _FORGET_EACH.send(conn, keys)
    _INSERT_EACH.send(conn, rows)


def _rows(conn: Conn, ti_pk: int, values: Iterable[XCom]) -> list[dict[str, Any]]:
    if not (by_key := {each.key: each for each in values}):
        return []
    for key in by_key:
        check(key)
    _refuse_oversized(conn, by_key.values())
    shared = {"ti_pk": ti_pk, "created_at": now()}
    return [
        shared
        | {"key": x.key, "value": x.value, "length": x.length, "secret_spans": x.secret_spans}
        for x in by_key.values()
    ]


def delete(conn: Conn, ti_pk: int, keys: Iterable[str]) -> int:
    return sum(
        conn.execute(_FORGET, {"ti": ti_pk, "keys": batch}).rowcount for batch in batches(keys)
    )


def pull(
    conn: Conn, wanted: PullXComs, looped: Collection[str] = (), iteration: int = 0
) -> list[StoredXCom]:
    """Of the `looped` tasks, it takes only that `iteration`."""

    def read(stored: sa.Select[Any]) -> list[StoredXCom]:
        if looped:
            stored = stored.where(_ti.task_id.not_in(looped) | (_ti.iteration == iteration))
        return _pull(conn, stored, wanted)

    names = wanted.task_ids or (), wanted.map_indexes or ()
    if wanted.key is not None and all(len(each) == 1 for each in names) and not wanted.every_run:
        return read(_WHOLE)
    listed = read(_LISTED)
    left_out = [each for each in listed if not each.value]
    if left_out and (len(listed) == 1 or sum(each.size for each in listed) <= MOST_PULLED):
        return read(_WHOLE)
    return listed


def _record(row: Row) -> StoredXCom:
    record = StoredXCom(*row)
    if not record.value:  # its secrets come with it
        record.secret_spans = None
    return record


def _pull(conn: Conn, stored: sa.Select[Any], wanted: PullXComs) -> list[StoredXCom]:
    query = stored.where(dag.c.dag_id == wanted.dag_id)
    if wanted.task_ids is not None:
        query = query.where(_ti.task_id.in_(wanted.task_ids))
    if wanted.key is not None:
        query = query.where(xcom.c.key == wanted.key)
    if wanted.map_indexes is not None:
        query = query.where(_ti.map_index.in_(wanted.map_indexes))
    if wanted.iteration:
        query = query.where(_ti.iteration == wanted.iteration)
    if wanted.include_prior_dates:
        return _latest(conn, query, wanted)
    query = query.where(dag_run.c.run_id == wanted.run_id)
    query = query.order_by(_ti.task_id, _ti.iteration, _ti.map_index)
    return [_record(row) for row in conn.execute(query)]


def _latest(
    conn: Conn, query: sa.Select[tuple[object, ...]], wanted: PullXComs
) -> list[StoredXCom]:
    """The newest value of each task, index and key, in this run or an earlier one."""
    this_run = (dag.c.dag_id == wanted.dag_id) & (dag_run.c.run_id == wanted.run_id)
    place = sa.select(dag_run.c.sort_date, dag_run.c.id).join(dag).where(this_run)
    date, pk = conn.execute(place).first() or (now(), 0)
    # Of two runs that share a date, the one that was made first is the earlier.
    not_later = (dag_run.c.sort_date < date) | (dag_run.c.id <= pk)
    age = sa.func.row_number().over(
        partition_by=(_ti.task_id, _ti.iteration, _ti.map_index, xcom.c.key),
        order_by=(dag_run.c.sort_date.desc(), dag_run.c.id.desc()),
    )
    ranked = (
        query.add_columns(dag_run.c.sort_date, _ti.run_pk, age.label("age"))
        .where(dag_run.c.sort_date <= date, not_later)
        .subquery()
    )
    columns = list(ranked.c)[: len(query.selected_columns)]
    newest = sa.select(*columns).where(sa.true() if wanted.every_run else ranked.c.age == 1)
    order = (
        ranked.c.sort_date.desc(),
        ranked.c.run_pk.desc(),
        *ranked.c["task_id", "iteration", "map_index"],
    )
    return [_record(row) for row in conn.execute(newest.order_by(*order))]


# Each instance of a wide expansion runs these, so they are built once.
_OF_TASK = (
    (xcom.c.ti_pk == _ti.id)
    & (_ti.run_pk == sa.bindparam("run"))
    & (_ti.task_id == sa.bindparam("task"))
    & (xcom.c.key == sa.bindparam("key"))
    & ((_ti.iteration == 0) | (_ti.iteration == sa.bindparam("iteration")))
)
_OF_INSTANCE = _OF_TASK & (_ti.map_index == sa.bindparam("index"))
_LENGTHS = sa.select(_ti.map_index, xcom.c.length).where(_OF_TASK).order_by(_ti.map_index)
_SUMMARY = often(
    sa.select(
        *xcom.c["length", "created_at"],
        _ti.try_number,
        sa.func.length(xcom.c.secret_spans).label("spans"),
    ).where(_OF_INSTANCE)
)
_WITH_SPANS = often(sa.select(*xcom.c["value", "secret_spans"]).where(_OF_INSTANCE))
_VALUE = sa.select(xcom.c.value).where(_OF_INSTANCE)


class Source(NamedTuple):
    """An XCom that is expanded over. Its task is in the same loop as its reader, or in none."""

    run: int
    task: str
    key: str
    iteration: int = 0  # of the task that expands

    @classmethod
    def of(cls, job: AttemptJob, task_id: str, key: str) -> Source:
        return cls(job.run.pk, task_id, key, job.ti.iteration)

    def at(self, index: int = -1) -> dict[str, object]:
        """The values that `_OF_INSTANCE` takes."""
        return self._asdict() | {"index": index}


def elements(conn: Conn, source: Source) -> Sequence[int] | None:
    """What there is to expand over, if anything.

    The positions in a task's list or dict, or the indexes at which a mapped task has values.
    """
    rows = conn.execute(_LENGTHS, source.at()).all()
    if rows and rows[-1].map_index < 0:
        return None if rows[-1].length is None else range(rows[-1].length)
    return [row.map_index for row in rows if row.map_index >= 0] or None


def summary(conn: Conn, source: Source) -> Row | None:
    """The `length` of an unmapped task's value, in a row that changes when the value does."""
    return conn.execute(_SUMMARY, source.at()).first()


def value(conn: Conn, source: Source, index: int = -1) -> str | None:
    return conn.scalars(_VALUE, source.at(index)).first()


def with_spans(conn: Conn, source: Source, index: int = -1) -> Row | None:
    """Its `value` and its `secret_spans`."""
    return conn.execute(_WITH_SPANS, source.at(index)).first()


def _refuse_oversized(conn: Conn, values: Iterable[XCom]) -> None:
    """MySQL hangs up on a statement that is too long, which would look like an outage."""
    size = sum(len(each.value) + each.value.count('"') + each.value.count("\\") for each in values)
    if size > 1_000_000 and conn.dialect.name in MYSQL:
        limit = conn.exec_driver_sql("SELECT @@max_allowed_packet").scalar_one()
        if size > limit - 10_000:
            raise Invalid(
                f"An XCom of {size:,} bytes is over MySQL's max_allowed_packet, {limit:,}."
            )
