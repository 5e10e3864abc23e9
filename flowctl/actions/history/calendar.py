"""A DAG's runs and gaps, day by day in its own time zone."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, tzinfo
from itertools import islice
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from flowctl.actions import backfill_plan
from flowctl.models.columns import now
from flowctl.models.database import Database
from flowctl.models.queries import dags, runs
from flowctl.models.queries.dags import DagRecord
from flowctl.models.queries.filters import Between
from flowctl.models.queries.history import calendar as queries
from flowctl.models.queries.history.calendar import DatedRun
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.runs import RUNS
from flowctl.rules import cron, timetables
from flowctl.rules.history import gaps
from flowctl.spec.errors import Invalid

MOST_TICKS = 100_000
_MOST_IN_A_WEEK = 200  # for a year to be shown at once: a little more than hourly
_MOST_OFF_SCHEDULE = 100  # runs outside the start and end dates that are looked at
_WEEK = timedelta(days=7)


class Gap(NamedTuple):
    """Logical dates in a row that have no run."""

    first: datetime
    last: datetime
    ticks: int


@dataclass
class Day:
    states: Counter[str] = field(default_factory=Counter)  # of its runs
    gaps: Counter[Gap] = field(default_factory=Counter)  # how many ticks of each fall on it


@dataclass
class Calendar:
    zone: tzinfo
    months: list[date]  # the first day of each
    days: dict[date, Day] = field(default_factory=lambda: defaultdict(Day))
    gaps: list[Gap] = field(default_factory=list)
    note: str | None = None  # why gaps could not be worked out
    changed_at: datetime | None = None  # of the last run that an earlier schedule made


def span(first: date, following: date, zone: tzinfo) -> Between:
    """From one day up to another, which is left out."""
    return Between(
        gaps.midnight(first, zone), gaps.midnight(following, zone) - timedelta.resolution
    )


def read(db: Database, reader: Reader, dag: DagRecord, last_month: date | None) -> Calendar:
    """A year, or for a busy DAG a month. By default it ends with the newest run or gap."""
    zone, newest = cron.zone(dag.schedule.timezone), _newest(reader, dag)
    last = (last_month or newest.astimezone(zone).date()).replace(day=1)
    count = 1 if _is_busy(reader, dag, newest) else 12
    calendar = Calendar(zone, [last - relativedelta(months=n) for n in reversed(range(count))])
    shown = span(calendar.months[0], last + relativedelta(months=1), zone)
    made = queries.between(reader, dag.id, shown.gte, shown.lte)
    for run in made:
        calendar.days[run.date.astimezone(zone).date()].states[run.outcome] += 1
    made = [run for run in made if not run.is_cancelled]  # their dates are still to be filled
    try:
        stretches, calendar.changed_at = _missing(db, reader, dag, made, shown)
    except Invalid as error:
        stretches, calendar.note = [], f"Gaps are not shown. {error}"
    for stretch in stretches:
        calendar.gaps.append(gap := Gap(stretch[0], stretch[-1], len(stretch)))
        for day, ticks in Counter(moment.astimezone(zone).date() for moment in stretch).items():
            calendar.days[day].gaps[gap] = ticks
    return calendar


def _newest(reader: Reader, dag: DagRecord) -> datetime:
    latest = runs.latest(reader, dag.dag_id)
    moments = [min(latest.sort_date, now())] if latest else []
    if dag.schedule.timetable.kind in ("cron", "delta"):
        moments.append(gaps.last_due(dag.schedule, now()))
    return max(moments, default=now())


def _is_busy(reader: Reader, dag: DagRecord, newest: datetime) -> bool:
    timetable, start = dag.schedule.timetable, newest - _WEEK
    ticks = gaps.dates(timetable, start, newest) if timetable.kind in ("cron", "delta") else ()
    week = {"dag_pk": dag.id, "sort_date": Between(start, newest)}
    return any(islice(ticks, _MOST_IN_A_WEEK, None)) or bool(
        RUNS.rows(reader, week, ["sort_date"], limit=1, offset=_MOST_IN_A_WEEK)
    )


def _missing(
    db: Database, reader: Reader, dag: DagRecord, made: list[DatedRun], shown: Between
) -> tuple[list[list[datetime]], datetime | None]:
    """The stretches of dates that have no run, since the last run of an earlier schedule."""
    scheduled = [run.date for run in made if run.is_by_schedule]
    listed = list(islice(_asked(db, reader, dag, scheduled, shown), MOST_TICKS + 1))
    if len(listed) > MOST_TICKS:
        raise Invalid(f"The schedule has over {MOST_TICKS:,} ticks in this time.")
    asked, covered = set(listed), set(scheduled)
    timetable, changed_at = dag.schedule.timetable, None
    if timetable.kind == "cron":
        others = sorted(covered - asked, reverse=True)[:_MOST_OFF_SCHEDULE]
        changed_at = next((run for run in others if not any(gaps.dates(timetable, run, run))), None)
        asked = {moment for moment in asked if changed_at is None or moment > changed_at}
    # A run that was started by hand on a tick's date may cover another interval.
    if by_hand := asked.intersection(run.date for run in made) - covered:
        spec = dags.spec(reader, dag)
        ranges = [(moment, moment) for moment in by_hand]
        if timetable.kind == "custom":  # each question starts a process
            ranges = [(min(by_hand), max(by_hand))]
        ticks = [tick for each in ranges for tick in backfill_plan.ticks(db, dag, spec, *each)]
        standing = runs.standing_for(reader, dag, ticks)
        covered |= by_hand.intersection(tick.start for tick in standing)
    return gaps.missing(sorted(asked), covered), changed_at


def _asked(
    db: Database, reader: Reader, dag: DagRecord, scheduled: list[datetime], shown: Between
) -> Iterable[datetime]:
    """The logical dates that have fallen due. With no start date, they begin at the first run."""
    schedule, timetable = dag.schedule, dag.schedule.timetable
    if timetable.kind in ("never", "continuous"):
        return ()
    known = queries.nearest_scheduled(reader, dag.id, shown.gte, later=False) + scheduled
    origin = schedule.start_date or next(iter(known), None)
    end = min(gaps.last_due(schedule, now()), shown.lte)
    if origin is None or (start := max(origin, shown.gte)) > end:
        return ()
    known += queries.nearest_scheduled(reader, dag.id, shown.lte, later=True)
    match timetable.kind:
        case "once":
            return [origin] if origin == start and not known else ()
        case "delta":
            delta = timetables.decode_delta(timetable.delta)
            return gaps.delta_dates(delta, origin, known, start, end)
        case "custom":
            ticks = backfill_plan.ticks(db, dag, dags.spec(reader, dag), start, end)
            return [tick.start for tick in ticks if tick.run_after <= now()]
        case _:
            return gaps.dates(timetable, start, end)
