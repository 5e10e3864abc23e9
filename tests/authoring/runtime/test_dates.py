from datetime import UTC, datetime, timedelta

import pendulum
import pytest
import time_machine

from flowctl.authoring import link
from flowctl.authoring.datetimes import dates, timezone
from flowctl.authoring.runtime import macros

PARIS = pendulum.timezone("Europe/Paris")


def test_days_ago_holds_until_midnight(monkeypatch):
    monkeypatch.setattr(link, "expiry", None)
    with time_machine.travel(datetime(2024, 3, 5, 17, 30, tzinfo=UTC), tick=False):
        assert dates.days_ago(2, hour=6) == datetime(2024, 3, 3, 6, tzinfo=UTC)
    assert link.expiry == datetime(2024, 3, 6, tzinfo=UTC)


@pytest.mark.parametrize(
    ("local", "expected"),
    [
        (datetime(2024, 10, 27, 2, 30), "2024-10-27T02:30:00+01:00"),
        (datetime(2024, 3, 31, 2, 30), "2024-03-31T03:30:00+02:00"),
    ],
)
def test_make_aware_at_a_clock_change(local, expected):
    assert timezone.make_aware(local, PARIS).isoformat() == expected


def test_conversions():
    noon = pendulum.datetime(2024, 7, 1, 12, tz=PARIS)
    assert timezone.make_naive(noon) == datetime(2024, 7, 1, 10)
    assert timezone.convert_to_utc(noon).isoformat() == "2024-07-01T10:00:00+00:00"
    assert type(timezone.plain_utc(noon)) is datetime
    assert timezone.plain_utc(noon) == noon
    assert timezone.parse("2024-07-01 10:00") == noon
    assert timezone.td_format(timedelta(days=31, minutes=2)) == "1m:1d:2M"


def test_date_range():
    start = datetime(2024, 1, 31)
    monthly = dates.date_range(start, datetime(2024, 3, 1), delta="@monthly")
    assert [str(each.date()) for each in monthly] == ["2024-01-31", "2024-02-01", "2024-03-01"]
    assert [each.day for each in dates.date_range(start, num=-2, delta=timedelta(1))] == [30, 31]


def test_macros():
    assert macros.ds_add("2024-02-29", -60) == "2023-12-31"
    assert macros.ds_format("2024-02-29", "%Y-%m-%d", "%d/%m/%y") == "29/02/24"
    assert macros.yaml.safe_load("[1]") == [1]
