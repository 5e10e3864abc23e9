"""Reads what an event is about."""

from __future__ import annotations

import msgspec

from flowctl.models.database import Conn
from flowctl.models.transitions import dags, runs
from flowctl.rules import jobs
from flowctl.spec.events import Event, Subject


def of(conn: Conn, event: Event) -> Subject | None:
    """None if its run or its task instance has been deleted."""
    if not (run := runs.by_pk(conn, event.run_pk)):
        return None
    ti = None
    if event.ti_pk:
        if not (task := runs.task_by_pk(conn, event.ti_pk)):
            return None
        ti = msgspec.structs.replace(runs.task_info(task), try_number=event.try_number or 0)
    file = jobs.dag_file(dags.get(conn, run.dag_id).path, dags.spec(conn, run.version_pk))
    return Subject(file, runs.run_info(run), ti)
