"""The measures of a task, the events that started a run, and a backfill's days."""

from datetime import timedelta

import pytest

from flowctl.models.schema.tables import attempt
from flowctl.models.transitions import assets
from flowctl.spec.dag import Schedule, TimetableSpec
from flowctl.spec.records import AssetUpdate
from flowctl.www.pages.viewer import ZONE_COOKIE
from tests.cli.support import Stored, daily, day
from tests.cli.test_true_reports import CONDITION, FX


def at(seconds):
    return day(1) + timedelta(seconds=seconds)


@pytest.fixture
def measured(store):
    """`retried` has two tries, and `sensor` one try of two pokes."""
    stored = Stored(store)
    stored.dag("m", "retried sensor")
    run = stored.run("m", day(1))
    spans = {"retried": [(1, 0, 10), (2, 12, 13)], "sensor": [(1, 1, 2), (1, 18, 19)]}
    for name, made in spans.items():
        tries = made[-1][0]
        first = next(start for number, start, _ in made if number == tries)
        task = stored.change_task(
            run, name, try_number=tries, start_date=at(first), end_date=at(made[-1][2])
        )
        with store.write() as conn:
            for number, start, end in made:
                dates = dict.fromkeys(("ready_at", "queued_at", "started_at"), at(start))
                row = {"id": 10**12 + start, "ti_pk": task.id, "try_number": number}
                ending = {"is_live": False, "state": "success", "ended_at": at(end)}
                conn.execute(attempt.insert(), row | dates | ending)


def test_every_page_gives_the_same_two_measures(admin, measured):
    gantt = admin.page("/dags/m/gantt").text
    assert "1.0 s 11.0 s" in gantt and "18.0 s 2.0 s" in gantt
    durations = admin.page("/dags/m/duration").text
    assert "18.0 s18.0 s18.0 s" in durations and "11.0 s" not in durations
    running = admin.page("/dags/m/duration?measure=running").text
    assert "11.0 s11.0 s11.0 s" in running and "18.0 s" not in running
    panel = admin.page("/dags/m/runs/day1/tasks/sensor").text
    assert "Duration18.0 s" in panel and "Running time2.0 s" in panel


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("gantt?sort=name", ["retried", "sensor"]),
        ("gantt?sort=duration", ["sensor", "retried"]),
        ("gantt?sort=running", ["retried", "sensor"]),
        ("gantt?q=SENS", ["sensor"]),
        ("gantt?q=%25", []),
        ("duration", ["sensor", "retried"]),
        ("duration?sort=name", ["retried", "sensor"]),
        ("duration?measure=running&sort=longest", ["retried", "sensor"]),
        ("duration?q=RETR", ["retried"]),
    ],
)
def test_search_and_sort(admin, measured, address, shown):
    links = admin.page(f"/dags/m/{address}").values("href", "a")
    assert [link.rpartition("/")[2] for link in links if "/tasks/" in link] == shown


def test_a_run_links_to_the_events_that_started_it(admin, store):
    stored = Stored(store)
    dag = stored.dag("consumer", schedule=Schedule(assets=CONDITION), paused_at_creation=False)
    run = stored.run("consumer", day(1))
    with store.write() as conn:
        event = assets.add_event(conn, AssetUpdate(asset=FX.asset))
        assets.consume(conn, dag.id, [event], run.id)
    page = admin.page("/dags/consumer/runs/day1")
    assert "Started by 1 asset event" in page.text and "Updated" not in page.text
    [link] = [link for link in page.values("href", "a") if link.endswith(f"#event-{event}")]
    assert "fx" in admin.page(link.partition("#")[0]).text


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Pacific/Auckland"])
def test_a_backfills_days_do_not_follow_the_viewer(admin, store, zone):
    stored = Stored(store)
    stored.dag("b", schedule=daily())
    tokyo = TimetableSpec(kind="cron", crons=["0 12 * * *"], timezone="Asia/Tokyo")
    stored.dag("t", schedule=Schedule(tokyo, start_date=day(1), timezone="Asia/Tokyo"))
    admin.set_cookie(ZONE_COOKIE, zone)
    days = {"from_date": "2024-12-01", "to_date": "2024-12-07"}
    page = admin.page("/dags/t/backfills/new", query_string=days)
    assert "2024-12-01 12:00:00 JST" in page.text and "2024-12-07" in page.values("value")
    admin.send("/dags/b/backfills/new", days)
    assert [name.partition("2024-12-")[2][:2] for name in stored.runs("b")] == [
        f"0{number}" for number in range(1, 8)
    ]
