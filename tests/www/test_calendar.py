"""A DAG's calendar. The bench's clock stands at noon UTC on 1 June 2024."""

from datetime import UTC, datetime

import pytest

from flowctl.actions import Actor, dags, runs
from flowctl.spec.dag import Schedule, TimetableSpec
from flowctl.www.app import create_app
from tests.www.visiting import add_users, visitor

ROOT = Actor("root", "cli")
ODD_DAYS = """
import pendulum
from airflow.sdk import DAG
from airflow.timetables.base import DagRunInfo, Timetable

class OddDays(Timetable):
    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last = last_automated_data_interval
        day = last.start.add(days=2) if last else restriction.earliest
        return None if restriction.latest and day > restriction.latest else DagRunInfo.exact(day)

start = pendulum.datetime(2024, 3, 1)
dag = DAG("odd_days", schedule=OddDays(), start_date=start, end_date=start.add(days=5))
"""


@pytest.fixture
def op(bench):
    add_users(bench.db)
    return visitor(create_app(bench.db), "op")


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def define(bench, start, kind="cron", zone="UTC", paused=True, **timetable):
    table = TimetableSpec(kind, timezone=zone, **timetable)
    schedule = Schedule(table, start_date=start, timezone=zone, catchup=True)
    bench.define("a", schedule=schedule, paused_at_creation=paused)


def days(page):
    links = (a for tag, a in page.tags if tag == "a" and a.get("id", "").startswith("day-"))
    return {a["id"].removeprefix("day-"): a for a in links}


def test_days_are_in_the_dags_zone_and_a_gap_backfills_exactly_itself(bench, op):
    define(bench, utc(2024, 5, 24), zone="Asia/Tokyo", crons=["0 6 * * *"], paused=False)
    bench.end("a", "failed", reason="OSError: full")
    bench.drain()
    made = bench.runs()
    for run in made[2], made[3], made[5]:
        runs.delete(bench.db, ROOT, "d", run.run_id)
    shown = days(op.page("/dags/d/calendar"))
    assert [shown[day]["aria-label"].split(": ")[1][:9] for day in sorted(shown)] == [
        *("1 failed", "1 success", "1 missing", "1 missing"),
        *("1 success", "1 missing", "1 success", "1 success"),
    ]
    listed = op.page(shown["2024-05-25"]["href"]).text
    assert f"06:00:00 {made[0].run_id}" in listed
    assert made[1].run_id not in listed

    form = op.page(shown["2024-05-28"]["href"])
    assert "2 runs to create." in form.text
    names = "from_date", "from_time", "to_date", "to_time"
    op.send(
        "/dags/d/backfills/new",
        {a["name"]: a["value"] for _, a in form.tags if a.get("name") in names},
    )
    assert [run.logical_date for run in bench.runs()] == [
        r.logical_date for r in made if r != made[5]
    ]
    assert "1 gap 2024-05-30 06:00 1 run missing" in op.page("/dags/d/calendar").text
    as_viewer = visitor(op.application, "viewer").page("/dags/d/calendar")
    assert not [href for href in as_viewer.values("href") if "backfills/new" in href]


@pytest.mark.parametrize(
    ("timetable", "query", "expected"),
    [
        ({"crons": ["* * * * *"]}, "", "2024-06-01 00:00 to 2024-06-01 12:00 721 runs"),
        ({"crons": ["* * * * *"], "zone": "Europe/Paris"}, "?month=2024-03", "44,580 runs"),
        ({"crons": ["@yearly"], "data_intervals": True}, "", "1 gap 2023-01-01 00:00 1 run"),
        ({"crons": ["@daily"], "data_intervals": True}, "", "to 2024-05-31 00:00 366 runs"),
        ({"kind": "delta", "delta": {"months": 5}}, "", "2023-10-01 00:00 to 2024-03-01 00:00 2"),
        ({"kind": "events", "events": [utc(2024, 2, 3), utc(2024, 6, 2)]}, "", "02-03 00:00 1 run"),
        ({"kind": "once"}, "?month=2020-03", "1 gap 2020-01-01 00:00 1 run"),
        ({"kind": "never"}, "", "No runs in this time"),
        ({"crons": ["* * * * * *"]}, "?month=2024-05", "Gaps are not shown."),
    ],
)
def test_each_kind_of_schedule_has_its_gaps(bench, op, timetable, query, expected):
    define(bench, utc(2020, 1, 1), **timetable)
    assert expected in op.page(f"/dags/d/calendar{query}").text


def test_a_run_by_hand_fills_a_tick_only_if_it_does_its_work(bench, op):
    define(bench, utc(2024, 5, 31), crons=["@daily"])
    bench.trigger(logical_date=utc(2024, 5, 31))
    bench.trigger(logical_date=utc(2024, 6, 1, 3))
    assert {day: a["aria-label"] for day, a in days(op.page("/dags/d/calendar")).items()} == {
        "2024-05-31": "2024-05-31: 1 queued",
        "2024-06-01": "2024-06-01: 1 queued, 1 missing",
    }
    assert "not a month such as 2025-12" in op.page("/dags/d/calendar?month=May", 400).text
    assert "from 1900 to 2199" in op.page("/dags/d/calendar?day=0001-01-01", 400).text


def test_what_an_earlier_schedule_did_not_ask_for_is_no_gap(bench, op):
    define(bench, utc(2024, 5, 28), crons=["0 6 * * *"], paused=False)
    bench.drain()
    dags.set_paused(bench.db, ROOT, "d", True)
    define(bench, utc(2024, 5, 28), crons=["0 7 * * *"])
    text = op.page("/dags/d/calendar").text
    assert "Runs up to 2024-06-01 06:00 followed an earlier schedule" in text
    assert "1 gap 2024-06-01 07:00 1 run missing" in text


def test_a_custom_timetable_has_gaps_too(live):
    live.write_dag("odd_days", ODD_DAYS)
    op = visitor(live.app, "op")
    live.wait_for(lambda: op.get("/dags/odd_days/calendar").status_code == 200)
    assert sorted(days(op.page("/dags/odd_days/calendar?month=2024-03"))) == [
        *("2024-03-01", "2024-03-03", "2024-03-05"),
    ]
