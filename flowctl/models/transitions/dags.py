"""Reads DAGs and their versions, and holds the switches that are not in the file."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import sqlalchemy as sa

from flowctl.models import bulk
from flowctl.models.columns import batches
from flowctl.models.database import Conn, Row
from flowctl.models.postgres.marks import unheard
from flowctl.models.schema.tables import dag, dag_file, dag_spec, dag_version, deleted_dag
from flowctl.models.transitions import inbox
from flowctl.spec.dag import DagSpec, Schedule, TaskSpec
from flowctl.spec.errors import NotFound, suggestion
from flowctl.spec.records import Tick

_SET_PLAN = unheard(dag.update().where(dag.c.id == sa.bindparam("pk")))
_CACHED_SPECS = 256
_specs: OrderedDict[str, DagSpec] = OrderedDict()
_specs_lock = threading.Lock()
_indexed: tuple[DagSpec | None, dict[str, TaskSpec]] = None, {}
_IDS: sa.BindParameter[list[str]] = sa.bindparam("ids", expanding=True)
_NAMED = sa.select(dag).where(dag.c.dag_id.in_(_IDS))
_VERSIONS = sa.select(dag_version).where(dag_version.c.id.in_(sa.bindparam("pks", expanding=True)))
_SPECS = _VERSIONS.with_only_columns(dag_version.c.id, *dag_spec.c["digest", "spec"]).join(
    dag_spec, dag_spec.c.digest == dag_version.c.digest
)
_DELETED = deleted_dag.select().where(deleted_dag.c.dag_id.in_(_IDS))


def find(conn: Conn, dag_id: str) -> Row | None:
    return conn.execute(sa.select(dag).where(dag.c.dag_id == dag_id)).first()


def find_all(conn: Conn, dag_ids: Iterable[str]) -> dict[str, Row]:
    found = (conn.execute(_NAMED, {"ids": batch}) for batch in batches(dag_ids))
    return {row.dag_id: row for rows in found for row in rows}


def deleted(conn: Conn, dag_ids: Iterable[str]) -> dict[str, str | None]:
    """Those that were deleted and have not come back, each with its team."""
    found = (conn.execute(_DELETED, {"ids": batch}) for batch in batches(dag_ids))
    return {row.dag_id: row.team_name for rows in found for row in rows}


def get(conn: Conn, dag_id: str, *suggested: sa.ColumnElement[bool]) -> Row:
    """If there is none, the error suggests one that passes the tests."""
    if row := find(conn, dag_id):
        return row
    known = conn.scalars(sa.select(dag.c.dag_id).where(~dag.c.is_stale, *suggested))
    raise NotFound(f"There is no DAG {dag_id!r}.{suggestion(dag_id, known)}")


def with_digests(conn: Conn, pks: Iterable[int] | None = None) -> list[Row]:
    """DAG rows, each with the `digest` of its newest spec."""
    query = sa.select(dag, dag_version.c.digest).join(
        dag_version, dag_version.c.id == dag.c.version_pk
    )
    return list(conn.execute(query if pks is None else query.where(dag.c.id.in_(pks))))


def spec(conn: Conn, version_pk: int, digest: str | None = None) -> DagSpec:
    """Shared with other callers, so never change it. Knowing the digest saves a query."""
    this = dag_version.c.id == version_pk
    digest = digest or conn.execute(sa.select(dag_version.c.digest).where(this)).scalar_one()
    return _cached(str(digest)) or spec_of(versions(conn, [version_pk])[version_pk])


def listeners(conn: Conn) -> list[str]:
    """The hooks that plugins' listeners had when a DAG file was last read."""
    live = sa.select(dag.c.version_pk).join(dag_file, dag_file.c.path == dag.c.path)
    pk = conn.scalar(live.where(~dag.c.is_stale).order_by(dag_file.c.parsed_at.desc()).limit(1))
    return spec(conn, pk).listeners if pk else []


def versions(conn: Conn, pks: Iterable[int]) -> dict[int, Row]:
    """Rows for `spec_of`."""
    return {row.id: row for row in _among(conn, _SPECS, pks)}


def version_rows(conn: Conn, pks: Iterable[int]) -> list[Row]:
    return _among(conn, _VERSIONS, pks)


def _among(conn: Conn, query: sa.Select[Any], pks: Iterable[int]) -> list[Row]:
    found = (conn.execute(query, {"pks": batch}) for batch in batches(pks))
    return [row for rows in found for row in rows]


def spec_of(version: Row) -> DagSpec:
    """Shared with other callers, so never change it."""
    found = _cached(version.digest) or msgspec.json.decode(version.spec, type=DagSpec)
    with _specs_lock:
        _specs[version.digest] = found
        if len(_specs) > _CACHED_SPECS:
            _specs.popitem(last=False)
    return found


def _cached(digest: str) -> DagSpec | None:
    with _specs_lock:
        if digest in _specs:
            _specs.move_to_end(digest)
        return _specs.get(digest)


def tasks(spec: DagSpec) -> dict[str, TaskSpec]:
    """By id. Remembered for the last spec, which a worker asks about again and again."""
    global _indexed
    indexed = _indexed
    if indexed[0] is not spec:
        _indexed = indexed = spec, {task.task_id: task for task in spec.tasks}
    return indexed[1]


def schedule(row: Row) -> Schedule:
    return msgspec.json.decode(row.schedule, type=Schedule)


def last_tick(row: Row) -> Tick | None:
    return msgspec.json.decode(row.last_tick, type=Tick) if row.last_tick else None


def set_paused(conn: Conn, pk: int, paused: bool, reason: str | None = None) -> None:
    conn.execute(dag.update().where(dag.c.id == pk).values(is_paused=paused, pause_reason=reason))
    inbox.post(conn, "dag", [pk])


def _plan(following: Tick | None) -> dict[str, Any]:
    return {
        "next_logical_date": following and following.start,
        "next_interval_end": following and following.end,
        "next_run_after": following and following.run_after,
    }


def set_plan(conn: Conn, pk: int, last: Tick | None, following: Tick | None) -> None:
    # A scheduler that knows of no tick must not erase one that has just been imported.
    known = {"last_tick": msgspec.json.encode(last).decode()} if last else {}
    conn.execute(_SET_PLAN, {"pk": pk} | _plan(following) | known)


def show_plans(conn: Conn, following: Mapping[int, Tick | None]) -> None:
    """The next runs of DAGs whose last ticks have not moved, by key."""
    bulk.update_each(conn, dag, {pk: _plan(tick) for pk, tick in following.items()})


def set_error(conn: Conn, pk: int, error: str | None) -> None:
    conn.execute(dag.update().where(dag.c.id == pk).values(error=error))
