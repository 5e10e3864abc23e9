"""Whether flowctl is making progress, in the shape of Airflow's health reply."""

from __future__ import annotations

from typing import Any

from flowctl.models import services
from flowctl.models.database import Database, Row
from flowctl.spec.errors import Unavailable


def scheduler_is_alive(lease: Row) -> bool:
    """The scheduler's own loop renews the lease, so one that hangs loses it."""
    return not lease.expired and not lease.backfills_only


def report(db: Database) -> dict[str, Any]:
    try:
        with db.read() as conn:
            lease = services.lease(conn)
    except Unavailable:
        lease = None
    progress = services.last_progress(lease) if lease else None
    status = _status(lease is not None and scheduler_is_alive(lease))
    heartbeat = progress.isoformat() if progress else None
    # The scheduler also reads the DAG files and runs the triggers.
    parts = ("scheduler", "triggerer", "dag_processor")
    return {"metadatabase": {"status": _status(lease is not None)}} | {
        part: {"status": status, f"latest_{part}_heartbeat": heartbeat} for part in parts
    }


def _status(healthy: bool) -> str:
    return "healthy" if healthy else "unhealthy"
