"""Double clicks, lost replies and older tabs, in Chromium."""

import json

from playwright.sync_api import expect

from tests.www.browser.test_main_jobs import browser, page  # noqa: F401 (fixtures)
from tests.www.visiting import PASSWORD

DAG = """
    from airflow.sdk import DAG, Param, task

    with DAG("pressed", schedule=None, is_paused_upon_creation=False, params={
        "rows": Param(1, type="integer", minimum=1),
        "name": Param("abc", type="string", minLength=3),
        "since": Param("2025-01-01T18:00:00+00:00", type="string", format="date-time"),
    }):
        task(task_id="t")(lambda: None)()
"""


def test_a_double_click_or_a_lost_reply_acts_once(page, running):  # noqa: F811
    running.write_dag("pressed", DAG)
    running.dag("pressed")
    page.goto("/dags/pressed/trigger")
    trigger = page.get_by_role("button", name="Trigger")
    page.get_by_label("rows").fill("")
    page.get_by_label("name", exact=True).fill("a")
    trigger.click()
    expect(page.locator(".fault")).to_have_text(
        ["This needs a value.", "This must have at least 3 characters."]
    )
    page.get_by_label("rows").fill("2.0")
    page.get_by_label("name", exact=True).fill("Ada")
    page.evaluate("""() => {
        const real = fetch;
        window.fetch = (...asked) => real(...asked).then(() => {
            window.fetch = real;
            throw new TypeError("the reply is lost");
        });
    }""")
    trigger.click()
    expect(page.locator("#toasts")).to_contain_text("safe to press again")
    trigger.dblclick()
    expect(page.locator("#toasts")).to_contain_text("Triggered pressed.")
    wanted = {"rows": 2, "name": "Ada", "since": "2025-01-01T18:00:00+00:00"}
    assert [run.conf for run in running.runs("pressed")] == [json.dumps(wanted)]

    switch = page.get_by_role("switch", name="pressed is active")
    switch.click()
    expect(switch).not_to_be_checked()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(switch).to_be_enabled()
    assert running.dag("pressed").is_paused
    switch.click()
    expect(switch).to_be_checked()


def test_an_older_tab_logs_out(page):  # noqa: F811
    page.goto("/password")
    page.request.post("/login", form={"username": "op", "password": PASSWORD})
    page.get_by_label("Account of op").click()
    page.get_by_role("button", name="Log out").click()
    page.wait_for_url("**/login")
    assert "/login" in page.request.get("/dags").url
