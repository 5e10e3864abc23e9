from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowctl.cli import dates
from flowctl.spec.errors import Invalid
from tests.support.site import environment

NOW = datetime(2024, 12, 21, 10, 30, tzinfo=UTC)
PARIS = ZoneInfo("Europe/Paris")


@pytest.mark.parametrize(
    "text",
    [
        *("2024-12-20", " 2024-12-20 ", "2024/12/20", "2024.12.20", "20241220", "12/20/2024"),
        *("20/12/2024", "20.12.2024", "20 Dec 2024", "DEC 20, 2024", "December 20th 2024"),
        *("Friday, 20 December 2024", "20-Dec-2024", "yesterday", "Yesterday", "1 day ago"),
    ],
)
def test_a_day_is_all_of_it(text):
    start = datetime(2024, 12, 20, tzinfo=UTC)
    assert dates.parse(text, UTC, NOW) == (start, start + timedelta(days=1, microseconds=-1))


@pytest.mark.parametrize(
    "text",
    [
        *("2024-12-21T08:30", "2024-12-21 08:30:00", "2024-12-21T08:30:00Z", "20241221T083000"),
        *("2024-12-21t08:30z", "2024-12-21T09:30+01:00", "2024-12-21 09:30 +0100", "2 hours ago"),
        *("21 Dec 2024 8:30 am", "2024-12-21 08:30 UTC", "2024-12-21 10:30 UTC+2"),
    ],
)
def test_a_moment(text):
    moment = datetime(2024, 12, 21, 8, 30, tzinfo=UTC)
    assert dates.parse(text, UTC, NOW) == (moment, moment)


@pytest.mark.parametrize(
    ("text", "zone", "hours"),
    [
        ("2018-02-17", "America/Sao_Paulo", 25),  # its last hour came twice
        ("2024-03-30", "America/Nuuk", 23),  # its last hour never came
        ("9999-12-31", "UTC", 24),
    ],
)
def test_a_day_lasts_until_the_next(text, zone, hours):
    start, end = dates.parse(text, ZoneInfo(zone))
    assert end - start == timedelta(hours=hours, microseconds=-1)


def test_midnight_written_out_is_a_moment():
    assert dates.parse("2024-12-20T00:00", UTC).end == datetime(2024, 12, 20, tzinfo=UTC)


def test_a_year_first_is_followed_by_the_month():
    assert dates.parse("2024/01/02", UTC).start == datetime(2024, 1, 2, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2024", "January 2 or February 1"),
        ("12/20/24", "four digits"),
        ("Dec 20", "four digits"),
        ("2024-12", "needs a day"),
        ("2024-13-01", "not a date"),
        ("2024-02-30", "not a date"),
        ("2024-12-20 08:00 CST", "as an offset"),
        ("2024-10-27 02:30", "clocks change"),
        ("2024-03-31 02:30", "clocks change"),
        ("0001-01-01", "not a date"),
        ("soon", "not a date"),
        ("", "not a date"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_refused(text, cause):
    with pytest.raises(Invalid, match=cause):
        dates.parse(text, PARIS, NOW)


def test_a_date_with_no_zone_is_in_the_default_one():
    with environment({"FLOWCTL__CORE__DEFAULT_TIMEZONE": "Europe/Paris"}):
        start, end = dates.parse("2024-10-27")
    assert start == datetime(2024, 10, 26, 22, tzinfo=UTC)
    assert end - start == timedelta(hours=25, microseconds=-1)


@given(st.datetimes(datetime(1970, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)))
def test_what_is_printed_reads_back(moment):
    assert dates.parse(moment.isoformat(), PARIS) == (moment, moment)


@given(st.text("0123456789-/:T+. Zdec", max_size=24))
def test_any_text_is_a_date_or_a_clear_error(text):
    try:
        start, end = dates.parse(text, UTC, NOW)
    except Invalid as error:
        assert "Write" in str(error) or "offset" in str(error)
    else:
        assert start <= end
