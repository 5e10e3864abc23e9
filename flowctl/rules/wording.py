"""Counts, lists, times and sizes, as they stand in a sentence."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], shown: int = 3, unnamed: int = 0) -> str:
    """For example "a, b, c and 4 more". The `unnamed` come after those."""
    if unnamed or len(names) > shown + 1:
        names = [*names[:shown], f"{len(names[shown:]) + unnamed:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def moment(when: datetime, zone: tzinfo = UTC) -> str:
    with suppress(OverflowError):  # the first or the last day of the calendar
        when = when.astimezone(zone)
    return f"{when:%Y-%m-%d %H:%M:%S %Z}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24} days"
    parts = ((hours, "h"), (minutes, "min")) if hours else ((minutes, "min"), (rest, "s"))
    return " ".join(f"{number} {unit}" for number, unit in parts if number)


def size(number: int) -> str:
    return f"{number / 1e9:.1f} GB" if number >= 1e9 else f"{number / 1e6:.0f} MB"
