"""The dates of a DAG's runs, read through the index on its dates."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from flowctl.models.queries.filters import flag
from flowctl.models.queries.reader import Reader
from flowctl.models.schema.tables import dag_run
from flowctl.models.transitions.backfills import CANCELLED, OUTCOME, WAS_CANCELLED
from flowctl.spec.states import RunType

_run = dag_run.c
_BY_SCHEDULE = _run.run_type.in_([RunType.SCHEDULED, RunType.BACKFILL])


class DatedRun(NamedTuple):
    """Not a Record, since a month may have 45,000."""

    date: datetime
    outcome: str
    is_by_schedule: bool  # or by a backfill

    @property
    def is_cancelled(self) -> bool:
        return self.outcome == CANCELLED


def between(reader: Reader, dag_pk: int, start: datetime, end: datetime) -> list[DatedRun]:
    """Oldest first."""
    query = sa.select(_run.sort_date, OUTCOME, flag(_BY_SCHEDULE)).order_by(_run.sort_date)
    query = query.where(_run.dag_pk == dag_pk, _run.sort_date.between(start, end))
    return [DatedRun(*row) for row in reader.rows(query)]


def nearest_scheduled(
    reader: Reader, dag_pk: int, moment: datetime, *, later: bool
) -> list[datetime]:
    """The date of the scheduled or backfilled run just before a moment or after it, if any."""
    query = sa.select(_run.sort_date).where(_run.dag_pk == dag_pk, _BY_SCHEDULE, ~WAS_CANCELLED)
    if later:
        return reader.column(query.where(_run.sort_date > moment).order_by(_run.sort_date).limit(1))
    earlier = query.where(_run.sort_date < moment).order_by(_run.sort_date.desc())
    return reader.column(earlier.limit(1))
