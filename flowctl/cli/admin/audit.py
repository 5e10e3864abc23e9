"""`flowctl audit`."""

from __future__ import annotations

import json
from datetime import datetime

import click

from flowctl.cli import dates, session
from flowctl.cli import output as out
from flowctl.models.queries.audit import ENTRIES
from flowctl.models.queries.filters import Between, Like


@click.command()
@click.argument("dag_id", required=False)
@click.option("--user", help="Only what this person did.")
@click.option("--event", help="Only events whose name holds this text.")
@click.option("--run-id", help="Only what was done to this run.")
@click.option("--task-id", help="Only what was done to this task, alone or among others.")
@click.option("--key", help="Only this variable, connection, pool, XCom, asset or user.")
@click.option("--since", type=dates.DATE, help="Only from this date.")
@click.option("--until", type=dates.END_DATE, help="Only up to this date.")
@click.option("--limit", type=click.IntRange(1, 2**31), default=50, help="At most so many (50).")
@out.option
def audit(
    dag_id: str | None,
    user: str | None,
    event: str | None,
    run_id: str | None,
    task_id: str | None,
    key: str | None,
    since: datetime | None,
    until: datetime | None,
    limit: int,
    output: str,
) -> None:
    """List who did what, from the terminal, the pages and the API, newest first."""
    where = {
        "dag_id": dag_id,
        "run_id": run_id,
        "task_id": task_id,
        "key": key,
        "actor": user,
        "event": Like(event) if event else None,
        "created_at": Between(since, until),
    }
    rows = ENTRIES.rows(session.reader(), where, limit=limit)
    records = (
        {
            "when": row.created_at.replace(microsecond=0) if output == "table" else row.created_at,
            "user": row.actor,
            **out.fields(row, "via", "event", "dag_id", "run_id", "task_id"),
            "detail": json.loads(row.detail or "null"),
        }
        for row in rows
    )
    out.show(records, output)
