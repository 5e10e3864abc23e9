from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from dateutil.relativedelta import FR, relativedelta
from hypothesis import given, settings
from hypothesis import strategies as st

from flowctl.rules import cron
from flowctl.rules.timetables import build, decode_delta, encode_delta, in_words, ticks_between
from flowctl.spec.dag import AssetCondition, AssetRef, Schedule, TimetableSpec
from flowctl.spec.errors import Invalid
from flowctl.spec.records import Tick


def at(text):
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def crons(*expressions, **options):
    return TimetableSpec(kind="cron", crons=list(expressions), **options)


def every(delta, **options):
    return TimetableSpec(kind="delta", delta=encode_delta(delta), summary=str(delta), **options)


def ticks(spec, earliest, latest=None, *, catchup=True, now="2030-01-01", last=None):
    rule = build(spec)
    window = (earliest and at(earliest), latest and at(latest), catchup, at(now))
    while last := rule.next_tick(last, *window):
        yield last


def starts(spec, *window, count=3, **options):
    found = islice(ticks(spec, *window, **options), count)
    return [tick.start.strftime("%m-%d %H:%M") for tick in found]


def local_times(expression, zone, earliest, count):
    found = islice(ticks(crons(expression, timezone=zone), earliest), count)
    return [tick.start.astimezone(ZoneInfo(zone)).strftime("%d %H:%M%z") for tick in found]


def test_a_fixed_hour_keeps_its_local_time_when_clocks_change():
    assert local_times("0 7-8 * * *", "US/Pacific", "2020-03-07T08:00-08:00", 3) == [
        "07 08:00-0800",
        "08 07:00-0700",
        "08 08:00-0700",
    ]


def test_a_skipped_time_fires_once_and_later():
    assert local_times("30 2 * * *", "Europe/Berlin", "2024-03-30", 3) == [
        "30 02:30+0100",
        "31 03:30+0200",
        "01 02:30+0200",
    ]


def test_a_repeated_time_fires_once_the_second_time():
    assert local_times("30 1 * * *", "America/New_York", "2024-11-02", 3) == [
        "02 01:30-0400",
        "03 01:30-0500",
        "04 01:30-0500",
    ]


def test_an_hourly_schedule_fires_in_both_copies_of_an_hour():
    assert local_times("@hourly", "Europe/Berlin", "2024-10-27T01:00+02:00", 4) == [
        "27 01:00+0200",
        "27 02:00+0200",
        "27 02:00+0100",
        "27 03:00+0100",
    ]


CLOCK_CHANGES = [
    ("Europe/Berlin", "2024-03-31T01:00"),
    ("Europe/Berlin", "2024-10-27T01:00"),
    ("America/Havana", "2023-03-12T05:00"),
    ("America/Havana", "2023-11-05T05:00"),
    ("Australia/Lord_Howe", "2024-04-06T15:00"),
    ("Australia/Lord_Howe", "2024-10-05T15:30"),
    ("Antarctica/Troll", "2024-10-27T01:00"),
    ("+05:30", "2024-02-29T00:00"),
]
EXPRESSIONS = st.builds(
    "{} {} * * {}".format,
    st.sampled_from(["0", "30", "*/15", "10,50"]),
    st.sampled_from(["*", "0", "1", "2", "3", "1-3", "*/2", "23"]),
    st.sampled_from(["*", "0", "1-5"]),
)


