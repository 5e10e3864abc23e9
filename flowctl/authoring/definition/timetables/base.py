"""The interface that a user's own timetable implements."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from pendulum import DateTime

from flowctl.authoring.datetimes.timezone import convert_to_utc
from flowctl.rules.timetables import Rule, build
from flowctl.spec.dag import TimetableSpec
from flowctl.spec.records import Tick


class DataInterval(NamedTuple):
    start: DateTime
    end: DateTime

    @classmethod
    def exact(cls, at: DateTime) -> DataInterval:
        return cls(at, at)


class TimeRestriction(NamedTuple):
    """The start and end dates of a DAG and its tasks, both inclusive."""

    earliest: DateTime | None
    latest: DateTime | None
    catchup: bool


class DagRunInfo(NamedTuple):
    run_after: DateTime
    data_interval: DataInterval
    # Airflow 3's timetables pass these as None; there are no partitions.
    partition_date: None = None
    partition_key: None = None

    @classmethod
    def exact(cls, at: DateTime) -> DagRunInfo:
        return cls(at, DataInterval(at, at))

    @classmethod
    def interval(cls, start: DateTime, end: DateTime) -> DagRunInfo:
        return cls(end, DataInterval(start, end))

    @property
    def logical_date(self) -> DateTime:
        return self.data_interval.start


class Timetable:
    """Says when a DAG runs. A subclass writes the two methods that raise NotImplementedError."""

    description: str = ""
    periodic: bool = True
    can_be_scheduled: bool = True
    active_runs_limit: int | None = None
    run_ordering: Sequence[str] = ("data_interval_end", "logical_date")

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        """The run after the last scheduled one, or None if there will be no more."""
        raise NotImplementedError(f"{type(self).__name__} must define next_dagrun_info.")

    def infer_manual_data_interval(self, *, run_after: DateTime) -> DataInterval:
        """The data interval of a run that was triggered by hand."""
        raise NotImplementedError(f"{type(self).__name__} must define infer_manual_data_interval.")

    @property
    def summary(self) -> str:
        return type(self).__name__

    def validate(self) -> None:
        """Raise if the timetable cannot work. Called when its DAG is made."""

    def serialize(self) -> dict[str, Any]:
        return {}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls(**data)

    def generate_run_id(self, *, run_type: Any, **dates: Any) -> str:
        return f"{run_type}__{(dates.get('logical_date') or dates['run_after']).isoformat()}"


class BuiltIn(Timetable):
    """A timetable that the scheduler can follow from its spec, without the DAG's code."""

    def to_spec(self) -> TimetableSpec:
        raise NotImplementedError

    def _rule(self) -> Rule:
        return build(self.to_spec())

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = None
        if last_automated_data_interval is not None:
            start, end = last_automated_data_interval
            last = Tick(start=start, end=end, run_after=end)
        tick = self._rule().next_tick(last, *restriction, datetime.now(UTC))
        return (
            None
            if tick is None
            else DagRunInfo.interval(convert_to_utc(tick.start), convert_to_utc(tick.end))
        )

    def infer_manual_data_interval(self, run_after: DateTime) -> DataInterval:
        return DataInterval(*map(convert_to_utc, self._rule().manual_interval(run_after)))

    @property
    def summary(self) -> str:
        return self.to_spec().summary

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, BuiltIn):
            return NotImplemented
        return (type(self), self.serialize()) == (type(other), other.serialize())

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.summary})"
