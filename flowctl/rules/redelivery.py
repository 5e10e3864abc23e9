"""What becomes of an event that a consumer did not get."""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import NamedTuple

from flowctl.spec.events import Delivery

_LONGEST_PAUSE = 300
_KEEPS_PLACE_FOR = timedelta(seconds=10)


class Failure(NamedTuple):
    error: str
    outage: bool = False  # the run's later events would fail in the same way
    lacking: tuple[str, ...] = ()  # the recipients that lack it, if the others have it


class Retry(NamedTuple):
    pause: int  # seconds
    keeps_place: bool  # the run's later events still wait for it


def retry(delivery: Delivery, failure: Failure, now: datetime) -> Retry:
    """Order is kept through an outage of any length, and briefly through any other failure."""
    may_pass = not failure.lacking and now - delivery.occurred_at < _KEEPS_PLACE_FOR
    pause = min(_LONGEST_PAUSE, 2 ** min(delivery.failures, 10))
    return Retry(pause, keeps_place=failure.outage or may_pass)