@settings(derandomize=True, deadline=None, max_examples=250, database=None)
@given(EXPRESSIONS, st.sampled_from(CLOCK_CHANGES), st.integers(-1600, 200), st.booleans())
def test_intervals_advance_with_no_gap_or_overlap(expression, change, minutes, catchup):
    zone, moment = change
    near = (at(moment) + timedelta(minutes=minutes)).isoformat()
    spec = crons(expression, timezone=zone, data_intervals=True)
    earliest = near if catchup else "2020-01-01"
    found = list(islice(ticks(spec, earliest, catchup=catchup, now=near), 10))
    assert found[0].start >= at(earliest)
    assert catchup or found[0].start <= at(near) < found[1].end
    assert all(tick.start < tick.end == tick.run_after for tick in found)
    assert all(one.end == following.start for one, following in pairwise(found))


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(EXPRESSIONS, st.sampled_from(CLOCK_CHANGES), st.integers(-300, 300))
def test_steps_lie_strictly_on_their_side(expression, change, minutes):
    steps = cron.Cron(expression, cron.zone(change[0]))
    moment = at(change[1]) + timedelta(minutes=minutes)
    assert steps.before(moment) < moment < steps.after(moment)
    assert steps.at_or_before(moment) <= moment <= steps.at_or_after(moment)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (crons("@daily", data_intervals=True), ["06-09 00:00", "06-10 00:00"]),
        (crons("@daily"), ["06-10 00:00", "06-11 00:00"]),
        (crons("0 3 * * *", "0 9 * * *"), ["06-10 09:00", "06-11 03:00"]),
        (every(timedelta(hours=6), data_intervals=True), ["06-10 06:00", "06-10 12:00"]),
        (every(relativedelta(months=1), data_intervals=True), ["05-05 00:00", "06-05 00:00"]),
        (every(timedelta(hours=6)), ["06-10 13:20", "06-10 19:20"]),
        (TimetableSpec(kind="once"), ["01-05 00:00"]),
        (TimetableSpec(), []),
    ],
)
def test_without_catchup_only_the_newest_missed_run_is_made(spec, expected):
    assert starts(spec, "2024-01-05", catchup=False, now="2024-06-10T13:20", count=2) == expected


def test_start_and_end_dates_are_both_inclusive():
    spec = crons("@quarterly", data_intervals=True)
    assert starts(spec, "2024-01-01", "2024-04-01") == ["01-01 00:00", "04-01 00:00"]
    assert starts(spec, "2024-01-01T00:01", "2024-06-30") == ["04-01 00:00"]


def test_a_coarser_schedule_never_repeats_a_logical_date():
    last = Tick(start=at("2024-01-01"), end=at("2024-01-01T01:00"), run_after=at("2024-01-01T01"))
    spec = crons("@daily", data_intervals=True)
    assert starts(spec, "2024-01-01", last=last, count=1) == ["01-02 00:00"]


def test_several_crons_with_an_interval_lose_no_tick():
    spec = crons("*/15 * * * *", "0 */2 * * *", interval={"seconds": 3600})
    found = islice(ticks(spec, "2024-01-01", catchup=False, now="2024-01-03T09:00"), 2)
    assert [tick.run_after for tick in found] == [at("2024-01-03T09:00"), at("2024-01-03T09:15")]


@pytest.mark.parametrize(
    ("run_immediately", "now", "first"),
    [
        (False, "2024-06-10T02:00", "06-10 00:00"),
        (False, "2024-06-10T03:00", "06-11 00:00"),
        (True, "2024-06-10T23:00", "06-10 00:00"),
        (600.0, "2024-06-10T00:11", "06-11 00:00"),
    ],
)
def test_with_no_start_date_a_recent_tick_still_runs(run_immediately, now, first):
    spec = crons("@daily", run_immediately=run_immediately)
    assert starts(spec, None, catchup=False, now=now, count=1) == [first]


def test_events_run_in_order_and_pin_manual_runs():
    dates = [at("2024-03-01"), at("2024-01-01"), at("2024-02-01"), at("2024-02-01")]
    spec = TimetableSpec(kind="events", events=dates, restrict_to_events=True)
    assert starts(spec, None, count=9) == ["01-01 00:00", "02-01 00:00", "03-01 00:00"]
    assert starts(spec, None, catchup=False, now="2024-02-15") == ["03-01 00:00"]
    assert build(spec).manual_interval(at("2024-02-20")) == (dates[2], dates[2])
    assert build(spec).manual_interval(at("2020-01-01")) == (dates[1], dates[1])


