"""Whether flowctl is making progress, in the shape of Airflow's health reply."""

from __future__ import annotations

from typing import Any

from flowctl.models.database import Database
from flowctl.models.queries import attempts, services
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.services import RunnerRecord
from flowctl.spec.errors import DatabaseFault, Unavailable
from flowctl.spec.scope import ALL_DAGS


def stuck_runners(reader: Reader) -> list[RunnerRecord]:
    """Those that have stopped storing anything, although work depends on them.

    A heartbeat is written in line with the results, so it stops when they do.
    """
    runners = services.runners(reader)
    leaders_own = [each for each in runners if each.concurrency is None][-1:]
    silent = [each for each in runners if not each.is_responsive]
    held = attempts.by_runner(reader) if silent else {}
    return [each for each in silent if each in leaders_own or each.id in held]


def report(db: Database) -> dict[str, Any]:
    reader = Reader(db, ALL_DAGS)
    try:
        lease, stuck = services.lease(reader), stuck_runners(reader)
    except (Unavailable, DatabaseFault):
        lease, stuck = None, []
    progress = lease.last_progress if lease else None
    status = _status(lease is not None and lease.scheduler_is_alive and not stuck)
    heartbeat = progress.isoformat() if progress else None
    # The scheduler also reads the DAG files and runs the triggers.
    parts = ("scheduler", "triggerer", "dag_processor")
    return {"metadatabase": {"status": _status(lease is not None)}} | {
        part: {"status": status, f"latest_{part}_heartbeat": heartbeat} for part in parts
    }


def _status(healthy: bool) -> str:
    return "healthy" if healthy else "unhealthy"
