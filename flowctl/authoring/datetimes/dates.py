"""`airflow.utils.dates`, which Airflow 3 removed. Old files also import `datetime` from it."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime, timedelta

from flowctl.authoring import link
from flowctl.authoring.datetimes import timezone
from flowctl.rules import cron

cron_presets = cron.PRESETS

_UNIT_SECONDS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_MOST_DATES = 1_000_000


def days_ago(
    n: float, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0
) -> datetime:
    """Midnight, or the given time of day, `n` days before today in the default zone."""
    now = datetime.now(timezone.default_timezone())
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    link.expires(midnight + timedelta(days=1))
    today = midnight.replace(hour=hour, minute=minute, second=second, microsecond=microsecond)
    return today - timedelta(days=n)


def parse_execution_date(execution_date_str: str) -> datetime:
    return timezone.parse(execution_date_str)


def date_range(
    start_date: datetime,
    end_date: datetime | None = None,
    num: int | None = None,
    delta: str | timedelta | None = None,
) -> list[datetime]:
    """Dates `delta` apart, in order: up to `end_date`, or `num` of them (backwards if negative)."""
    if not delta:
        return []
    if end_date and num:
        raise ValueError("Give date_range an end_date or a num, not both.")
    if end_date and start_date > end_date:
        raise ValueError("The start_date of date_range is after its end_date.")
    zone = start_date.tzinfo or timezone.default_timezone()
    end = timezone.coerce_datetime(end_date or timezone.utcnow())
    local = start_date.replace(tzinfo=None)
    dates: list[datetime] = []
    while len(dates) < _MOST_DATES:
        moment = timezone.make_aware(local, zone)
        if len(dates) == abs(num) if num else moment > end:
            return sorted(dates)
        dates.append(moment)
        local = _step(local, delta, backwards=(num or 0) < 0)
    raise ValueError(f"date_range makes at most {_MOST_DATES:,} dates.")


def _step(local: datetime, delta: str | timedelta, backwards: bool) -> datetime:
    if not isinstance(delta, str):
        return local - abs(delta) if backwards else local + abs(delta)
    from croniter import croniter

    ticks = croniter(cron_presets.get(delta, delta), local)
    return ticks.get_prev(datetime) if backwards else ticks.get_next(datetime)


def infer_time_unit(time_seconds_arr: Collection[float]) -> str:
    """The largest unit of which the longest duration holds more than two."""
    if not time_seconds_arr:
        return "hours"
    longest = max(time_seconds_arr)
    return next((unit for unit, size in _UNIT_SECONDS.items() if longest > 2 * size), "seconds")


def scale_time_units(time_seconds_arr: Collection[float], unit: str) -> list[float]:
    return [seconds / _UNIT_SECONDS[unit] for seconds in time_seconds_arr]
