"""The audit log."""

from __future__ import annotations

from datetime import datetime

from flowctl.models.queries.listing import Listing
from flowctl.models.queries.reader import Record
from flowctl.models.schema.tables import audit


class AuditRecord(Record, frozen=True):
    id: int
    created_at: datetime
    actor: str
    via: str
    event: str
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    detail: str | None  # a JSON object


ENTRIES = Listing(AuditRecord, audit, order=["-id"])
