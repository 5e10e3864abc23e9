"""Stores what was read from DAG files."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from flowctl.config import dag_defaults, settings
from flowctl.models.columns import batches, now
from flowctl.models.database import Conn, Row
from flowctl.models.schema.tables import (
    dag,
    dag_file,
    dag_source,
    dag_tag,
    dag_version,
    deleted_dag,
)
from flowctl.models.transitions import assets, audit, dags, inbox, version_choices
from flowctl.posix import top_level
from flowctl.rules.dialects import handover
from flowctl.spec.airflow_version import AirflowVersion, Choice, major
from flowctl.spec.dag import MAX_ID_LENGTH, DagSpec, Schedule
from flowctl.spec.footprint import Footprint
from flowctl.spec.jobs import Parsed

_STATEMENT = audit.Actor("a statement", "file")
_COUNT = sa.select(sa.func.count()).select_from(dag_file)


class KnownFile(msgspec.Struct):
    path: str
    failed: bool
    footprint: Footprint
    has_other_defaults: bool = False  # it was read with settings that are not this process's
    held_dags: bool = False  # now or before


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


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


def last_read(conn: Conn) -> KnownFile | None:
    path = conn.scalar(sa.select(dag_file.c.path).order_by(dag_file.c.parsed_at.desc()).limit(1))
    return known(conn, path).get(path) if path else None


def replaced_by(conn: Conn, path: str, parsed: Parsed) -> Parsed:
    """The newest version of the file's DAGs, and of those that this reading brings back or in."""
    pks = set(conn.scalars(_live_in([path]).with_only_columns(dag.c.version_pk)))
    for batch in batches(spec.dag_id for spec in parsed.dags):
        pks.update(conn.scalars(sa.select(dag.c.version_pk).where(dag.c.dag_id.in_(batch))))
    specs = [dags.spec_of(version) for version in dags.versions(conn, pks).values()]
    newest = dag_version.c.id == max(pks, default=0)
    digest = sa.select(dag_version.c.source_digest).where(newest).scalar_subquery()
    source = conn.scalar(sa.select(dag_source.c.text).where(dag_source.c.digest == digest))
    return Parsed(specs, source=source or "")


def count(conn: Conn) -> int:
    return conn.execute(_COUNT).scalar_one()


def store(conn: Conn, path: str, parsed: Parsed, footprint: Footprint, seconds: float) -> list[str]:
    """Record one reading of a file. Returns the other files that hold a DAG id that it wants."""
    held = version_choices.of_reading(conn, path, parsed)
    settled = held if held and held.is_settled else None
    is_binding = parsed.version_basis != "stated"
    if is_binding and settled and settled.version != parsed.airflow_version:
        read_again(conn, path)  # a command or a first run came between reading and storing
        return []
    errors, rivals, kept = [parsed.error] if parsed.error else [], [], set()
    choices = version_choices.of_dags(conn, (spec.dag_id for spec in parsed.dags))
    for spec in parsed.dags:
        row, own = dags.find(conn, spec.dag_id), choices.get(spec.dag_id)
        if row and version_choices.is_held_elsewhere(row, path):
            rivals.append(row.path)
            errors.append(
                f"{path}:{spec.line}: the DAG id {spec.dag_id!r} is already used by {row.path}, "
                "which keeps it. Rename one of them."
            )
        elif is_binding and own and own.is_settled and own.version != spec.airflow_version:
            errors.append(
                f"{path}:{spec.line}: DAG {spec.dag_id!r} follows Airflow {own.version}, and this "
                f"file Airflow {spec.airflow_version}. Give it a file of its own, or run "
                f"`flowctl dags set-airflow-version {spec.dag_id} {spec.airflow_version}`."
            )
        else:
            kept.add(_store_dag(conn, path, spec, parsed, row))
    _retire(conn, set(conn.scalars(_live_in([path]))) - kept)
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
    if not conn.execute(dag_file.update().where(dag_file.c.path == path), values).rowcount:
        conn.execute(dag_file.insert(), values | {"path": path})
    return rivals


def forget(conn: Conn, paths: Iterable[str]) -> None:
    """The files are gone. Their DAGs keep their history."""
    for batch in batches(paths):
        _retire(conn, set(conn.scalars(_live_in(batch))))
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


