"""The outbox under its former names, until their users have moved to `outbox`."""

from __future__ import annotations

import json
from typing import Any

import sqlalchemy as sa

from flowctl.models.database import Conn
from flowctl.models.queries.paging import Listing
from flowctl.models.schema import tables
from flowctl.models.schema.tables import dag, dag_run, task_instance
from flowctl.models.transitions import outbox
from flowctl.spec.events import Event

owe_task, leave_attempt, release = outbox.task_ended, outbox.end_inline, outbox.release
due, settle, warn_of_loss = outbox.due, outbox.remove, outbox.warn_of_loss

_row = tables.outbox.c
FAILING = Listing(
    sa.select(*_row["id", "failures", "due_at", "error"], _row.kind.label("event"))
    .add_columns(sa.func.nullif(_row.recipients, "[]").label("mail_to"))
    .add_columns(dag.c.dag_id, dag_run.c.run_id, task_instance.c.task_id)
    .select_from(
        tables.outbox.join(dag_run)
        .join(dag)
        .outerjoin(task_instance, task_instance.c.id == _row.ti_pk)
    )
    .where(_row.failures > 0),
    order=["id"],
)


def owe(conn: Conn, run_pk: int, event: Any, reason: str, mail_to: str = "", **more: Any) -> None:
    to = {"mail": json.loads(mail_to)} if mail_to else {"callback": []}
    outbox.publish(conn, Event(event, reason, run_pk, **more), to)
