"""Decides which code a run, a try or a timetable's question is given."""

from __future__ import annotations

import json
from collections.abc import Iterable

import sqlalchemy as sa

from flowctl.models.database import Conn, Row
from flowctl.models.postgres.marks import often
from flowctl.models.schema.tables import attempt, dag, dag_run, dag_version, snapshot, task_instance
from flowctl.models.transitions.code import blobs, snapshots
from flowctl.spec.code import Pin

# A version from before there were snapshots has no path of its own.
PATH = sa.func.coalesce(dag_version.c.path, dag.c.path)
_newer = snapshot.alias()
_VERSION = often(
    sa.select(
        PATH.label("path"),
        *dag_version.c["snapshot_pk", "uses_digest"],
        *snapshot.c["source", "digest"],
        sa.select(sa.func.max(_newer.c.id))
        .where(_newer.c.source == snapshot.c.source)
        .scalar_subquery()
        .label("newest_pk"),
    )
    .select_from(dag_version.join(dag))
    .outerjoin(snapshot, snapshot.c.id == dag_version.c.snapshot_pk)
    .where(dag_version.c.id == sa.bindparam("pk"))
)
_OF_TRY = (
    sa.select(attempt.c.version_pk, PATH, attempt.c.snapshot, dag_version.c.snapshot_pk)
    .join(dag_version, dag_version.c.id == attempt.c.version_pk)
    .join(dag)
    .where(attempt.c.ti_pk == sa.bindparam("ti"), attempt.c.try_number == sa.bindparam("number"))
    .where(attempt.c.snapshot.is_not(None))
    .order_by(attempt.c.id.desc())
    .limit(1)
)


def uses(conn: Conn, uses_digest: str | None) -> list[str]:
    """The names of the files that a version is known to use, or would use if they existed."""
    names: list[str] = json.loads(blobs.get(conn, uses_digest or "") or "[]")
    return names


def of_version(conn: Conn, version_pk: int) -> Pin:
    """The newest snapshot in which all that the version is known to use is as it was read.

    So a change that has yet to be read, or that does not load, never reaches a run.
    """
    row = conn.execute(_VERSION, {"pk": version_pk}).one()
    if row.digest is None or row.snapshot_pk == row.newest_pk:
        return Pin(version_pk, row.path, row.digest, row.snapshot_pk)
    last = snapshots.last_unchanged(conn, row.source, row.snapshot_pk, uses(conn, row.uses_digest))
    return Pin(version_pk, row.path, last.digest if last else row.digest, row.snapshot_pk)


def of_run(conn: Conn, run: Row) -> Pin:
    """From a row of `runs.RUNS`. A run with no snapshot has whatever a new one would get."""
    if run.snapshot:
        return Pin(run.version_pk, run.path, run.snapshot, run.read_in)
    current = sa.select(dag.c.version_pk).where(dag.c.id == run.dag_pk)
    return of_version(conn, conn.execute(current).scalar_one())


def of_try(conn: Conn, ti_pk: int, try_number: int) -> Pin | None:
    """A try ends on the code that it began with, even if a clear has moved its run since."""
    row = conn.execute(_OF_TRY, {"ti": ti_pk, "number": try_number}).first()
    return Pin(*row) if row else None


def keep_labels(conn: Conn, run: Row) -> None:
    """Before a run moves to another version, for its tries that were stored with none."""
    mine = sa.select(task_instance.c.id).where(task_instance.c.run_pk == run.id)
    unlabelled = attempt.update().where(attempt.c.ti_pk.in_(mine), attempt.c.version_pk.is_(None))
    conn.execute(unlabelled.values(version_pk=run.version_pk))


def are_live(run: Row | None, names: Iterable[str]) -> bool:
    return run is None or set(json.loads(run.live_files or "[]")).issuperset(names)


def add_live_files(conn: Conn, run: Row, names: Iterable[str]) -> None:
    """For a locked run."""
    text = json.dumps(sorted({*json.loads(run.live_files or "[]"), *names}))
    conn.execute(dag_run.update().where(dag_run.c.id == run.id).values(live_files=text))
