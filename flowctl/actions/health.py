"""Whether flowctl is making progress, in the shape of Airflow's health reply."""

from __future__ import annotations

from typing import Any

from flowctl.models.database import Conn, Database, Row
from flowctl.models.transitions import attempts, services
from flowctl.spec.errors import DatabaseFault, Unavailable


def scheduler_is_alive(lease: Row) -> bool:
    """The scheduler's own loop renews the lease, so one that hangs loses it."""
    return not lease.expired and not lease.backfills_only


def stuck_runners(conn: Conn) -> list[Row]:
    """Those that have stopped storing anything, although work depends on them.

    A heartbeat is written in line with the results, so it stops when they do.
    """
    runners = services.runners(conn)
    leaders_own = [row for row in runners if row.concurrency is None][-1:]
    return [
        row
        for row in runners
        if not services.is_responsive(row)
        and (row in leaders_own or attempts.held_by(conn, row.id))
    ]


def report(db: Database) -> dict[str, Any]:
    try:
        with db.read() as conn:
            lease, stuck = services.lease(conn), stuck_runners(conn)
    except (Unavailable, DatabaseFault):
        lease, stuck = None, []
    progress = services.last_progress(lease) if lease else None
    status = _status(lease is not None and scheduler_is_alive(lease) and not stuck)
    heartbeat = progress.isoformat() if progress else None
    # The scheduler also reads the DAG files and runs the triggers.
    parts = ("scheduler", "triggerer", "dag_processor")
    return {"metadatabase": {"status": _status(lease is not None)}} | {
        part: {"status": status, f"latest_{part}_heartbeat": heartbeat} for part in parts
    }


def _status(healthy: bool) -> str:
    return "healthy" if healthy else "unhealthy"
