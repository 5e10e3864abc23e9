"""A throwaway copy of what reading DAG files touches, for commands that must store nothing."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import sqlalchemy as sa

from flowctl.models import tables as t
from flowctl.models.columns import batches
from flowctl.models.database import Database

# What a reading replaces, and what a top level may ask for. No history.
_COPIED = (
    t.dag_file,
    t.dag,
    t.dag_version,
    t.dag_tag,
    t.asset,
    t.asset_use,
    t.pool,
    t.variable,
    t.connection,
    t.key_check,
)


@contextmanager
def copy_of(db: Database) -> Iterator[Database]:
    with (
        tempfile.TemporaryDirectory(prefix="flowctl-scratch-") as folder,
        closing(Database(f"sqlite:///{folder}/flowctl.db")) as copy,
    ):
        with db.read() as source, copy.write() as conn:
            t.metadata.create_all(conn)
            for table, rows in _rows(source).items():
                if rows:
                    conn.execute(table.insert(), rows)
        yield copy


def _rows(conn: sa.Connection) -> dict[sa.Table, list[Any]]:
    """Each statement sees later commits, so rows are matched to those that were read before."""
    rows = {
        table: list(conn.execute(table.select()).mappings())
        for table in _COPIED
        if table is not t.dag_version
    }
    newest = [row["version_pk"] for row in rows[t.dag]]
    rows[t.dag_version] = [
        row
        for batch in batches(newest)
        for row in conn.execute(
            t.dag_version.select().where(t.dag_version.c.id.in_(batch))
        ).mappings()
    ]
    dags, assets = ({row["id"] for row in rows[table]} for table in (t.dag, t.asset))
    rows[t.dag_tag] = [row for row in rows[t.dag_tag] if row["dag_pk"] in dags]
    rows[t.asset_use] = [
        row for row in rows[t.asset_use] if row["dag_pk"] in dags and row["asset_pk"] in assets
    ]
    return {table: rows[table] for table in _COPIED}
