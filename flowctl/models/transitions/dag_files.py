"""Stores what was read from DAG files."""

from __future__ import annotations

import json
from collections.abc import Iterable
from datetime import timedelta

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from flowctl.config import dag_defaults, discovery, settings
from flowctl.models.columns import batches, now
from flowctl.models.database import Conn
from flowctl.models.schema.tables import dag, dag_file, dag_version
from flowctl.models.transitions import (
    alert_events,
    dags,
    inbox,
    observed,
    version_choices,
)
from flowctl.models.transitions.code import blobs, versions
from flowctl.models.transitions.file_dags import FileDags
from flowctl.models.transitions.teams import ownership
from flowctl.posix import top_level
from flowctl.rules import last_good, refusals, teams
from flowctl.spec.airflow_version import Choice
from flowctl.spec.footprint import Footprint
from flowctl.spec.jobs import Facts, Kind, Parsed

_COUNT = sa.select(sa.func.count()).select_from(dag_file)
_OF_DAG = (
    sa.select(
        sa.case((~dag.c.is_stale, dag.c.version_pk)).label("version_pk"), dag_file.c.footprint
    )
    .select_from(dag.outerjoin(dag_file, dag_file.c.path == dag.c.path))
    .where(dag.c.id == sa.bindparam("pk"))
)
_LIVE = sa.select(dag.c.id).where(
    dag.c.path.in_(sa.bindparam("paths", expanding=True)), ~dag.c.is_stale
)
_LIVE_WITH_CODE = _LIVE.add_columns(*dag.c["dag_id", "is_broken"], dag_version.c.snapshot_pk).join(
    dag_version, dag_version.c.id == dag.c.version_pk
)
_NEWEST = sa.func.coalesce(dag.c.rolled_back_from, dag.c.version_pk)
_NEWEST_IN_FILES = _LIVE.with_only_columns(_NEWEST)
_NEWEST_OF = sa.select(_NEWEST).where(dag.c.dag_id.in_(sa.bindparam("ids", expanding=True)))
_UPDATE, _INSERT = dag_file.update().where(dag_file.c.path == sa.bindparam("at")), dag_file.insert()


class KnownFile(msgspec.Struct):
    path: str
    failed: bool
    footprint: Footprint
    has_other_defaults: bool = False  # it was read with settings that are not this process's
    held_dags: bool = False  # now or before


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def known(conn: Conn, only: str | None = None) -> dict[str, KnownFile]:
    held = sa.exists().where(dag.c.path == dag_file.c.path).label("held")
    query = sa.select(*dag_file.c["path", "error", "footprint"], held)
    rows = conn.execute(query if only is None else query.where(dag_file.c.path == only))
    found, ours = {}, dag_defaults.digest()
    for row in rows:
        footprint = msgspec.json.decode(row.footprint, type=Footprint)
        differ = footprint.settings != ours
        found[row.path] = KnownFile(row.path, bool(row.error), footprint, differ, bool(row.held))
    return found


def of_dag(conn: Conn, dag_pk: int) -> tuple[int | None, Footprint]:
    """The version that a DAG's new runs get, and the footprint of its file, as of one moment."""
    row = conn.execute(_OF_DAG, {"pk": dag_pk}).first()
    if row is None:
        return None, Footprint()
    return row.version_pk, msgspec.json.decode(row.footprint or "{}", type=Footprint)


def last_read(conn: Conn) -> KnownFile | None:
    path = conn.scalar(sa.select(dag_file.c.path).order_by(dag_file.c.parsed_at.desc()).limit(1))
    return known(conn, path).get(path) if path else None


def replaced_by(conn: Conn, path: str, parsed: Parsed) -> Parsed:
    """The newest version of the file's DAGs, and of those that this reading brings back or in."""
    pks = set(conn.scalars(_NEWEST_IN_FILES, {"paths": [path]}))
    for batch in batches(spec.dag_id for spec in parsed.dags):
        pks.update(conn.scalars(_NEWEST_OF, {"ids": batch}))
    specs = [dags.spec_of(version) for version in dags.versions(conn, pks).values()]
    source = versions.source_text(conn, versions.get(conn, max(pks))) if pks else None
    return Parsed(specs, source=source or "")


def count(conn: Conn) -> int:
    return conn.execute(_COUNT).scalar_one()


