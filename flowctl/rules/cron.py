"""The instants that a cron expression names in a time zone. Answers are in UTC.

When clocks change, an expression with `*` for the hour follows real time: it fires in both copies
of a repeated hour and not in a missing one. Any other fires once: in the second copy of a repeated
hour, and as much later as the clocks jumped when its time is missing.
"""

from __future__ import annotations

import calendar
import contextlib
import copy
import functools
import itertools
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from croniter import CroniterBadDateError, croniter
from dateutil import tz

from flowctl.config import settings
from flowctl.spec.errors import Invalid, suggestion

PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}

# The answers before the first tick and after the last, when a seventh field names years.
BEGINNING = datetime(1969, 1, 1, microsecond=1, tzinfo=UTC)
END = datetime(2101, 1, 1, microsecond=1, tzinfo=UTC)

_LONGEST_CLOCK_CHANGE = timedelta(hours=3)


def zone(name: str) -> tzinfo:
    """The zone with an IANA name, or with an offset such as "+05:30"."""
    if name.upper() == "UTC":
        return UTC
    try:
        if name.startswith(("+", "-")):
            return datetime.fromisoformat(f"2000-01-01T00:00{name}").tzinfo or UTC
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise Invalid(f"{name!r} is not a time zone. Use a name such as 'Europe/Paris'.") from None


def default_zone() -> tzinfo:
    """The zone of dates that name none."""
    name = settings.current().get("core", "default_timezone")
    return tz.tzlocal() if name.lower() == "system" else zone(name)


def expand(expression: str) -> str:
    """A preset's five fields; any other expression as it is."""
    return PRESETS.get(expression.strip().lower(), expression)


@functools.lru_cache(maxsize=1024)
def _parse(expression: str) -> croniter:
    try:
        parsed = croniter(
            expand(expression),
            BEGINNING.replace(tzinfo=None),
            max_years_between_matches=END.year - BEGINNING.year,
        )
        copy.copy(parsed).get_next(datetime)
    except CroniterBadDateError:
        raise Invalid(f"The cron schedule {expression!r} names a date that never comes.") from None
    except ValueError as error:
        if expression.strip().lower() in ("none", "@none"):
            hint = " For no schedule, write None without quotes."
        else:
            hint = suggestion(expression, [*PRESETS, "@once", "@continuous"])
        cause = str(error).rstrip(".")
        raise Invalid(f"{expression!r} is not a valid cron schedule: {cause}.{hint}") from None
    return parsed


def validate(expression: str) -> None:
    """Raise Invalid unless the expression ever fires. Reads no clock."""
    _parse(expression)


@functools.lru_cache(maxsize=64)
def times_of_day(expression: str) -> list[timedelta]:
    """How long after midnight it fires, on a day when it does and the clocks do not change."""
    minutes, hours, _, _, _, *rest = _parse(expression).expanded
    fields = (hours, 24), (minutes, 60), (rest[0] if rest else [0], 60)
    values = (range(every) if given == ["*"] else map(int, given) for given, every in fields)
    return [timedelta(hours=h, minutes=m, seconds=s) for h, m, s in itertools.product(*values)]


@functools.lru_cache(maxsize=1024)
def in_words(expression: str) -> str:
    from cron_descriptor import FormatException, MissingFieldException, Options, get_description

    fields = expand(expression).split()
    if len(fields) != 5:  # cron-descriptor would take the first field for the seconds
        return expression
    minute, hour, day, month, weekday = fields
    if minute.isdecimal() and hour.isdecimal() and (days_named := _rhythm(day, month, weekday)):
        return f"{days_named} at {hour:0>2}:{minute:0>2}"
    # Cron fires when either day field matches, which cron-descriptor words as "both".
    days = [(day, weekday)] if {day, weekday} & {"*", "?"} else [(day, "*"), ("*", weekday)]
    options = Options()
    options.use_24hour_time_format = True
    options.locale_code = "en_US"
    try:
        parts = [get_description(f"{minute} {hour} {d} {month} {w}", options) for d, w in days]
    except (FormatException, MissingFieldException):
        return expression
    return either(parts)


def _rhythm(day: str, month: str, weekday: str) -> str | None:
    """The commonest choices of days, which cron-descriptor words as though they came once."""
    if month != "*":
        return None
    if day != "*":
        return f"Monthly on day {day}" if day.isdecimal() and weekday == "*" else None
    if weekday.isdecimal():
        return f"{calendar.day_name[(int(weekday) - 1) % 7]}s"
    return {"*": "Daily", "1-5": "Weekdays", "MON-FRI": "Weekdays"}.get(weekday.upper())


def either(sentences: list[str]) -> str:
    first, *rest = sentences
    return ", or ".join([first, *(_continued(text) for text in rest)])


def _continued(sentence: str) -> str:
    is_name = sentence.startswith(tuple(calendar.day_name))
    return sentence if is_name else sentence[:1].lower() + sentence[1:]


class Cron:
    def __init__(self, expression: str, timezone: tzinfo) -> None:
        self._parsed = _parse(expression)
        self._zone = timezone
        self._follows_real_time = self._parsed.expanded[1] == ["*"]

    def after(self, moment: datetime) -> datetime:
        return self._nearest(moment.astimezone(UTC), forward=True)

    def before(self, moment: datetime) -> datetime:
        return self._nearest(moment.astimezone(UTC), forward=False)

    def at_or_after(self, moment: datetime) -> datetime:
        tick = self.after(moment)
        return moment if self.before(tick) == moment.astimezone(UTC) else tick

    def at_or_before(self, moment: datetime) -> datetime:
        tick = self.before(moment)
        return moment if self.after(tick) == moment.astimezone(UTC) else tick

    def _nearest(self, moment: datetime, forward: bool) -> datetime:
        offsets = {self._offset(moment)}
        if self._follows_real_time:  # the wall clock may be about to repeat itself
            reach = _LONGEST_CLOCK_CHANGE if forward else -_LONGEST_CLOCK_CHANGE
            offsets.add(self._offset(moment + reach))
        found = [self._first(moment, offset, forward) for offset in offsets]
        return min(found) if forward else max(found)

    def _offset(self, moment: datetime) -> timedelta:
        return moment.astimezone(self._zone).utcoffset() or timedelta()

    def _first(self, moment: datetime, offset: timedelta, forward: bool) -> datetime:
        """The first tick past `moment`, reading the wall clock from `offset`."""
        ticks = (
            instant
            for wall in self._wall_times(moment.replace(tzinfo=None) + offset, forward)
            for instant in sorted(self._instants(wall), reverse=not forward)
            if (instant > moment if forward else instant < moment)
        )
        return next(ticks, END if forward else BEGINNING)

    def _wall_times(self, start: datetime, forward: bool) -> Iterator[datetime]:
        walker = copy.copy(self._parsed)
        walker.set_current(start, force=True)
        with contextlib.suppress(CroniterBadDateError):
            while True:
                yield walker.get_next(datetime) if forward else walker.get_prev(datetime)

    def _instants(self, wall: datetime) -> set[datetime]:
        first, second = (
            wall.replace(tzinfo=self._zone, fold=fold).astimezone(UTC) for fold in (0, 1)
        )
        if not self._follows_real_time:
            return {max(first, second)}
        return {first, second} if first <= second else set()
