"""Waiting for a moment. These sensors wake when it comes, whatever their `poke_interval`."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Sequence
from datetime import datetime, time, timedelta
from typing import Any

from flowctl.authoring.datetimes import timezone
from flowctl.authoring.definition.sensor import StatelessSensor, is_deferrable
from flowctl.authoring.runtime.context import Context
from flowctl.authoring.runtime.triggers import BaseTrigger, TaskSuccessEvent, TriggerEvent


def as_moment(name: str, value: object) -> datetime:
    """A date, or the text that a template made of one, in UTC."""
    if isinstance(value, str):
        try:
            value = timezone.parse(value.strip())
        except (ValueError, OverflowError):
            raise ValueError(f"{name} must be a date and time, not {value!r}.") from None
    if not isinstance(value, datetime):
        raise TypeError(f"{name} must be a datetime or text, not {type(value).__name__}.")
    return timezone.convert_to_utc(value)


def run_date(context: Context) -> datetime:
    """The logical date or, for a run that has none, the time that it was due."""
    moment: datetime = context.get("logical_date") or context["dag_run"].run_after
    return timezone.convert_to_utc(moment)


def _as_length(value: timedelta | int | str) -> timedelta:
    return value if isinstance(value, timedelta) else timedelta(minutes=int(value))


def _seconds_until(moment: datetime) -> float:
    return moment.timestamp() - timezone.utcnow().timestamp()


class DateTimeTrigger(BaseTrigger):
    def __init__(
        self,
        moment: datetime | None = None,
        *,
        target_time: datetime | str | None = None,
        end_from_trigger: bool = False,
    ) -> None:
        super().__init__()
        if isinstance(moment, datetime) and timezone.is_naive(moment):
            raise ValueError(f"A trigger's moment needs a time zone, and {moment} has none.")
        self.moment = as_moment("moment", moment or target_time)
        self.end_from_trigger = end_from_trigger
        self.reason = f"waiting for {self.moment.isoformat(timespec='seconds')}"

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"moment": self.moment, "end_from_trigger": self.end_from_trigger}
        return f"{__name__}.DateTimeTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        from flowctl.operators import alarms  # only the trigger host needs asyncio

        await alarms.sleep_until(self.moment.timestamp())
        yield TaskSuccessEvent() if self.end_from_trigger else TriggerEvent(self.moment)


class TimeDeltaTrigger(DateTimeTrigger):
    def __init__(self, delta: timedelta, *, end_from_trigger: bool = False) -> None:
        super().__init__(timezone.utcnow() + delta, end_from_trigger=end_from_trigger)


class _MomentSensor(StatelessSensor):
    _always_defers = False
    _deferral_times_out = False

    def __init__(
        self,
        *,
        deferrable: bool | None = None,
        end_from_trigger: bool = False,
        start_from_trigger: bool = False,  # saves nothing where a task starts in milliseconds
        trigger_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.deferrable = self._always_defers or is_deferrable(deferrable)
        self.end_from_trigger = end_from_trigger

    def _target(self, context: Context) -> datetime:
        raise NotImplementedError

    def poke(self, context: Context) -> bool:
        return _seconds_until(self._target(context)) <= 0

    def waiting_for(self, context: Context) -> str:
        return self._target(context).isoformat(timespec="seconds")

    def _next_poke_delay(self, context: Context, pokes: int, waited: float) -> float:
        usual = super()._next_poke_delay(context, pokes, waited)
        if not self._is_stateless():
            return usual
        left = max(_seconds_until(self._target(context)), 0)
        return left if waited + left <= self.timeout else min(left, usual)

    def execute(self, context: Context) -> Any:
        if not self.deferrable:
            return super().execute(context)
        trigger = DateTimeTrigger(self._target(context), end_from_trigger=self.end_from_trigger)
        return self._defer_until(trigger, context, timed=self._deferral_times_out)


class DateTimeSensor(_MomentSensor):
    """Waits until `target_time`."""

    template_fields: Sequence[str] = ("target_time",)

    def __init__(self, *, target_time: str | datetime, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_time = target_time

    def _target(self, context: Context) -> datetime:
        return as_moment("target_time", self.target_time)


class DateTimeSensorAsync(DateTimeSensor):
    _always_defers = True


class TimeSensor(_MomentSensor):
    """Waits until a time of day, in the DAG's zone, on the day that the try starts."""

    def __init__(self, *, target_time: time, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(target_time, time):
            raise TypeError(f"target_time must be a datetime.time, not {target_time!r}.")
        self.target_time = target_time

    def _target(self, context: Context) -> datetime:
        zone = self.target_time.tzinfo or self.dag.timezone
        day = context["ti"].start_date.astimezone(zone).date()
        wall = datetime.combine(day, self.target_time.replace(tzinfo=None))
        return timezone.make_aware(wall, zone)


class TimeSensorAsync(TimeSensor):
    _always_defers = True


class TimeDeltaSensor(_MomentSensor):
    """Waits until `delta` (a timedelta, or minutes) after the end of the run's data interval."""

    template_fields: Sequence[str] = ("delta",)
    _deferral_times_out = True

    def __init__(self, *, delta: timedelta | int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.delta = delta

    def _target(self, context: Context) -> datetime:
        base: datetime = context.get("data_interval_end") or context["dag_run"].run_after
        return base + _as_length(self.delta)

    def execute(self, context: Context) -> Any:
        if self.deferrable and _seconds_until(self._target(context)) < 0:
            return True
        return super().execute(context)


class TimeDeltaSensorAsync(TimeDeltaSensor):
    _always_defers = True


class WaitSensor(_MomentSensor):
    """Waits for `time_to_wait` (a timedelta, or minutes) from the start of the try."""

    template_fields: Sequence[str] = ("time_to_wait",)

    def __init__(self, time_to_wait: timedelta | int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.time_to_wait = time_to_wait
        self.timeout = math.inf  # the wait is the task's whole work

    def _target(self, context: Context) -> datetime:
        started: datetime = context["ti"].start_date
        return started + _as_length(self.time_to_wait)
