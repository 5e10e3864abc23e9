"""DAGs, their tags, and their versions with each one's spec and source."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from flowctl.models.columns import batches
from flowctl.models.queries.bundles import bundle_order, in_bundle
from flowctl.models.queries.filters import Column, Condition, Filter, Like, condition, flag, related
from flowctl.models.queries.listing import Listing
from flowctl.models.queries.reader import Reader, Record
from flowctl.models.schema.asset_tables import asset, asset_use
from flowctl.models.schema.tables import dag, dag_file, dag_run, dag_tag, dag_version, snapshot
from flowctl.models.transitions import dags as stored
from flowctl.models.transitions.code import blobs
from flowctl.spec.dag import DagSpec, Schedule
from flowctl.spec.errors import Forbidden, NotFound, suggestion
from flowctl.spec.records import Tick
from flowctl.spec.scope import ALL_DAGS

UNSEEN = "There is no such DAG among those that your roles reach."
SHARED_FILE = "The file has a DAG that you may not see, so its source is not shown."
DISPLAY_NAME = sa.func.coalesce(dag.c.display_name, dag.c.dag_id)


class DagRecord(Record, frozen=True):
    id: int
    dag_id: str
    path: str
    is_paused: bool
    is_stale: bool
    display_name: str | None
    dag_display_name: str
    description: str | None
    owners_json: str
    schedule_json: str
    last_tick_json: str | None
    next_logical_date: datetime | None
    next_interval_end: datetime | None
    next_run_after: datetime | None
    error: str | None
    pause_reason: str | None
    team_name: str | None
    is_broken: bool | None  # its file raises, and its last good version goes on
    rolled_back_from: int | None  # the key of its newest version, while new runs use another
    # Of the version that new runs use.
    version_pk: int
    version_number: int
    digest: str
    commit: str | None  # that it came with, from a git source
    # Of its file, unless that is gone.
    import_error: str | None
    parsed_at: datetime | None
    parse_seconds: float | None

    @property
    def owners(self) -> list[str]:
        return msgspec.json.decode(self.owners_json, type=list[str])

    @property
    def schedule(self) -> Schedule:
        return msgspec.json.decode(self.schedule_json, type=Schedule)

    @property
    def last_tick(self) -> Tick | None:
        return msgspec.json.decode(self.last_tick_json, type=Tick) if self.last_tick_json else None


class VersionRecord(Record, frozen=True):
    id: int
    dag_pk: int
    dag_id: str
    dag_display_name: str
    number: int
    digest: str
    source_digest: str
    created_at: datetime
    known_path: str  # its own, or else its DAG's
    # Unset in a version from before there were snapshots.
    path: str | None
    snapshot_pk: int | None


class TagRecord(Record, frozen=True):
    dag_pk: int
    name: str


def of_dag(column: sa.Column[int], wanted: Any) -> Condition:
    """Tests a row's own `dag_pk` by DAG id, so that an index on it gives the rows in order."""
    if isinstance(wanted, list | tuple) and len(wanted) == 1:
        wanted = wanted[0]
    found = sa.select(dag.c.id).where(condition(dag.c.dag_id, wanted)).correlate(None)
    return column == found.scalar_subquery() if isinstance(wanted, str) else column.in_(found)


def tagged(dag_pk: Column) -> Filter:
    return related(dag_pk, sa.select(dag_tag.c.dag_pk), dag_tag.c.name)


def _owned_by(owners: Iterable[str], _: object) -> Condition:
    return sa.or_(sa.false(), *(Like(owner).test(dag.c.owners) for owner in owners))


def _found_by(text: str, _: object) -> Condition:
    like = Like(text)
    return like.test(dag.c.dag_id) | like.test(dag.c.display_name) | tagged(dag.c.id)(like, ())


