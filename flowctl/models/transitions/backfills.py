"""Backfills. Each is a row, and the runs that name it."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa

from flowctl.models.columns import now
from flowctl.models.database import Conn
from flowctl.models.schema.tables import backfill, dag, dag_run
from flowctl.models.secrets import kept_secrets
from flowctl.models.transitions import inbox


def lock_dag(conn: Conn, dag_pk: int) -> None:
    """Two backfills of a DAG are never planned at once."""
    conn.execute(sa.select(dag.c.id).where(dag.c.id == dag_pk).with_for_update(key_share=True))


def create(conn: Conn, dag_pk: int, **values: Any) -> int:
    kept_secrets.keep_standing_in(conn, values["conf"])
    made = conn.execute(backfill.insert(), values | {"dag_pk": dag_pk, "created_at": now()})
    inbox.post(conn, "dag", [dag_pk])
    return int(made.inserted_primary_key[0])  # type: ignore[index]


def update(conn: Conn, pk: int, dag_pk: int, **values: Any) -> None:
    conn.execute(backfill.update().where(backfill.c.id == pk).values(values))
    inbox.post(conn, "dag", [dag_pk])


def adopt(conn: Conn, run_pk: int, **values: Any) -> None:
    """Set the columns that make an existing run part of a backfill. Clear the run next."""
    conn.execute(dag_run.update().where(dag_run.c.id == run_pk).values(values))
