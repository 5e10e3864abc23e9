"""The logical dates that a schedule has asked for, and the stretches of them that have no run."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from itertools import groupby

from flowctl.rules import cron, timetables
from flowctl.spec.dag import Schedule, TimetableSpec

_DAY = timedelta(days=1)


def midnight(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time(), zone).astimezone(UTC)


def last_due(schedule: Schedule, now: datetime) -> datetime:
    """No later logical date has been asked for yet: a run may wait for its interval to end."""
    due = now
    if schedule.timetable.kind in ("cron", "delta"):
        due, _ = timetables.build(schedule.timetable).manual_interval(now)
    return min(due, schedule.end_date or due)


def dates(timetable: TimetableSpec, start: datetime, end: datetime) -> Iterator[datetime]:
    """From `start` to `end`, both included. Those of several cron expressions are in no order."""
    if timetable.kind != "cron" or timetable.interval:
        yield from (tick.start for tick in timetables.ticks_between(timetable, start, end))
        return
    zone = cron.zone(timetable.timezone)
    for expression in timetable.crons:
        steps = cron.Cron(expression, zone)
        first = steps.at_or_after(start)
        while first <= end:
            day = first.astimezone(zone).date()
            opens, closes = midnight(day, zone), midnight(day + _DAY, zone)
            # A month of minutes is too many to walk, and all days of 24 hours are alike.
            if closes - opens == _DAY:
                moments = [opens + offset for offset in cron.times_of_day(expression)]
            else:
                moments = _walked(expression, timetable.timezone, opens, closes)
            yield from (moment for moment in moments if start <= moment <= end)
            first = steps.after(closes - timedelta(seconds=1))


@functools.lru_cache(maxsize=64)
def _walked(expression: str, zone: str, opens: datetime, closes: datetime) -> list[datetime]:
    steps = cron.Cron(expression, cron.zone(zone))
    moments = [steps.after(opens - _DAY / 8)]  # the clocks may change at midnight
    while moments[-1] < closes:
        moments.append(steps.after(moments[-1]))
    return [moment for moment in moments[:-1] if moment >= opens]


def delta_dates(
    delta: timetables.Delta,
    origin: datetime,
    made: Sequence[datetime],
    start: datetime,
    end: datetime,
) -> Iterator[datetime]:
    """The dates of the runs that were `made`, and of each whole step that fits between them.

    Such a schedule counts from `origin` and then from its last run, so a pause may shift it.
    """
    yield from (moment for moment in made if start <= moment <= end)
    for moment, following in zip(
        [origin, *(run + delta for run in made)], [*made, None], strict=True
    ):
        if isinstance(delta, timedelta) and moment < start:
            moment += (start - moment) // delta * delta
        while moment <= end and (following is None or moment + delta <= following):
            if moment >= start:
                yield moment
            moment += delta


def missing(asked: Sequence[datetime], covered: Collection[datetime]) -> list[list[datetime]]:
    """Each stretch of the sorted dates in which none has a run."""
    return [list(stretch) for has, stretch in groupby(asked, covered.__contains__) if not has]
