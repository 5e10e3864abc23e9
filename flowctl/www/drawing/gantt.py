"""When each attempt of a run waited and ran, and which tasks decided the run's length."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from flowctl.models.queries.charts import AttemptTimes, TaskTimes
from flowctl.spec.dag import DagSpec
from flowctl.www.drawing.durations import elapsed


class Bar(NamedTuple):
    """Its place is in percent of the chart's width."""

    state: str  # "wait" for the time before an attempt began
    left: float
    width: float
    seconds: float
    try_number: int
    cause: str | None


class Track(NamedTuple):
    task: TaskTimes
    bars: tuple[Bar, ...]
    is_critical: bool
    duration: float | None

    @property
    def running_time(self) -> float:
        return sum(bar.seconds for bar in self.bars if bar.state != "wait")


class Chart(NamedTuple):
    start: datetime
    seconds: float
    tracks: list[Track]


def critical_path(spec: DagSpec, ends: Mapping[str, datetime]) -> set[str]:
    """From the task that ended last, back through the upstream task that held each one up."""
    upstream = defaultdict(list)
    for task, below in spec.downstream.items():
        for other in below:
            upstream[other].append(task)
    path = set()
    # Of tasks that ended together, the one furthest downstream is taken.
    candidates = [task.task_id for task in reversed(spec.tasks) if task.task_id in ends]
    while candidates:
        last = max(candidates, key=ends.__getitem__)
        path.add(last)
        earlier = [task for task in upstream[last] if task in ends]
        candidates = [task for task in earlier if ends[task] <= ends[last]]
    return path


def _axis(seconds: float) -> float:
    """A length that holds the run, and whose fifths are round numbers."""
    unit = next(unit for unit in (3600, 60, 1, 0.001) if seconds / 5 > unit or unit < 1)
    size = 10 ** math.floor(math.log10(max(1, seconds / 5 / unit)))
    steps = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10)
    return next((end for step in steps if (end := 5 * unit * size * step) >= seconds), seconds)


def chart(
    spec: DagSpec,
    tasks: Sequence[TaskTimes],
    attempts: Sequence[AttemptTimes],
    ends: Mapping[str, datetime],
    now: datetime,
) -> Chart:
    """`ends` holds the latest end of every task that began, with `now` for one still going."""
    spans: dict[int, list[tuple[str, datetime, datetime, int, str | None]]] = defaultdict(list)
    for each in attempts:
        began, ended = each.started_at, each.ended_at or now
        mine = spans[each.ti_pk]
        mine.append(("wait", each.ready_at, began or ended, each.try_number, each.waited_for))
        if began:
            mine.append((each.state or "running", began, ended, each.try_number, each.reason))
    for task in tasks:
        if task.state == "scheduled" and task.ready_at:
            spans[task.id].append(("wait", task.ready_at, now, task.try_number + 1, task.reason))
        elif (
            task.state == "success" and task.start_date and task.end_date and task.id not in spans
        ):  # no process
            spans[task.id].append((task.state, task.start_date, task.end_date, 1, None))
    moments = [moment for mine in spans.values() for span in mine for moment in span[1:3]]
    start = min(moments, default=now)
    total = _axis((max(moments, default=now) - start).total_seconds())

    def bar(state: str, began: datetime, ended: datetime, *rest: int | str | None) -> Bar:
        offset, seconds = (began - start).total_seconds(), max(0, (ended - began).total_seconds())
        place = round(100 * offset / total, 2), round(100 * seconds / total, 2)
        return Bar._make((state, *place, seconds, *rest))

    path = critical_path(spec, ends)
    tracks = [
        Track(
            task,
            tuple(bar(*span) for span in spans[task.id]),
            task.task_id in path and (task.end_date or now) == ends[task.task_id],
            elapsed(task.start_date, task.end_date),
        )
        for task in tasks
        if task.id in spans
    ]
    return Chart(start, total, tracks)