def store(
    conn: Conn,
    path: str,
    parsed: Parsed,
    footprint: Footprint,
    seconds: float,
    code: versions.Code | None = None,
) -> list[str]:
    """Record one reading of a file. Returns the other files that hold a DAG id that it wants."""
    blobs.lock(conn)
    reading = versions.Reading(conn, path, parsed.source, code or versions.Code())
    held = version_choices.of_reading(conn, path, parsed)
    settled = held if held and held.is_settled else None
    is_binding = parsed.version_basis != "stated"
    if is_binding and settled and settled.version != parsed.airflow_version:
        read_again(conn, path)  # a command or a first run came between reading and storing
        return []
    errors, rivals, accepted = [parsed.error] if parsed.error else [], [], []
    choices = version_choices.of_dags(conn, (spec.dag_id for spec in parsed.dags))
    team = ownership.owner_of(conn, path).team_name
    rows = dags.find_all(conn, (spec.dag_id for spec in parsed.dags))
    deleted = dags.deleted(conn, (spec.dag_id for spec in parsed.dags if spec.dag_id not in rows))
    for spec in parsed.dags:
        row, own = rows.get(spec.dag_id), choices.get(spec.dag_id)
        # A deleted DAG leaves its id to its team. A shared one leaves it to anyone.
        if row.team_name != team if row else deleted.get(spec.dag_id) not in (None, team):
            errors.append(refusals.other_team(path, spec, team))
        elif row and version_choices.is_held_elsewhere(row, path):
            rivals.append(row.path)
            errors.append(refusals.taken_id(path, spec, row.path))
        elif is_binding and own and own.is_settled and own.version != spec.airflow_version:
            errors.append(refusals.other_version(path, spec, own.version))
        else:
            accepted.append((teams.as_owned(spec, team), row))
    file_dags = FileDags(conn, reading, states_version=not is_binding)
    kept = file_dags.store(accepted, team)
    _settle_others(conn, path, parsed, kept)
    choice = Choice(
        parsed.airflow_version, parsed.version_reason, bool(settled), parsed.version_basis
    )
    if is_binding and settled and settled.basis == "set":
        choice = settled
    version_choices.store(conn, list(kept), choice)
    values = {
        "version_reason": ". ".join(filter(None, [parsed.version_reason, parsed.version_doubt])),
        "error": "\n".join(errors) or None,
        "traceback": parsed.traceback,
        "warnings": json.dumps(parsed.warnings),
        "footprint": _json(replace(footprint, settings=dag_defaults.digest())),
        "parsed_at": now(),
        "parse_seconds": seconds,
    }
    if errors and not conn.scalar(sa.select(dag_file.c.error).where(dag_file.c.path == path)):
        alert_events.file_broke(conn)
    if errors and parsed.listeners:
        _tell_of_error(conn, path, parsed, parsed.traceback or "\n".join(errors))
    if not conn.execute(_UPDATE, values | {"at": path}).rowcount:
        conn.execute(_INSERT, values | {"path": path})
    file_dags.finish()
    return rivals


def _tell_of_error(conn: Conn, path: str, parsed: Parsed, text: str) -> None:
    failed_before = conn.scalar(sa.select(dag_file.c.error).where(dag_file.c.path == path))
    kind: Kind = "import_error" if failed_before else "new_import_error"
    facts = Facts(filename=str(discovery.real_path(path)))
    observed.other(conn, parsed.listeners, kind, facts, text)


def forget(conn: Conn, paths: Iterable[str]) -> None:
    """The files are gone. Their DAGs keep their history."""
    for batch in batches(paths):
        _retire(conn, set(conn.scalars(_LIVE, {"paths": batch})))
        conn.execute(dag_file.delete().where(dag_file.c.path.in_(batch)))


def read_again(conn: Conn, path: str) -> None:
    """Have the scheduler, or else the next command, read a file whatever its state."""
    conn.execute(dag_file.delete().where(dag_file.c.path == path))


def overdue(conn: Conn) -> list[str]:
    """The files whose top level may give something else by now, with no change to show it.

    One that was stopped at a limit is left out, since it would hold up every command.
    """
    interval = settings.current().seconds("dag_processor", "min_file_process_interval")
    old = dag_file.c.parsed_at <= now() - timedelta(seconds=interval)
    return [
        row.path
        for row in conn.execute(sa.select(*dag_file.c["path", "error", "footprint"]).where(old))
        if msgspec.json.decode(row.footprint, type=Footprint).volatile
        and not top_level.names_a_limit(row.error or "")
    ]


def failing(conn: Conn) -> list[str]:
    return list(conn.scalars(sa.select(dag_file.c.path).where(dag_file.c.error.is_not(None))))


def _settle_others(conn: Conn, path: str, parsed: Parsed, kept: set[int]) -> None:
    """Of the DAGs that a file no longer yields, those that an error took away go on."""
    rows = conn.execute(_LIVE_WITH_CODE, {"paths": [path]})
    lost = [row for row in rows if row.id not in kept]
    broken = {row.id for row in lost if row.snapshot_pk and last_good.goes_on(row.dag_id, parsed)}
    _retire(conn, {row.id for row in lost} - broken)
    for batch in batches(row.id for row in lost if row.id in broken and not row.is_broken):
        conn.execute(dag.update().where(dag.c.id.in_(batch)).values(is_broken=True))


def _retire(conn: Conn, pks: set[int]) -> None:
    for batch in batches(pks):
        conn.execute(dag.update().where(dag.c.id.in_(batch)).values(is_stale=True, is_broken=False))
        inbox.post(conn, "dag", batch)
