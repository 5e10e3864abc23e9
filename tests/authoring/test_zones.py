"""A zone keeps its summer time, whichever library made it."""

import zoneinfo
from datetime import UTC, datetime, timedelta, timezone

import pendulum
import pytest
import pytz
from dateutil import tz

from flowctl import DAG
from flowctl.authoring.definition.describe import describe
from flowctl.authoring.runtime import serde
from flowctl.rules import timetables

BERLIN = "Europe/Berlin"
STARTS = {
    "dateutil": datetime(2024, 1, 1, tzinfo=tz.gettz(BERLIN)),
    "dateutil, in summer": datetime(2023, 7, 1, tzinfo=tz.gettz(BERLIN)),
    "zoneinfo": datetime(2024, 1, 1, tzinfo=zoneinfo.ZoneInfo(BERLIN)),
    "zoneinfo in pendulum": pendulum.DateTime(2024, 1, 1, tzinfo=zoneinfo.ZoneInfo(BERLIN)),
    "pytz": pytz.timezone(BERLIN).localize(datetime(2024, 1, 1)),
    "pytz, not localized": datetime(2024, 1, 1, tzinfo=pytz.timezone(BERLIN)),
    "pendulum": pendulum.datetime(2024, 1, 1, tz=BERLIN),
}


def hours_in_utc(dag):
    timetable = describe(dag).schedule.timetable
    days = datetime(2024, 3, 30, tzinfo=UTC), datetime(2024, 4, 1, tzinfo=UTC)
    return [tick.start.hour for tick in timetables.ticks_between(timetable, *days)]


@pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)
def test_six_o_clock_follows_the_clocks(home, start):
    for given in {"start_date": start}, {"default_args": {"start_date": start}}:
        dag = DAG("d", schedule="0 6 * * *", **given)
        assert hours_in_utc(dag) == [5, 4]
        assert dag.timezone.name == BERLIN
        assert dag.start_date.astimezone(dag.timezone).time() == start.time()


@pytest.mark.parametrize(
    ("zone", "hour"),
    [(tz.tzutc(), 6), (tz.tzoffset("x", 7200), 4), (timezone(-timedelta(hours=3.5)), 9)],
)
def test_an_offset_stays_as_it_is(home, zone, hour):
    dag = DAG("d", schedule="0 6 * * *", start_date=datetime(2024, 1, 1, tzinfo=zone))
    assert hours_in_utc(dag) == [hour, hour]


def test_rules_with_no_name_are_refused_and_not_flattened(home):
    start = datetime(2024, 1, 1, tzinfo=tz.tzstr("CET-1CEST,M3.5.0,M10.5.0/3"))
    with pytest.raises(ValueError, match="has summer time but no name"):
        describe(DAG("d", schedule="0 6 * * *", start_date=start))


def test_an_xcom_keeps_its_zone(home):
    back = serde.loads(serde.dumps(STARTS["dateutil"]))
    assert back.add(months=6).isoformat() == "2024-07-01T00:00:00+02:00"
