"""Selecting rows in Chromium, while the list changes."""

from playwright.sync_api import expect

from tests.www.browser.test_main_jobs import browser, page  # noqa: F401 (fixtures)

WAITING = """
    from airflow.sdk import DAG, task

    with DAG("many", schedule=None, is_paused_upon_creation=True):
        task(task_id="work")(lambda: None)()
"""


def test_a_selection_survives_live_updates_and_pages_and_acts_once(page, running):  # noqa: F811
    running.write_dag("many", WAITING)
    for name in "one", "two", "three":
        running.trigger("many", name)
    page.goto("/runs?dag=many")
    bar, dialog = page.get_by_role("form", name="Selected rows"), page.get_by_role("dialog")
    expect(bar).to_be_hidden()
    page.get_by_label("Select one of many").check()
    page.get_by_label("Select three of many").check()

    for number in range(49):  # which pushes one and two to the second page
        running.trigger("many", f"later_{number}")
    expect(page.get_by_label("Select later_48 of many")).not_to_be_checked()
    expect(bar).to_contain_text("2 selected, 1 not on this page")
    expect(page.get_by_label("Select three of many")).to_be_focused()
    page.get_by_label("Next page").click()
    expect(page.get_by_label("Select one of many")).to_be_checked()
    bar.get_by_role("button", name="Mark failed").click()
    expect(dialog).to_contain_text("2 runs will be marked failed")
    dialog.get_by_role("button", name="Mark failed").dblclick()
    expect(page.locator("#toasts")).to_contain_text("Marked 2 runs failed.")
    expect(bar).to_be_hidden()
    assert {run.run_id for run in running.runs("many") if run.end_date} == {"one", "three"}

    page.get_by_label("Select this page").check()
    expect(bar).to_contain_text("2 selected")
    page.get_by_label("State").select_option("queued")
    expect(bar).to_be_hidden()
    page.get_by_label("Run id").fill("later")
    expect(page.locator("tbody tr")).to_have_count(49)
    page.get_by_label("Select later_3 of many").check()
    bar.get_by_label("All that match").check()
    bar.get_by_role("button", name="Clear").click()
    expect(dialog).to_contain_text("49 tasks in 49 runs will be cleared")
    dialog.get_by_label("Only failed tasks").check()
    expect(dialog).to_contain_text("0 tasks will be cleared")
    page.keyboard.press("Escape")
    bar.get_by_role("button", name="Delete").click()
    dialog.get_by_role("button", name="Delete").click()
    expect(page.locator("#toasts")).to_contain_text("Deleted 49 runs.")
    assert {run.run_id for run in running.runs("many")} == {"one", "two", "three"}
