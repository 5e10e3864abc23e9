"""What many rows of one reply share: their DAG versions, their reasons and the secrets to hide."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec

from flowctl.actions.concealing import Concealer
from flowctl.actions.why import Why
from flowctl.models.columns import batches
from flowctl.models.database import Conn, Row
from flowctl.models.queries import searchable
from flowctl.models.queries.listings import BUNDLE
from flowctl.models.transitions import dags
from flowctl.rules.graph import Graph


class DagVersion(msgspec.Struct):
    id: UUID
    version_number: int
    dag_id: str
    dag_display_name: str
    created_at: datetime
    bundle_name: str = BUNDLE
    bundle_version: None = None
    bundle_url: None = None


def uuid_of(pk: int, part: int = 0) -> UUID:
    """Airflow's clients expect a UUID where flowctl has a number."""
    return UUID(int=part << 96 | pk, version=4)


def dag_version(row: Row) -> DagVersion:
    return DagVersion(uuid_of(row.id), row.number, row.dag_id, row.dag_display_name, row.created_at)


def seconds(start: datetime | None, end: datetime | None) -> float | None:
    return (end - start).total_seconds() if start and end else None


class Lookups:
    def __init__(
        self, conn: Conn, rows: Iterable[Row] = (), failed_runs: Iterable[int] = ()
    ) -> None:
        """Each of the rows has a `version_pk`."""
        self._conn = conn
        self._versions = {
            row.id: row
            for batch in batches({row.version_pk for row in rows})
            for row in searchable.VERSIONS.rows(conn, {"id": batch})
        }
        self._concealer = Concealer(conn)
        self.why = Why(conn, failed_runs=failed_runs)
        self.graph = functools.cache(self._graph)

    def version(self, pk: int) -> DagVersion:
        return dag_version(self._versions[pk])

    def _graph(self, version_pk: int) -> Graph:
        return Graph(dags.spec(self._conn, version_pk, self._versions[version_pk].digest))

    def task_name(self, row: Row) -> str:
        task = self.graph(row.version_pk).tasks.get(row.task_id)
        return str((task and task.display_name) or row.task_id)

    def value(self, text: str, name: str | None = None) -> Any:
        """Stored JSON, with its secrets hidden."""
        return json.loads(self._concealer.json(text, name))

    def xcom(self, row: Row) -> Any:
        """The value of a row of `searchable.XCOM_VALUES`, with its secrets hidden."""
        return json.loads(self._concealer.json(row.value, row.key, row.conf, row.secret_spans))
