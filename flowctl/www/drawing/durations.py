"""How long each task took, across runs."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from flowctl.models.queries import charts
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.runs import RunRecord


class Series(NamedTuple):
    task_id: str
    seconds: list[float | None]  # one for each run; None where the task did not run
    median: float
    longest: float
    latest: float


_ORDERS: dict[str | None, Callable[[Series], float]] = {
    "median": lambda each: -each.median,
    "latest": lambda each: -each.latest,
    "longest": lambda each: -each.longest,
    "name": lambda each: 0,
}


def series(
    reader: Reader,
    runs: Sequence[RunRecord],
    search: str | None = None,
    sort: str | None = None,
    measure: str | None = None,
) -> list[Series]:
    """Durations, unless `measure` is "running". By default, the highest median comes first."""
    columns = [
        (_of_run if run.end_date else _of_run.__wrapped__)(
            reader, run.id, measure == "running", run.edition
        )
        for run in runs
    ]
    found = []
    for task_id in set().union(*columns):
        if search and search.lower() not in task_id.lower():
            continue
        seconds = [column.get(task_id) for column in columns]
        known = [each for each in seconds if each is not None]
        found.append(Series(task_id, seconds, statistics.median(known), max(known), known[-1]))
    order = _ORDERS.get(sort, _ORDERS["median"])
    return sorted(found, key=lambda each: (order(each), each.task_id))


@functools.lru_cache(maxsize=256)
def _of_run(reader: Reader, run_pk: int, running: bool, _edition: object) -> Mapping[str, float]:
    return charts.running_times(reader, run_pk) if running else charts.durations(reader, run_pk)


def elapsed(start: datetime | None, end: datetime | None) -> float | None:
    """Whole seconds while it goes on, so that a live page changes at most once a second."""
    if start is None:
        return None
    return (
        (end - start).total_seconds()
        if end
        else math.ceil((datetime.now(UTC) - start).total_seconds())
    )
