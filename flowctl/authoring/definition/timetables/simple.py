"""Timetables with no period: never, once, continuously, and on listed dates."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from flowctl.authoring.datetimes import timezone
from flowctl.authoring.definition.timetables.base import BuiltIn
from flowctl.spec.dag import TimetableSpec


class NullTimetable(BuiltIn):
    periodic = False
    can_be_scheduled = False

    def to_spec(self) -> TimetableSpec:
        return TimetableSpec()


class OnceTimetable(BuiltIn):
    periodic = False

    def to_spec(self) -> TimetableSpec:
        return TimetableSpec(kind="once", summary="@once")


class ContinuousTimetable(BuiltIn):
    periodic = False
    active_runs_limit = 1

    def to_spec(self) -> TimetableSpec:
        return TimetableSpec(kind="continuous", summary="@continuous")


class EventsTimetable(BuiltIn):
    def __init__(
        self,
        event_dates: Iterable[datetime],
        restrict_to_events: bool = False,
        presorted: bool = False,  # they are sorted either way
        description: str | None = None,
    ) -> None:
        self.event_dates = sorted(map(timezone.convert_to_utc, event_dates))
        self.restrict_to_events = restrict_to_events
        self.description = description or ""

    def serialize(self) -> dict[str, Any]:
        return {
            "event_dates": self.event_dates,
            "restrict_to_events": self.restrict_to_events,
            "description": self.description,
        }

    def to_spec(self) -> TimetableSpec:
        return TimetableSpec(
            kind="events",
            summary=self.description or f"{len(self.event_dates)} events",
            description=self.description,
            events=[timezone.plain_utc(date) for date in self.event_dates],
            restrict_to_events=self.restrict_to_events,
        )
