"""The files of a DAG's version, and the commits behind snapshots.

Snapshots belong to no DAG, so each is reached through a record that a query has shown.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple, TypeVar

import sqlalchemy as sa

from flowctl.config import sources
from flowctl.models.columns import batches
from flowctl.models.queries.dags import VERSIONS, VersionRecord
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.runs import RunRecord
from flowctl.models.schema.tables import attempt, dag_version, snapshot, task_instance
from flowctl.models.transitions.code import blobs, purging, versions
from flowctl.spec.scope import ALL_DAGS

K = TypeVar("K")
_OF_TRIES = (
    sa.select(task_instance.c.run_pk, attempt.c.version_pk)
    .distinct()
    .select_from(attempt.join(task_instance))
    .where(attempt.c.version_pk.is_not(None))
    .where(task_instance.c.run_pk.in_(sa.bindparam("runs", expanding=True)))
)


class VersionFile(NamedTuple):
    name: str  # such as `dags/sales.py`
    digest: str
    size: int
    is_own: bool  # the DAG file; any other may hold credentials
    is_purged: bool


def files(reader: Reader, version: VersionRecord) -> list[VersionFile]:
    """Those that it is known to use, and the DAG file first. None if it has no snapshot."""
    with reader.unscoped() as conn:
        held = versions.files(conn, versions.get(conn, version.id))
        purged = blobs.missing(conn, (file.digest for file in held.values()))
    return [
        VersionFile(name, *file, is_own=not place, is_purged=file.digest in purged)
        for place, (name, file) in enumerate(held.items())
    ]


def lone_file(reader: Reader, version: VersionRecord) -> VersionFile:
    """Of a version with no snapshot, only the text of its DAG file is kept."""
    with reader.unscoped() as conn:
        text = blobs.get(conn, version.source_digest)
    return VersionFile(
        version.known_path, version.source_digest, len(text or ""), True, text is None
    )


def purge_plan(reader: Reader, version: VersionRecord) -> purging.Purge:
    """It neither names nor deletes a file of a DAG outside the scope."""
    others = None
    if not reader.scope.has_all_dags:
        uses = sa.select(*dag_version.c["dag_pk", "uses_digest"]).distinct()
        every, own = reader.within(ALL_DAGS).rows(uses), set(reader.rows(uses))
        others = {row[1] for row in every if row not in own}
    with reader.unscoped() as conn:
        return purging.plan(conn, versions.get(conn, version.id), others)


def by_pk(reader: Reader, pks: Iterable[int | None]) -> dict[int, VersionRecord]:
    return {row.id: row for row in VERSIONS.having(reader, "id", set(pks) - {None})}


def numbers(reader: Reader, pks: Iterable[int | None]) -> dict[int, int]:
    return {pk: row.number for pk, row in by_pk(reader, pks).items()}


def labels(reader: Reader, runs: Collection[RunRecord]) -> dict[int, tuple[int, str | None]]:
    """By run, the number of its version, and its commit if it has one."""
    found = numbers(reader, (run.version_pk for run in runs))
    commits = commits_of_runs(reader, (run.snapshot for run in runs))
    return {
        run.id: (found[run.version_pk], commits.get(run.snapshot or ""))
        for run in runs
        if run.version_pk in found
    }


def of_runs(reader: Reader, runs: Collection[RunRecord]) -> dict[int, list[int]]:
    """By run, the keys of its own version and of those that its tries ran, oldest first."""
    found = {run.id: {run.version_pk} for run in runs}
    # The tries of any other run all had its own version.
    for batch in batches(run for run in runs if run.revision or not run.snapshot):
        pks, editions = zip(*((run.id, run.edition) for run in batch), strict=True)
        for run_pk, version_pk in reader.shared_rows(_OF_TRIES, editions, runs=pks):
            found[run_pk].add(version_pk)
    return {run_pk: sorted(pks) for run_pk, pks in found.items()}


def content(reader: Reader, file: VersionFile) -> bytes | None:
    """None if it has been purged."""
    with reader.unscoped() as conn:
        return blobs.get(conn, file.digest)


def commits_of_runs(reader: Reader, snapshots: Iterable[str | None]) -> dict[str, str]:
    """By the `snapshot` of a run or an attempt, for those that come from git."""
    return _commits(reader, snapshot.c.digest, snapshots)


def commits_of_versions(reader: Reader, snapshot_pks: Iterable[int | None]) -> dict[int, str]:
    """By a version's `snapshot_pk`, for those that come from git."""
    return _commits(reader, snapshot.c.id, snapshot_pks)


def commit_url(version: VersionRecord, commit: str | None) -> str | None:
    """Where its source's host shows the commit, if that is known."""
    source = sources.of(version.known_path)
    return source.url_of(commit) if source and commit else None


def _commits(reader: Reader, key: sa.Column[K], wanted: Iterable[K | None]) -> dict[K, str]:
    query = sa.select(key, snapshot.c.commit).where(snapshot.c.commit.is_not(None))
    with reader.unscoped() as conn:
        found = (conn.execute(query.where(key.in_(b))) for b in batches(set(wanted) - {None}))
        return {row[0]: row[1] for rows in found for row in rows}