def schedule_after(row: Row, before: AirflowVersion, spec: DagSpec) -> Schedule:
    """What a DAG's row holds once `spec` replaces one that followed the version `before`."""
    old = dags.schedule(row)
    if major(before) == major(spec.airflow_version) or not row.last_tick:
        return replace(spec.schedule, handover=old.handover)
    return replace(spec.schedule, handover=handover.at_switch(old, spec.schedule, now()))


def _live_in(paths: list[str]) -> sa.Select[Any]:
    return sa.select(dag.c.id).where(dag.c.path.in_(paths), ~dag.c.is_stale)


def _retire(conn: Conn, pks: set[int]) -> None:
    for batch in batches(pks):
        conn.execute(dag.update().where(dag.c.id.in_(batch)).values(is_stale=True))
        inbox.post(conn, "dag", batch)


def _store_dag(conn: Conn, path: str, spec: DagSpec, parsed: Parsed, row: Row | None) -> int:
    text, source = _json(spec), parsed.source
    summary = {
        "path": path,
        "is_stale": False,
        "display_name": spec.display_name,
        "description": spec.description,
        "owners": json.dumps(spec.owners),
        "schedule": _json(spec.schedule),
        "error": None,
    }
    newest = None
    if row is None:
        paused = spec.paused_at_creation
        if paused is None:
            paused = settings.current().switch("core", "dags_are_paused_at_creation")
        new = {"dag_id": spec.dag_id, "is_paused": paused}
        came_back = conn.execute(deleted_dag.delete().where(deleted_dag.c.dag_id == spec.dag_id))
        if came_back.rowcount:  # or it would catch up on all its history
            new |= {
                "is_paused": True,
                "pause_reason": "it was deleted, and came back from its file",
            }
        made = conn.execute(dag.insert(), summary | new)
        pk: int = made.inserted_primary_key[0]  # type: ignore[index]
    else:
        pk = row.id
        columns = dag_version.c["id", "number", "shape", "digest"]
        newest = conn.execute(sa.select(*columns).where(dag_version.c.id == row.version_pk)).one()
    shape, digest = _shape(spec, source), _digest(text)
    is_switch = False
    if row and newest:
        is_unchanged = newest.digest == digest
        if is_unchanged and newest.shape == shape and row.path == path and not row.is_stale:
            return pk
        before = (
            spec if is_unchanged else dags.spec(conn, newest.id, newest.digest)
        ).airflow_version
        summary["schedule"] = _json(schedule_after(row, before, spec))
        is_switch = before != spec.airflow_version
        if is_switch and parsed.version_basis == "stated":
            change = {"before": before, "after": spec.airflow_version}
            audit.record(conn, _STATEMENT, "set_airflow_version", spec.dag_id, None, None, **change)
    # A switch makes a new version, so that the runs under way end as they began.
    if newest and newest.shape == shape and not is_switch:
        version_pk = newest.id
        this = dag_version.c.id == version_pk
        conn.execute(dag_version.update().where(this), {"spec": text, "digest": digest})
    else:
        version = {
            "dag_pk": pk,
            "number": newest.number + 1 if newest else 1,
            "shape": shape,
            "digest": digest,
            "spec": text,
            "source_digest": _store_source(conn, source),
            "created_at": now(),
        }
        version_pk = conn.execute(dag_version.insert(), version).inserted_primary_key[0]  # type: ignore[index]
    conn.execute(dag.update().where(dag.c.id == pk), summary | {"version_pk": version_pk})
    if row:
        conn.execute(dag_tag.delete().where(dag_tag.c.dag_pk == pk))
    if tags := {tag[:MAX_ID_LENGTH] for tag in spec.tags}:
        conn.execute(dag_tag.insert(), [{"dag_pk": pk, "name": tag} for tag in tags])
    assets.store_uses(conn, pk, spec, replace=row is not None)
    inbox.post(conn, "dag", [pk])
    return pk


def _shape(spec: DagSpec, source: str) -> str:
    """Dates and params are left out: `days_ago(2)` moves daily, and is no new version."""
    tasks = [(task.task_id, task.group_id, task.operator, task.expand) for task in spec.tasks]
    groups = [(group.group_id, group.parent_id, group.expand) for group in spec.groups]
    graph = sorted(map(_json, tasks)), sorted(spec.downstream.items()), sorted(map(_json, groups))
    return _digest(_json([source, graph]))


def _store_source(conn: Conn, source: str) -> str:
    digest = _digest(source)
    if not conn.scalar(sa.select(dag_source.c.digest).where(dag_source.c.digest == digest)):
        conn.execute(dag_source.insert(), {"digest": digest, "text": source})
    return digest
