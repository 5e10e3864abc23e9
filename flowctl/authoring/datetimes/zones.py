"""Tells which zone a `tzinfo` is, whichever library made it."""

from __future__ import annotations

import os
import re
from datetime import UTC, datetime, timedelta, tzinfo

import pendulum
from pendulum.tz.local_timezone import get_local_timezone

_ZONE_FOLDER = re.compile(r".*zoneinfo[^/]*/(?:posix/|right/)?")


def iana_name(zone: tzinfo | None) -> str | None:
    """From pendulum, zoneinfo, pytz or dateutil. None for an offset, or for rules with no name."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    path = str(getattr(zone, "_filename", ""))
    if type(zone).__name__ == "tzlocal" or os.path.basename(path) == "localtime":
        return iana_name(get_local_timezone())
    name = _ZONE_FOLDER.sub("", path)
    return name if name and not os.path.isabs(name) else None


def _fixed_offset(zone: tzinfo) -> timedelta | None:
    """None if the zone's clocks change."""
    year = datetime.now(UTC).year
    winter, summer = (zone.utcoffset(datetime(year, month, 1)) for month in (1, 7))
    return winter if winter == summer else None


def as_pendulum(zone: tzinfo) -> tzinfo:
    """The same rules as pendulum's type, or else as they came."""
    if isinstance(zone, pendulum.Timezone | pendulum.FixedTimezone):
        return zone
    if name := iana_name(zone):
        return pendulum.timezone(name)
    if (offset := _fixed_offset(zone)) is None:
        return zone
    return pendulum.timezone(int(offset.total_seconds())) if offset else pendulum.UTC


def zone_name(zone: str | tzinfo) -> str:
    """The form that `rules.cron.zone` reads."""
    if isinstance(zone, str):
        return zone
    if name := iana_name(zone):
        return name
    if (offset := _fixed_offset(zone)) is None:
        raise ValueError(
            f"the time zone {zone!r} has summer time but no name, so a schedule cannot follow it."
            " Use one such as ZoneInfo('Europe/Paris')."
        )
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    return f"{'-' if offset.days < 0 else '+'}{hours:02}:{minutes:02}" if offset else "UTC"
