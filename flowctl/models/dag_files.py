"""Stores what was read from DAG files."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import msgspec
import sqlalchemy as sa

from flowctl.config import discovery, settings
from flowctl.models import assets, dags, inbox
from flowctl.models.columns import batches, now
from flowctl.models.database import Conn, Row
from flowctl.models.tables import dag, dag_file, dag_source, dag_tag, dag_version
from flowctl.spec.dag import MAX_ID_LENGTH, DagSpec
from flowctl.spec.footprint import Footprint
from flowctl.spec.jobs import Parsed

_COUNT = sa.select(sa.func.count()).select_from(dag_file)


class KnownFile(msgspec.Struct):
    path: str
    airflow_version: int
    failed: bool
    footprint: Footprint


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def known(conn: Conn, only: str | None = None) -> dict[str, KnownFile]:
    query = sa.select(*dag_file.c["path", "airflow_version", "error", "footprint"])
    rows = conn.execute(query if only is None else query.where(dag_file.c.path == only))
    return {
        path: KnownFile(path, version, bool(error), msgspec.json.decode(footprint, type=Footprint))
        for path, version, error, footprint in rows
    }


def count(conn: Conn) -> int:
    return conn.execute(_COUNT).scalar_one()


def store(conn: Conn, path: str, parsed: Parsed, footprint: Footprint, seconds: float) -> list[str]:
    """Record one reading of a file. Returns the other files that hold a DAG id that it wants."""
    errors, rivals, kept = [parsed.error] if parsed.error else [], [], set()
    for spec in parsed.dags:
        row = dags.find(conn, spec.dag_id)
        if row and row.path != path and not row.is_stale and discovery.real_path(row.path).exists():
            rivals.append(row.path)
            errors.append(
                f"{path}:{spec.line}: the DAG id {spec.dag_id!r} is already used by {row.path}, "
                "which keeps it. Rename one of them."
            )
        else:
            kept.add(_store_dag(conn, path, spec, parsed.source, row))
    _retire(conn, set(conn.scalars(_live_in([path]))) - kept)
    values = {
        "airflow_version": parsed.airflow_version,
        "version_reason": parsed.version_reason,
        "error": "\n".join(errors) or None,
        "traceback": parsed.traceback,
        "warnings": json.dumps(parsed.warnings),
        "footprint": _json(footprint),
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


def _live_in(paths: list[str]) -> sa.Select[Any]:
    return sa.select(dag.c.id).where(dag.c.path.in_(paths), ~dag.c.is_stale)


def _retire(conn: Conn, pks: set[int]) -> None:
    for batch in batches(pks):
        conn.execute(dag.update().where(dag.c.id.in_(batch)).values(is_stale=True))
        inbox.post(conn, "dag", batch)


def _store_dag(conn: Conn, path: str, spec: DagSpec, source: str, row: Row | None) -> int:
    text = _json(spec)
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
        made = conn.execute(dag.insert(), summary | {"dag_id": spec.dag_id, "is_paused": paused})
        pk: int = made.inserted_primary_key[0]  # type: ignore[index]
    else:
        pk = row.id
        columns = dag_version.c["id", "number", "shape", "digest"]
        newest = conn.execute(sa.select(*columns).where(dag_version.c.id == row.version_pk)).one()
    shape, digest = _shape(spec, source), _digest(text)
    if newest and newest.shape == shape:
        if row and newest.digest == digest and row.path == path and not row.is_stale:
            return pk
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
