"""The calendar and the grouped rerun in Chromium."""

from playwright.sync_api import expect

from tests.www.browser.test_main_jobs import browser, page  # noqa: F401 (fixtures)

GAPPY = """
import pendulum
from airflow.sdk import DAG, task

start = pendulum.datetime(2024, 3, 4, tz="America/Los_Angeles")
with DAG("gappy", schedule="0 22 * * *", start_date=start, end_date=start.add(days=3)):

    @task
    def load(ti=None):
        if ti.try_number == 1:
            raise OSError(f"the warehouse refused {ti.run_id}")

    load()
"""


def test_fill_a_gap_by_keyboard_and_rerun_its_failures(page, running):  # noqa: F811
    running.write_dag("gappy", GAPPY)
    expect(page.get_by_role("link", name="gappy", exact=True)).to_be_visible()
    page.goto("/dags/gappy/calendar")
    page.locator("#day-2024-03-04").focus()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#day-2024-03-05")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("#gaps a")).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("3 runs to create")
    page.get_by_role("button", name="Start the backfill").click()
    page.wait_for_url("**/backfills")

    page.goto("/failures")
    page.get_by_role("link", name="Rerun 3 tasks in 3 runs: OSError: the warehouse").click()
    expect(page.get_by_role("dialog")).to_contain_text("3 tasks in 3 runs will run again")
    page.get_by_role("button", name="Clear and rerun").click()
    expect(page.locator("main")).not_to_contain_text("the warehouse")

    page.goto("/dags/gappy/calendar")
    page.get_by_role("link", name="2024-03-06: 1 success").click()
    expect(page.locator("#day tbody tr")).to_contain_text(["22:00:00"])
    expect(page.locator("#gaps")).to_have_count(0)
