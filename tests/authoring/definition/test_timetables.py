from datetime import UTC, datetime, timedelta, timezone
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pendulum
import pytest
from dateutil import tz
from dateutil.relativedelta import relativedelta

from flowctl.authoring.datetimes.zones import zone_name
from flowctl.authoring.definition.assets import Asset
from flowctl.authoring.definition.timetables import (
    AssetAndTimeSchedule,
    AssetOrTimeSchedule,
    AssetTriggeredTimetable,
    CronDataIntervalTimetable,
    CronTriggerTimetable,
    DagRunInfo,
    DeltaTriggerTimetable,
    EventsTimetable,
    MultipleCronTriggerTimetable,
    Timetable,
    describe,
    from_schedule,
)
from flowctl.authoring.exceptions import AirflowTimetableInvalid
from flowctl.host import ticks
from flowctl.rules.dialects.versions import dialect
from flowctl.spec.jobs import DagFile, TicksJob

A, B = Asset("a"), Asset("b")
DAILY = CronTriggerTimetable("@daily", timezone="UTC")
FRIDAY = datetime(2024, 1, 5, tzinfo=UTC)


def spec_of(schedule, version=3):
    return describe(from_schedule(schedule, pendulum.UTC, dialect(version)))[0]


def ask(timetable, limit=3):
    job = TicksJob(
        file=DagFile(path="own.py", airflow_version=3),
        dag_id="own",
        last=None,
        earliest=FRIDAY,
        latest=None,
        catchup=True,
        limit=limit,
    )
    return ticks.run(job, SimpleNamespace(timetable=timetable))


@pytest.mark.parametrize("schedule", ["@daily", timedelta(days=1)])
def test_the_version_decides_between_intervals_and_moments(schedule):
    assert spec_of(schedule, 2).data_intervals
    assert not spec_of(schedule, 3).data_intervals


def test_the_version_decides_whether_asset_events_share_a_run():
    assert spec_of([A], 2).batch_asset_events
    assert not spec_of([A], 3).batch_asset_events
    assert spec_of([A, B], 3).batch_asset_events


def test_assets_combine_with_times():
    either = spec_of(AssetOrTimeSchedule(timetable=DAILY, datasets=[A]))
    both = spec_of(AssetAndTimeSchedule(timetable=DAILY, assets=A))
    assert (either.crons, either.wait_for_assets) == (["0 0 * * *"], False)
    assert (both.crons, both.wait_for_assets) == (["0 0 * * *"], True)


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        ("0 0 * *", "not a valid cron schedule"),
        (timedelta(0), "positive length"),
        (relativedelta(hour=6), "positive length"),
        (60, "not a schedule"),
        (Timetable, "instance of a timetable"),
        (["@daily"], "only assets"),
        (AssetTriggeredTimetable(A & B, batch_asset_events=False), "cannot be False"),
    ],
)
def test_a_bad_schedule_is_refused(schedule, words):
    with pytest.raises((AirflowTimetableInvalid, TypeError), match=words):
        spec_of(schedule)


@pytest.mark.parametrize(
    ("zone", "name"),
    [
        (pendulum.timezone("Europe/Paris"), "Europe/Paris"),
        (ZoneInfo("Asia/Tokyo"), "Asia/Tokyo"),
        (tz.gettz("America/New_York"), "America/New_York"),
        (pendulum.FixedTimezone(19800), "+05:30"),
        (timezone(timedelta(hours=-3)), "-03:00"),
        (UTC, "UTC"),
    ],
)
def test_any_library_may_name_the_zone(zone, name):
    assert zone_name(zone) == name


@pytest.mark.parametrize(
    "timetable",
    [
        DAILY,
        CronDataIntervalTimetable("5 4 * * *", "Europe/Paris"),
        MultipleCronTriggerTimetable("@daily", "0 6 * * *", timezone="+01:00"),
        DeltaTriggerTimetable(timedelta(days=1), interval=timedelta(hours=1)),
        EventsTimetable([FRIDAY]),
    ],
)
def test_built_in_timetables_serialize(timetable):
    assert type(timetable).deserialize(timetable.serialize()) == timetable


def test_a_subclass_may_change_the_steps():
    class Weekdays(CronTriggerTimetable):
        def _get_next(self, current):
            following = super()._get_next(current)
            return following if following.isoweekday() < 6 else self._get_next(following)

        def _align_to_next(self, current):
            return self._get_next(current.subtract(seconds=1))

    timetable = Weekdays("@daily", timezone="UTC")
    assert spec_of(timetable).kind == "custom"
    assert [tick.start.day for tick in ask(timetable).ticks] == [5, 8, 9]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda: DagRunInfo.exact(FRIDAY), "must start later"),
        (lambda: DagRunInfo.exact(datetime(2024, 1, 5)), "need a time zone"),
        (lambda: 1 / 0, "ZeroDivisionError: division by zero (" + __file__),
    ],
)
def test_a_faulty_timetable_is_reported(answer, words):
    class Faulty(Timetable):
        def next_dagrun_info(self, **_):
            return answer()

    done = ask(Faulty())
    assert done.ticks == []
    assert words in done.error
