"""The context's dates in a file for Airflow 1.10. The answers were recorded from 1.10.15."""

import copy
import datetime
import pickle

import pendulum
import pytest
from dateutil.relativedelta import relativedelta

from flowctl.authoring.datetimes.version_dates import dated
from flowctl.rules.dialects.versions import dialect

RECORDED = """
d => 2024-03-03T06:00:00+00:00
"%s" % d => 2024-03-03T06:00:00+00:00
"{} {:%Y/%m}".format(d, d) => 2024-03-03T06:00:00+00:00 2024/03
d.format("YYYY-MM-DD") => YYYY-MM-DD
d.format("%A %B", locale="fr") => dimanche mars
d.isoformat() => 2024-03-03T06:00:00+00:00
d.isoformat(" ") => 2024-03-03 06:00:00+00:00
d.strftime("%Y%m%d %b") => 20240303 Mar
d + timedelta(days=1) => 2024-03-04T06:00:00+00:00
timedelta(hours=1) + d => 2024-03-03T07:00:00+00:00
d - timedelta(days=1, seconds=1) => 2024-03-02T05:59:59+00:00
d + relativedelta(months=1) => 2024-04-03T06:00:00+00:00
d - relativedelta(day=1) => 2024-03-01T06:00:00+00:00
d.add(days=1).format("%d") => 04
d.subtract(months=1, hours=2) => 2024-02-03T04:00:00+00:00
d.in_timezone("Europe/Berlin") => 2024-03-03T07:00:00+01:00
d.in_tz("Europe/Berlin").add(days=30) => 2024-04-02T07:00:00+02:00
d.in_tz("Europe/Berlin").add(days=30).format("%H %Z") => 07 CEST
d.in_tz("Europe/Berlin") + timedelta(days=30) => 2024-04-02T08:00:00+02:00
d.in_tz("Europe/Berlin").add(hours=720) => 2024-04-02T08:00:00+02:00
d.in_tz("Europe/Berlin").add(days=30) - timedelta(days=30) => 2024-03-03T07:00:00+01:00
d.astimezone(pendulum.timezone("Asia/Tokyo")) => 2024-03-03T15:00:00+09:00
d.astimezone(datetime.timezone(timedelta(hours=2))) => 2024-03-03T08:00:00+02:00
pendulum.timezone("Asia/Tokyo").convert(d) => 2024-03-03T15:00:00+09:00
d.replace(day=1) => 2024-03-01T06:00:00+00:00
d.replace(tzinfo=None) => 2024-03-03T06:00:00+00:00
d.replace(tzinfo=None) > datetime.datetime(2020,1,1) => True
datetime.datetime(2020,1,1) < d => True
(d - datetime.datetime(2020,1,1)).days => 1523
(d - d.subtract(days=3)).in_hours() => 72
(d - d.subtract(days=3)).total_seconds() => 259200.0
d.start_of("day") => 2024-03-03T00:00:00+00:00
d.start_of("week") => 2024-02-26T00:00:00+00:00
d.end_of("week") => 2024-03-03T23:59:59.999999+00:00
d.end_of("month") => 2024-03-31T23:59:59.999999+00:00
d.end_of("day") => 2024-03-03T23:59:59.999999+00:00
d.start_of("year") => 2024-01-01T00:00:00+00:00
d.first_of("month") => 2024-03-01T00:00:00+00:00
d.first_of("quarter") => 2024-01-01T00:00:00+00:00
d.last_of("month", 0) => 2024-03-31T00:00:00+00:00
d.nth_of("month", 2, pendulum.MONDAY) => 2024-03-11T00:00:00+00:00
d.next(1) => 2024-03-04T00:00:00+00:00
d.next() => 2024-03-10T00:00:00+00:00
d.next(pendulum.FRIDAY) => 2024-03-08T00:00:00+00:00
d.previous(day_of_week=pendulum.SUNDAY, keep_time=True) => 2024-02-25T06:00:00+00:00
d.day_of_week => 0
d.day_of_week == pendulum.SUNDAY => True
pendulum.SUNDAY == d.day_of_week => True
d.subtract(days=2).day_of_week in (pendulum.SATURDAY, pendulum.SUNDAY) => False
d.subtract(days=1).day_of_week in (pendulum.SATURDAY, pendulum.SUNDAY) => True
d.add(days=1).week_of_month => 1
d.date() => 2024-03-03
d.date().format("%Y/%m") => 2024/03
d.date().add(days=1).format("%d") => 04
d.date() - timedelta(days=1) => 2024-03-02
d.date().day_of_week => 0
d.time() => 06:00:00
d._datetime => 2024-03-03 06:00:00+00:00
d.at(1,2,3) => 2024-03-03T01:02:03+00:00
d.on(2020,1,2) => 2020-01-02T06:00:00+00:00
d.hour_(3).day_(9) => 2024-03-09T03:00:00+00:00
d.with_time_from_string("10:20:30") => 2024-03-03T10:20:30+00:00
d.between(d.subtract(days=1), d.add(days=1)) => True
d.seconds_since_midnight() => 21600
d.diff_for_humans(d.add(days=2)) => 2 days before
d.diff(d.add(days=2)).in_days() => 2
d.average(d.add(days=2)) => 2024-03-04T06:00:00+00:00
d.for_json() => 2024-03-03T06:00:00+00:00
copy.deepcopy(d) => 2024-03-03T06:00:00+00:00
pickle.loads(pickle.dumps(d)) == d => True
{d: 1}[d.add(days=0)] => 1
d.to_date_string() => 2024-03-03
d.to_formatted_date_string() => Mar 03, 2024
d.to_time_string() => 06:00:00
d.to_datetime_string() => 2024-03-03 06:00:00
d.to_day_datetime_string() => Sun, Mar 3, 2024 6:00 AM
d.to_atom_string() => 2024-03-03T06:00:00+00:00
d.to_cookie_string() => Sunday, 03-Mar-2024 06:00:00 UTC
d.to_iso8601_string() => 2024-03-03T06:00:00+00:00
d.to_rfc822_string() => Sun, 03 Mar 24 06:00:00 +0000
d.to_rfc850_string() => Sunday, 03-Mar-24 06:00:00 UTC
d.to_rfc1036_string() => Sun, 03 Mar 24 06:00:00 +0000
d.to_rfc1123_string() => Sun, 03 Mar 2024 06:00:00 +0000
d.to_rfc2822_string() => Sun, 03 Mar 2024 06:00:00 +0000
d.to_rfc3339_string() => 2024-03-03T06:00:00+00:00
d.to_rss_string() => Sun, 03 Mar 2024 06:00:00 +0000
d.to_w3c_string() => 2024-03-03T06:00:00+00:00
"""
NAMES = {
    "copy": copy,
    "datetime": datetime,
    "pendulum": pendulum,
    "pickle": pickle,
    "relativedelta": relativedelta,
    "timedelta": datetime.timedelta,
}


@pytest.mark.parametrize("line", RECORDED.strip().splitlines())
def test_a_date_behaves_as_pendulum_1s(home, line):
    expression, answer = line.split(" => ")
    moment = dated(pendulum.datetime(2024, 3, 3, 6), dialect("1.10"))
    assert str(eval(expression, NAMES | {"d": moment})) == answer


def test_a_pickled_date_opens_without_flowctl(home):
    assert b"flowctl" not in pickle.dumps(dated(pendulum.datetime(2024, 3, 3), dialect("1.10")))
