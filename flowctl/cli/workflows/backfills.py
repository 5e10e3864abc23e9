"""`flowctl backfill`: the backfills that exist."""

from __future__ import annotations

import click

from flowctl.actions import backfills
from flowctl.cli import output as out
from flowctl.cli import session
from flowctl.cli.workflows.backfill_progress import progress_of, see_through
from flowctl.models.queries.backfills import BACKFILLS, BackfillRecord
from flowctl.spec.errors import Conflict

_id_argument = click.argument("backfill_id", type=click.IntRange(1, 2**63 - 1))


def show(rows: list[BackfillRecord], output: str) -> None:
    records = [
        {
            "id": row.id,
            "dag_id": row.dag_id,
            "from_date": row.from_date,
            "to_date": row.to_date.replace(microsecond=0),
            "state": progress.state,
            **out.fields(progress, "total", "success", "failed", "cancelled", "running"),
            "created_by": row.created_by,
        }
        for row in rows
        for progress in [progress_of(row.id)]
    ]
    out.show(records, output)


@click.command()
@click.argument("dag_id", required=False)
@click.option("--limit", type=click.IntRange(1, 2**31), default=50, help="At most so many.")
@out.option
def list_backfills(dag_id: str | None, limit: int, output: str) -> None:
    where = {"dag_pk": session.dag(dag_id, fresh=False).id if dag_id else None}
    rows = BACKFILLS.rows(session.reader(), where, limit=limit)
    show(rows, output)


@click.command()
@_id_argument
@click.option("--max-active-runs", type=int, help="Change how many runs go at once.")
@click.option("--wait/--no-wait", default=True, help="Whether to wait for the outcome.")
def resume(backfill_id: int, max_active_runs: int | None, wait: bool) -> None:
    db, progress = session.database(), progress_of(backfill_id)
    if progress.state == "cancelled":
        raise Conflict(f"Backfill {backfill_id} was cancelled. Start another for its dates.")
    if max_active_runs is not None:
        backfills.set_max_active_runs(db, session.actor(), backfill_id, max_active_runs)
    if progress.state == "paused":
        backfills.set_paused(db, session.actor(), backfill_id, False)
    if not see_through(progress.backfill, wait, out.say):
        raise SystemExit(1)


@click.command()
@_id_argument
def pause(backfill_id: int) -> None:
    backfills.set_paused(session.database(), session.actor(), backfill_id, True)
    out.say(f"Backfill {backfill_id} is paused: {progress_of(backfill_id).sentence}")


@click.command()
@_id_argument
@click.option("--stop-running", is_flag=True, help="Also stop the runs that are under way.")
@out.yes_option
def cancel(backfill_id: int, stop_running: bool, yes: bool) -> None:
    """Fail the runs that have not begun. A later backfill of those dates runs them."""
    progress = progress_of(backfill_id)
    if progress.state in ("running", "paused"):
        out.confirm(f"{progress.sentence} Cancel the rest of backfill {backfill_id}?", yes)
    backfills.cancel(session.database(), session.actor(), backfill_id, stop_running=stop_running)
    out.say(f"Backfill {backfill_id} is cancelled: {progress_of(backfill_id).sentence}")
