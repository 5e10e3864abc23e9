"""A backfill from a browser in another zone, and searching its charts."""

from playwright.sync_api import expect

from tests.www.browser.test_main_jobs import browser, page  # noqa: F401 (fixtures)

DAILY = """
from datetime import datetime
from flowctl import DAG, task
START = datetime(2024, 1, 1)
with DAG("days", schedule="30 23 * * *", start_date=START, is_paused_upon_creation=True):
    task(lambda: None, task_id="extract")() >> task(lambda: None, task_id="load")()
"""


def test_backfill_two_days_and_search_the_charts(page, running):  # noqa: F811
    running.write_dag("days", DAILY)
    running.dag("days")
    page.goto("/dags/days/backfills/new")
    page.get_by_label("From", exact=True).fill("2024-12-01")
    page.get_by_label("To", exact=True).fill("2024-12-02")
    dates = page.get_by_label("Dates", exact=True).locator("time")
    expect(dates).to_have_text(["2024-12-01 23:30:00 UTC", "2024-12-02 23:30:00 UTC"])
    page.get_by_role("button", name="Start the backfill").click()
    expect(page.get_by_text("2 of 2 runs succeeded")).to_be_visible()
    assert [run.logical_date.day for run in running.runs("days")] == [1, 2]

    for chart, rows in ("gantt", "a.line"), ("duration", "tbody tr"):
        page.goto(f"/dags/days/{chart}")
        expect(page.locator(rows)).to_have_count(2)
        page.get_by_label("Find a task").fill("LOA")
        expect(page.locator(rows)).to_have_count(1)
        expect(page.locator(rows)).to_contain_text("load")