def test_a_continuous_run_covers_the_time_since_the_last_one_ended():
    spec = TimetableSpec(kind="continuous")
    last = Tick(start=at("2024-01-01"), end=at("2024-01-02"), run_after=at("2024-01-01"))
    tick = next(ticks(spec, "2024-01-01", last=last, now="2024-01-03"))
    assert (tick.start, tick.run_after) == (at("2024-01-02"), at("2024-01-03"))
    assert starts(spec, "2024-01-01", "2024-01-02", last=last, now="2024-01-03") == []


def test_a_manual_run_takes_the_last_whole_interval():
    rule = build(crons("0 6 * * *", data_intervals=True))
    assert rule.manual_interval(at("2024-01-05T05:00")) == (
        at("2024-01-03T06"),
        at("2024-01-04T06"),
    )
    assert rule.manual_interval(at("2024-01-05T06:00")) == (
        at("2024-01-04T06"),
        at("2024-01-05T06"),
    )


@pytest.mark.parametrize("options", [{}, {"data_intervals": True}, {"interval": {"days": 2}}])
def test_a_backfill_range_is_by_logical_date(options):
    found = ticks_between(crons("0 2 * * *", **options), at("2024-12-20"), at("2024-12-26T23:59"))
    assert [tick.start.day for tick in found] == list(range(20, 27))


def test_a_schedule_that_names_years_ends():
    spec = crons("0 0 1 1 * 0 2024-2025")
    for catchup in (True, False):
        found = ticks(spec, "2023-06-01", catchup=catchup, now="2023-07-01")
        assert [tick.start.year for tick in found] == [2024, 2025]


@pytest.mark.parametrize(
    "delta", [timedelta(), timedelta(days=2, seconds=0.5), relativedelta(months=1, weekday=FR(-1))]
)
def test_a_delta_survives_storage(delta):
    assert decode_delta(encode_delta(delta)) == delta


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("0 0 31 2 *", "never comes"),
        ("61 * * * *", "not a valid cron schedule"),
        ("@dayly", "Did you mean '@daily'"),
        ("None", "without quotes"),
        ("", "not a valid cron schedule"),
    ],
)
def test_a_bad_expression_is_refused_with_the_cause(expression, words):
    with pytest.raises(Invalid, match=words):
        cron.validate(expression)


@pytest.mark.parametrize(
    ("expressions", "words"),
    [
        (["@weekly"], "Sundays at 00:00"),
        (["15 9 * * mon-fri", "0 12 * * 6"], "Weekdays at 09:15, or Saturdays at 12:00"),
        (["@monthly"], "Monthly on day 1 at 00:00"),
        (["*/5 * * * *"], "Every 5 minutes"),
        (["0 3 1 * 0"], "At 03:00, on day 1 of the month, or at 03:00, only on Sunday"),
    ],
)
def test_cron_reads_as_words(expressions, words):
    assert in_words(Schedule(timetable=crons(*expressions))) == words


def test_schedules_read_as_sentences():
    a, b, c = (AssetCondition(op="asset", asset=AssetRef(name=name)) for name in "abc")
    either = AssetCondition(op="any", parts=[AssetCondition(op="all", parts=[a, b]), c])
    paris = crons("0 6 * * *", timezone="Europe/Paris")
    assert in_words(Schedule()) == "Only when triggered"
    assert in_words(Schedule(timetable=every(timedelta(days=1)))) == "Every day"
    assert in_words(Schedule(timetable=every(timedelta(minutes=90)))) == "Every 1 hour 30 minutes"
    assert in_words(Schedule(assets=either)) == "When (a and b) or c is updated"
    assert (
        in_words(Schedule(timetable=paris, assets=a))
        == "Daily at 06:00 (Europe/Paris), or when a is updated"
    )