def _of_last_run(column: Column) -> Column:
    mine = sa.select(column).where(dag_run.c.dag_pk == dag.c.id)
    return mine.order_by(dag_run.c.sort_date.desc()).limit(1).scalar_subquery()


ASSET_NAMES = asset.c.name + "\n" + asset.c.uri
_ON_ASSETS = sa.select(asset_use.c.dag_pk).where(asset_use.c.role == "schedule")
_HAS_ASSETS = dag.c.id.in_(_ON_ASSETS)
_FIRST_END = sa.select(sa.func.min(dag_run.c.end_date)).where(dag_run.c.dag_pk == dag.c.id)
_COMMIT = sa.select(snapshot.c.commit).where(snapshot.c.id == dag_version.c.snapshot_pk)

DAGS = Listing(
    DagRecord,
    dag.outerjoin(dag_version, dag_version.c.id == dag.c.version_pk).outerjoin(
        dag_file, dag_file.c.path == dag.c.path
    ),
    order=["dag_id"],
    fields={
        "dag_display_name": DISPLAY_NAME,
        **{f"{name}_json": dag.c[name] for name in ("owners", "schedule", "last_tick")},
        "version_number": dag_version.c.number,
        "digest": dag_version.c.digest,
        "commit": _COMMIT.scalar_subquery(),
        "import_error": dag_file.c.error,
        "parsed_at": dag_file.c.parsed_at,
        "parse_seconds": dag_file.c.parse_seconds,
        "has_version_choice": flag(dag.c.version_choice.is_not(None)),
        "has_import_errors": flag(dag_file.c.error.is_not(None)),
        "has_asset_schedule": flag(_HAS_ASSETS),
        # The stored schedule leaves out its defaults, and the default kind is "never".
        "is_scheduled": flag(dag.c.schedule.contains('"kind":') | _HAS_ASSETS),
        "first_run_end_date": _FIRST_END.scalar_subquery(),
        "last_run_state": _of_last_run(dag_run.c.state),
        "last_run_start_date": _of_last_run(dag_run.c.start_date),
        "last_run_end_date": _of_last_run(dag_run.c.end_date),
    },
    filters={
        "tags": tagged(dag.c.id),
        "owners": _owned_by,
        "search": _found_by,
        "bundle_name": in_bundle(dag.c.path),
        "asset_dependency": related(dag.c.id, _ON_ASSETS.join(asset), ASSET_NAMES),
    },
)
_VERSION_PATH = sa.func.coalesce(dag_version.c.path, dag.c.path)
VERSIONS = Listing(
    VersionRecord,
    dag_version.join(dag),
    order=["-id"],
    fields={
        "dag_id": dag.c.dag_id,
        "dag_display_name": DISPLAY_NAME,
        "known_path": _VERSION_PATH,
        "bundle_name": bundle_order(_VERSION_PATH),
    },
    filters={"bundle_name": in_bundle(_VERSION_PATH)},
)
TAGS = Listing(TagRecord, dag_tag, order=["name"])

_KEY = sa.select(dag.c.id).where(dag.c.dag_id == sa.bindparam("dag_id"))
_NAMED = DAGS.select.where(dag.c.dag_id == sa.bindparam("dag_id"))


def find(reader: Reader, dag_id: str) -> DagRecord | None:
    return next(iter(reader.records(DagRecord, _NAMED, {"dag_id": dag_id})), None)


def get(reader: Reader, dag_id: str) -> DagRecord:
    if found := find(reader, dag_id):
        return found
    if not reader.scope.has_all_dags:
        raise NotFound(UNSEEN)
    raise NotFound(f"There is no DAG {dag_id!r}.{suggestion(dag_id, ids(reader))}")


def exists(reader: Reader, dag_id: str) -> bool:
    return bool(reader.rows(_KEY, {"dag_id": dag_id}))


def existing(reader: Reader, dag_ids: Iterable[str]) -> set[str]:
    queries = (sa.select(dag.c.dag_id).where(dag.c.dag_id.in_(each)) for each in batches(dag_ids))
    return {dag_id for query in queries for dag_id in reader.column(query)}


