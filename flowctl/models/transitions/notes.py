"""What people write on runs and task instances."""

from __future__ import annotations

from collections.abc import Iterable

from flowctl.models.columns import batches, now
from flowctl.models.database import Conn
from flowctl.models.schema.tables import dag_run, task_instance
from flowctl.spec.errors import Invalid

MAX_LENGTH = 10_000


def checked(note: str | None) -> str | None:
    """An empty note is none."""
    if note and len(note) > MAX_LENGTH:
        raise Invalid(f"A note may have {MAX_LENGTH:,} characters, not {len(note):,}.", "note")
    return note or None


def on_run(conn: Conn, pk: int, note: str | None) -> None:
    values = {"note": checked(note), "updated_at": now()}
    conn.execute(dag_run.update().where(dag_run.c.id == pk).values(values))


def on_tasks(conn: Conn, pks: Iterable[int], note: str | None) -> None:
    values = {"note": checked(note), "updated_at": now()}
    for batch in batches(pks):
        conn.execute(task_instance.update().where(task_instance.c.id.in_(batch)).values(values))
