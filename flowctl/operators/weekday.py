"""Branching on, and waiting for, a day of the week."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from flowctl.authoring.datetimes import timezone
from flowctl.authoring.definition.branching import BaseBranchOperator, Branches
from flowctl.authoring.definition.sensor import StatelessSensor
from flowctl.authoring.runtime.context import Context
from flowctl.operators.temporal import run_date
from flowctl.spec.errors import suggestion


class WeekDay(IntEnum):
    MONDAY = 1
    TUESDAY = 2
    WEDNESDAY = 3
    THURSDAY = 4
    FRIDAY = 5
    SATURDAY = 6
    SUNDAY = 7

    @classmethod
    def convert(cls, day: str | WeekDay) -> WeekDay:
        if isinstance(day, WeekDay):
            return day
        found = cls.__members__.get(str(day).strip().upper())
        if found is None:
            hint = suggestion(str(day), [name.title() for name in cls.__members__])
            raise ValueError(f"{day!r} is not the name of a day of the week.{hint}")
        return found

    @classmethod
    def get_weekday_number(cls, week_day_str: str) -> WeekDay:
        return cls.convert(week_day_str)

    @classmethod
    def validate_week_day(cls, week_day: Days) -> set[WeekDay]:
        if isinstance(week_day, str) or not isinstance(week_day, Iterable):
            return {cls.convert(week_day)}
        return {cls.convert(day) for day in week_day}


Days = str | WeekDay | Iterable[str | WeekDay]


class BranchDayOfWeekOperator(BaseBranchOperator):
    """Branches on the day of the week.

    Judges today in the DAG's zone, or the logical date in UTC.
    """

    def __init__(
        self,
        *,
        follow_task_ids_if_true: Branches,
        follow_task_ids_if_false: Branches,
        week_day: Days,
        use_task_logical_date: bool = False,
        use_task_execution_day: bool = False,  # the name before Airflow 2.4
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.follow_task_ids_if_true = follow_task_ids_if_true
        self.follow_task_ids_if_false = follow_task_ids_if_false
        self.week_day = week_day
        self.use_task_logical_date = use_task_logical_date or use_task_execution_day
        self._days = WeekDay.validate_week_day(week_day)

    def choose_branch(self, context: Context) -> Branches:
        if self.use_task_logical_date:
            moment = run_date(context)
        else:
            moment = timezone.utcnow().astimezone(self.dag.timezone)
        matches = moment.isoweekday() in self._days
        return self.follow_task_ids_if_true if matches else self.follow_task_ids_if_false


class DayOfWeekSensor(StatelessSensor):
    """Waits for a day of the week. Judges today, or the logical date, in UTC."""

    def __init__(
        self,
        *,
        week_day: Days,
        use_task_logical_date: bool = False,
        use_task_execution_day: bool = False,  # the name before Airflow 2.4
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.week_day = week_day
        self.use_task_logical_date = use_task_logical_date or use_task_execution_day
        self._days = WeekDay.validate_week_day(week_day)

    def poke(self, context: Context) -> bool:
        moment = run_date(context) if self.use_task_logical_date else timezone.utcnow()
        return moment.isoweekday() in self._days

    def waiting_for(self, context: Context) -> str:
        days = " or ".join(day.name.title() for day in sorted(self._days))
        return f"the logical date to be a {days}" if self.use_task_logical_date else days
