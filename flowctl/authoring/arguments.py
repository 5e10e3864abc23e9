"""Checks and converts the values that DAGs and tasks are given. `owner` starts each error."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from datetime import date, datetime, time, timedelta
from typing import Any

import pendulum

from flowctl.authoring.datetimes import timezone
from flowctl.authoring.datetimes.version_dates import dated
from flowctl.authoring.scope import current_dialect
from flowctl.spec.dag import MAX_ID_LENGTH
from flowctl.spec.errors import suggestion
from flowctl.spec.states import TriggerRule

_ID = re.compile(r"[\w.-]+")
_LARGEST_COUNT = 2**31 - 1  # what an integer column holds
_TRIGGER_RULES = {name.lower(): rule for name, rule in TriggerRule.__members__.items()}


def validate_key(key: object, max_length: int = MAX_ID_LENGTH, *, what: str = "id") -> str:
    if not isinstance(key, str):
        raise TypeError(f"a {what} must be a string, not {key!r}.")
    if len(key) > max_length:
        raise ValueError(
            f"{what} {key[:40]!r}... has {len(key)} characters; the limit is {max_length}."
        )
    if not _ID.fullmatch(key):
        raise ValueError(f"{what} {key!r} may hold only letters, digits, '_', '-' and '.'.")
    return str.__str__(key)  # a member of a str enum becomes its value


def unknown(owner: str, name: str, known: Iterable[str]) -> TypeError:
    return TypeError(f"{owner} has no argument {name!r}.{suggestion(name, known)}")


def moment(owner: str, name: str, value: Any, zone: Any = None) -> datetime | None:
    """In UTC. A value that names no zone is in `zone`, or else in the default one."""
    if value is not None and not (
        type(value) is pendulum.DateTime and value.tzinfo is pendulum.UTC
    ):
        value = timezone.convert_to_utc(local_moment(owner, name, value, zone))
    converted: datetime | None = dated(value, current_dialect())
    return converted


def local_moment(owner: str, name: str, value: Any, zone: Any = None) -> datetime:
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time())
    if not isinstance(value, str):
        raise TypeError(f"{owner}: {name} must be a datetime, not {value!r}.")
    try:
        parsed: datetime = timezone.parse(value, zone, strict=True)
    except ValueError:
        raise ValueError(f"{owner}: {name} {value!r} is not a date like '2024-01-31'.") from None
    return parsed


def duration(owner: str, name: str, value: Any) -> timedelta | None:
    """A timedelta, or a number of seconds."""
    if value is None or isinstance(value, timedelta):
        return value
    if not isinstance(value, int | float):
        raise TypeError(f"{owner}: {name} must be a timedelta or seconds, not {value!r}.")
    return timedelta(seconds=value)


def count(owner: str, name: str, value: Any, least: int = 0) -> int:
    """A whole number. Text is taken too, since it often comes from a Variable."""
    try:
        number = int(value)
    except (TypeError, ValueError, OverflowError):
        raise TypeError(f"{owner}: {name} must be a whole number, not {value!r}.") from None
    if number < least:
        raise ValueError(f"{owner}: {name} must be {least} or more, not {value!r}.")
    return min(number, _LARGEST_COUNT)


def trigger_rule(owner: str, value: Any) -> TriggerRule:
    if isinstance(value, str) and value in _TRIGGER_RULES:
        return _TRIGGER_RULES[value]
    hint = (
        suggestion(str(value), map(str, TriggerRule))
        or f" The rules are: {', '.join(TriggerRule)}."
    )
    raise ValueError(f"{owner}: there is no trigger rule {value!r}.{hint}")


def as_list(value: Any) -> list[Any]:
    """Nothing, one thing or several, as a list."""
    if not value:
        return []
    return list(value) if isinstance(value, Collection) and not isinstance(value, str) else [value]