def ids(reader: Reader) -> list[str]:
    """Of the DAGs that a file defines now."""
    return reader.column(sa.select(dag.c.dag_id).where(~dag.c.is_stale).order_by(dag.c.dag_id))


def version(reader: Reader, dag_id: str, number: int | None = None) -> VersionRecord:
    """With no number, the newest."""
    where = {"dag_pk": get(reader, dag_id).id, "number": number}
    if found := VERSIONS.first(reader, where, ["-number"]):
        return found
    raise NotFound(f"DAG {dag_id!r} has no version {number}.")


def spec(reader: Reader, of: DagRecord | VersionRecord) -> DagSpec:
    """A DAG's newest, or a version's. It is shared with other callers, so never change it."""
    with reader.unscoped() as conn:
        return stored.spec(conn, of.version_pk if isinstance(of, DagRecord) else of.id, of.digest)


def spec_at(reader: Reader, version_pk: int) -> DagSpec:
    """That of a run, which keeps the version that it was made with."""
    digest = _of_version(reader, version_pk, sa.select(dag_version.c.digest))
    with reader.unscoped() as conn:
        return stored.spec(conn, version_pk, digest)


def has_task_limits(of: DagSpec) -> bool:
    return any(task.max_active_tis_per_dag or task.max_active_tis_per_dagrun for task in of.tasks)


def source(reader: Reader, version_pk: int) -> str:
    """The text of its DAG file, for a reader of every DAG in that."""
    digest = _of_version(reader, version_pk, sa.select(dag_version.c.source_digest))
    if is_shared_with_others(reader, digest) or _has_unseen_sibling(reader, version_pk):
        raise Forbidden(SHARED_FILE)
    with reader.unscoped() as conn:
        if (content := blobs.get(conn, digest)) is None:
            raise NotFound("The code of that version has been purged.")
    return content.decode()


def is_shared_with_others(reader: Reader, source_digest: str) -> bool:
    """Whether a file's text has ever defined a DAG that is outside the reader's scope."""
    if reader.scope.has_all_dags:
        return False
    defined = sa.select(dag_version.c.dag_pk).where(dag_version.c.source_digest == source_digest)
    return _has_unseen(reader, defined)


def _has_unseen_sibling(reader: Reader, version_pk: int) -> bool:
    """A DAG with a fault gets no version of the text that it is in, so it is found by its file."""
    if reader.scope.has_all_dags:
        return False
    path = sa.select(_VERSION_PATH).select_from(dag_version.join(dag))
    beside = sa.select(dag.c.id).outerjoin(dag_file, dag_file.c.path == dag.c.path)
    beside = beside.where(dag.c.path == _of_version(reader, version_pk, path))
    return _has_unseen(reader, beside.where(~dag.c.is_stale | dag_file.c.error.is_not(None)))


def _has_unseen(reader: Reader, dag_pks: sa.Select[int]) -> bool:
    return bool(set(reader.within(ALL_DAGS).column(dag_pks)) - set(reader.column(dag_pks)))


def _of_version(reader: Reader, pk: int, query: sa.Select[str]) -> str:
    for text in reader.column(query.where(dag_version.c.id == pk)):
        return str(text)
    raise NotFound("That version of the DAG is gone.")


def tags(reader: Reader, dag_pks: Iterable[int]) -> dict[int, list[str]]:
    """A DAG with no tags gives an empty list."""
    found = defaultdict(list)
    for tag in TAGS.having(reader, "dag_pk", dag_pks):
        found[tag.dag_pk].append(tag.name)
    return found


def tags_in_use(reader: Reader) -> list[str]:
    used = sa.select(dag_tag.c.name).join(dag).where(~dag.c.is_stale).distinct()
    return reader.column(used.order_by(dag_tag.c.name))
