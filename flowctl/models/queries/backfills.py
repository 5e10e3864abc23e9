"""Backfills."""

from __future__ import annotations

from collections import Counter
from datetime import datetime

import sqlalchemy as sa

from flowctl.models.queries.dags import DISPLAY_NAME
from flowctl.models.queries.listing import Listing
from flowctl.models.queries.reader import Reader, Record
from flowctl.models.schema.tables import backfill, dag
from flowctl.models.transitions.backfills import uncounted
from flowctl.spec.errors import NotFound


class BackfillRecord(Record, frozen=True):
    id: int
    dag_pk: int
    dag_id: str
    dag_display_name: str
    from_date: datetime
    to_date: datetime
    reprocess: str
    backwards: bool
    max_active_runs: int
    only_tasks: str | None  # a JSON list
    conf: str  # JSON, with its secrets in the clear
    is_paused: bool
    created_by: str | None
    created_at: datetime
    cancelled_at: datetime | None
    completed_at: datetime | None
    tally: str | None


BACKFILLS = Listing(
    BackfillRecord,
    backfill.join(dag),
    order=["-id"],
    fields={
        "dag_id": dag.c.dag_id,
        "dag_display_name": DISPLAY_NAME,
        "active": backfill.c.completed_at.is_(None) & backfill.c.cancelled_at.is_(None),
    },
)


def get(reader: Reader, pk: int) -> BackfillRecord:
    if found := BACKFILLS.first(reader, {"id": pk}):
        return found
    raise NotFound(f"There is no backfill {pk}.")


def run_counts(reader: Reader, pk: int) -> Counter[str]:
    """By state, with "cancelled" apart from "failed"."""
    row = BACKFILLS.first(reader, {"id": pk})
    counts, runs = uncounted(pk, row.tally if row else None)
    query = sa.select(runs.c.outcome, sa.func.count()).group_by(runs.c.outcome)
    for outcome, count in reader.rows(query):
        counts[outcome] += count
    return counts
