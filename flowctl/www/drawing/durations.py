"""How long each task took, across runs."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Mapping, Sequence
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


def series(reader: Reader, runs: Sequence[RunRecord]) -> list[Series]:
    """The slowest task first. A mapped task lasts from its first start to its last end."""
    columns = [
        (_of_run if run.end_date else _of_run.__wrapped__)(
            reader, run.id, (run.revision, run.end_date)
        )
        for run in runs
    ]
    found = []
    for task_id in set().union(*columns):
        seconds = [column.get(task_id) for column in columns]
        known = [each for each in seconds if each is not None]
        found.append(Series(task_id, seconds, statistics.median(known), max(known), known[-1]))
    return sorted(found, key=lambda each: (-each.median, each.task_id))


@functools.lru_cache(maxsize=256)
def _of_run(reader: Reader, run_pk: int, _edition: object) -> Mapping[str, float]:
    return charts.task_seconds(reader, run_pk)
