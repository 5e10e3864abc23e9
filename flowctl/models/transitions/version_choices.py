"""The Airflow version that is stored with each DAG. All the DAGs of a file share one."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from flowctl.config import discovery, sources
from flowctl.models.columns import batches
from flowctl.models.database import Conn, Row
from flowctl.models.schema.tables import dag, dag_file, dag_run, dag_version
from flowctl.spec.airflow_version import Choice
from flowctl.spec.code import digest_of
from flowctl.spec.jobs import Parsed

_HAS_RUN = dag.c.last_tick.is_not(None) | sa.exists().where(dag_run.c.dag_pk == dag.c.id)
_DAGS = sa.select(
    *dag.c["dag_id", "path", "is_stale", "is_broken", "version_choice"],
    sa.case((_HAS_RUN, 1), else_=0).label("has_run"),
).where(dag.c.version_choice.is_not(None))
_NAMED = _DAGS.where(dag.c.dag_id.in_(sa.bindparam("ids", expanding=True)))
_IN_FILE = _DAGS.where(dag.c.path == sa.bindparam("path"))
_FILE = sa.select(dag_file.c.path).where(dag_file.c.path == sa.bindparam("path"))
_STORE = (
    dag.update()
    .where(
        dag.c.id.in_(sa.bindparam("pks", expanding=True)),
        dag.c.version_choice.is_(None) | (dag.c.version_choice != sa.bindparam("text")),
    )
    .values(version_choice=sa.bindparam("text"))
)


def _choice(row: Row) -> Choice:
    choice = msgspec.json.decode(row.version_choice, type=Choice)
    return replace(choice, is_settled=True) if row.has_run else choice


def _strongest(rows: Iterable[Row], path: str) -> Choice | None:
    def rank(row: Row) -> tuple[bool, bool, bool]:
        return _choice(row).is_settled, row.path == path, not row.is_stale

    best = max(rows, key=rank, default=None)
    return _choice(best) if best else None


def is_held_elsewhere(row: Row, path: str) -> bool:
    """Whether another file still defines this DAG, and so keeps its id."""
    is_defined = not (row.is_stale or row.is_broken)
    if row.path == path or not is_defined:
        return False
    return sources.is_held(row.path) or discovery.real_path(row.path).exists()


def _named(conn: Conn, dag_ids: Iterable[str]) -> list[Row]:
    return [row for batch in batches(dag_ids) for row in conn.execute(_NAMED, {"ids": batch})]


def of_dags(conn: Conn, dag_ids: Iterable[str]) -> dict[str, Choice]:
    return {row.dag_id: _choice(row) for row in _named(conn, dag_ids)}


def of_file(conn: Conn, path: str) -> Choice | None:
    """That of the DAGs that were last seen in the file, even if it has been broken or away."""
    rows = conn.execute(_IN_FILE, {"path": path}).all()
    return _strongest([row for row in rows if not row.is_stale] or rows, path)


def of_reading(conn: Conn, path: str, parsed: Parsed) -> Choice | None:
    """The choice that a file should be read with, now that it is known which DAGs it defines."""
    dag_ids = [*(spec.dag_id for spec in parsed.dags), *parsed.rejected]
    is_a_copy = os.path.isabs(path)  # outside the dags folder, to be checked or tested
    rows = [row for row in _named(conn, dag_ids) if is_a_copy or not is_held_elsewhere(row, path)]
    if rows:
        return _strongest(rows, path)
    held = of_file(conn, path)
    if not dag_ids:
        return held or (_of_same_text(conn, path, parsed.source) if parsed.error else None)
    # Every DAG is new, so none has a run. A file that was away meanwhile is a new file.
    return replace(held, is_settled=False) if held and conn.scalar(_FILE, {"path": path}) else None


def _of_same_text(conn: Conn, path: str, source: str) -> Choice | None:
    """For a renamed file that does not even load under the version that was guessed for it."""
    query = _DAGS.join(dag_version, dag_version.c.id == dag.c.version_pk)
    digest = digest_of(source.encode())
    rows = conn.execute(query.where(dag_version.c.source_digest == digest))
    return _strongest((row for row in rows if not is_held_elsewhere(row, path)), path)


def store(conn: Conn, dag_pks: Sequence[int], choice: Choice) -> None:
    text = msgspec.json.encode(choice).decode()
    for batch in batches(dag_pks):
        conn.execute(_STORE, {"pks": batch, "text": text})
