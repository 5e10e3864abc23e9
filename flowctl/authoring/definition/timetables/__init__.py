"""Airflow's timetables, as thin wrappers over `rules.timetables`."""

from flowctl.authoring.definition.timetables.base import (
    DagRunInfo,
    DataInterval,
    TimeRestriction,
    Timetable,
)
from flowctl.authoring.definition.timetables.by_assets import (
    AssetAndTimeSchedule,
    AssetOrTimeSchedule,
    AssetTriggeredTimetable,
)
from flowctl.authoring.definition.timetables.periodic import (
    CronDataIntervalTimetable,
    CronMixin,
    CronTriggerTimetable,
    DeltaDataIntervalTimetable,
    DeltaMixin,
    DeltaTriggerTimetable,
    MultipleCronTriggerTimetable,
)
from flowctl.authoring.definition.timetables.schedule import describe, from_schedule
from flowctl.authoring.definition.timetables.simple import (
    ContinuousTimetable,
    EventsTimetable,
    NullTimetable,
    OnceTimetable,
)

__all__ = [
    "AssetAndTimeSchedule",
    "AssetOrTimeSchedule",
    "AssetTriggeredTimetable",
    "ContinuousTimetable",
    "CronDataIntervalTimetable",
    "CronMixin",
    "CronTriggerTimetable",
    "DagRunInfo",
    "DataInterval",
    "DeltaDataIntervalTimetable",
    "DeltaMixin",
    "DeltaTriggerTimetable",
    "EventsTimetable",
    "MultipleCronTriggerTimetable",
    "NullTimetable",
    "OnceTimetable",
    "TimeRestriction",
    "Timetable",
    "describe",
    "from_schedule",
]
