"""In Chromium, live pages keep the reader's selection, focus, scroll position and zoom."""

# ruff: noqa: F811
import re

import pytest
from playwright.sync_api import expect

from tests.www.browser.test_main_jobs import browser, page  # noqa: F401

DAGS = r"""
    import os, time
    from pathlib import Path
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG, TaskGroup, task

    def wait(name):
        while not Path(os.environ["FLOWCTL_HOME"], name).exists():
            time.sleep(0.02)

    with DAG("place"):
        @task
        def gate(run_id):
            wait(f"place-{run_id}")
        gate()
        with TaskGroup("group"):
            EmptyOperator(task_id="a") >> EmptyOperator(task_id="b")

    with DAG("place_tall"):
        for n in range(60):
            EmptyOperator(task_id=f"step_{n}")

    with DAG("place_log"):
        @task(retries=1, retry_delay=0)
        def talk(ti):
            if ti.try_number == 1:
                print("::group::Outer\n::group::Inner\nneedle\n::endgroup::\n::endgroup::")
                print("".join(f"early {n}\n" for n in range(200)), end="so far")
                wait("place-more")
                print("".join(f"late {n} {'x' * 200}\n" for n in range(5000)))
            raise ValueError("a long story " * 70)
        talk()

    with DAG("place_wide"):
        EmptyOperator.partial(task_id="each").expand_kwargs([{}] * 130)
"""


@pytest.fixture(scope="module", autouse=True)
def _dags(running):
    running.write_dag("place", DAGS)


def test_the_ring_the_focus_and_the_zoom_stay_through_changes(page, running):
    running.trigger("place", "one")
    running.reaches("place", "gate", "running")
    page.goto("/dags/place/tree?limit=2")
    cell, ring = page.locator('.grid a[href$="/one/tasks/gate"]'), page.locator("[data-selected]")
    cell.click()
    expect(page.locator("#panel")).to_be_focused()
    cell.focus()
    running.write("place-one", "")
    expect(cell).to_have_class("success")
    running.trigger("place", "two")
    expect(page.locator(".grid .run")).to_have_count(2)
    expect(cell).to_be_focused()
    expect(ring).to_have_attribute("href", re.compile("/one/tasks/gate$"))
    running.write("place-two", "")
    running.write("place-more-runs", "")
    running.finished("place", running.trigger("place", "more-runs"))
    expect(page.get_by_role("link", name="Latest")).to_be_visible()
    expect(cell).to_be_focused()

    page.goto("/dags/place/graph")
    page.locator("#node-gate").click()
    expect(ring).to_have_id("node-gate")
    running.trigger("place", "three")
    expect(page.locator("[name=run_id] option")).to_have_count(5)
    expect(ring).to_have_attribute("href", re.compile("/more-runs/tasks/gate$"))
    expect(page.get_by_label("Run", exact=True)).to_have_value("more-runs")
    page.keyboard.press("Escape")
    expect(page.locator("#node-gate")).to_have_attribute("href", re.compile("/three/tasks/gate$"))
    expect(page.locator("#node-gate")).to_be_focused()
    running.write("place-three", "")

    page.get_by_role("button", name="Zoom out").click()
    width, group = (
        page.locator("#node-gate rect").bounding_box()["width"],
        page.locator("#node-group"),
    )
    group.press("Enter")
    expect(group).to_contain_text("2 tasks")
    where = group.bounding_box()
    page.keyboard.press("Enter")
    expect(group).to_contain_text("− group")
    assert page.locator("#node-gate rect").bounding_box()["width"] == pytest.approx(width, abs=1)
    assert group.bounding_box()["x"] == pytest.approx(where["x"], abs=3)


def test_back_keeps_the_grids_scroll_and_a_click_waits_for_the_server(page, running):
    running.finished("place_tall", running.trigger("place_tall", "r"))
    page.goto("/dags/place_tall/tree")
    grid = page.locator(".grid")
    grid.evaluate("grid => { grid.scrollTop = 700 }")
    page.locator(".grid .run").dispatch_event("click")  # `click` would scroll to it
    page.wait_for_url("**/runs/r")
    page.go_back()
    expect(grid).to_have_js_property("scrollTop", 700, timeout=5000)

    other = page.context.browser.new_page(storage_state=page.context.storage_state())
    other.goto(page.url)  # its console may complain
    other.locator("summary:has(.avatar)").click()
    other.context.set_offline(True)
    log_out, graph = ".top form button", ".tabs a[href$=graph]"
    for link in log_out, graph, ".chunk a.success", ".legend a", "a[data-dialog].primary":
        other.evaluate("document.getElementById('toasts').replaceChildren()")
        other.locator(link).first.click()
        expect(other.locator("#toasts")).to_have_text("The server cannot be reached.")
    expect(other.locator("#offline")).to_be_visible()
    assert other.url == page.url
    other.context.set_offline(False)
    other.locator(graph).click()
    other.wait_for_url("**/graph")
    other.context.close()


def test_a_log_holds_still_for_its_reader_on_any_screen(page, running):
    running.trigger("place_log", "r")
    page.goto("/dags/place_log/tree")
    page.locator(".chunk a.running").click()
    log, panel = page.locator("#log"), page.locator("#panel")
    expect(log).to_contain_text("so far")

    page.get_by_label("Search the log").fill("needle")
    page.locator(".hit").click()
    expect(log.locator(".focus")).to_be_in_viewport()
    page.go_back()
    expect(panel.locator(".hit")).to_have_text("needle")
    page.locator(".hit").click()
    expect(log).to_be_visible()
    page.get_by_role("button", name="Close the panel").click()
    expect(panel).to_be_hidden()

    page.locator(".chunk a.running").click()
    line = log.get_by_text("early 100", exact=True)
    line.scroll_into_view_if_needed()
    line.select_text()
    top = line.bounding_box()["y"]
    expect(panel).to_have_attribute("data-held", "1")
    running.write("place-more", "")
    expect(panel.get_by_role("link", name="Try 2")).to_be_visible()
    expect(log.get_by_text("Show later lines")).to_be_attached()
    assert line.bounding_box()["y"] == pytest.approx(top, abs=1)
    assert page.evaluate("getSelection().toString().trim()") == "early 100"

    running.finished("place_log", "r")
    page.set_viewport_size({"width": 375, "height": 667})
    page.goto("/dags")
    expect(page.locator("td.actions a").first).to_be_attached()
    box = page.locator("td.actions a").first.bounding_box()
    assert box["x"] + box["width"] <= 375
    page.goto("/dags/place_log/details")
    expect(page.locator(".tabs [aria-current]")).to_be_in_viewport(ratio=0.9)
    page.goto("/dags/place_log/tree")
    page.locator(".chunk a.failed").click()
    expect(log.locator(".focus")).to_be_in_viewport()
    assert 667 - log.bounding_box()["y"] > 200
    for _ in range(30):
        page.keyboard.press("Tab")
        assert not page.evaluate("document.getElementById('main').contains(document.activeElement)")


def test_an_unfolded_mapped_task_says_where_it_stops_and_obeys_the_filter(page, running):
    running.finished("place_wide", running.trigger("place_wide", "r"))
    page.goto("/dags/place_wide/runs/r/tasks/each?map_index=120")
    page.locator("#panel summary", has_text="Mark").click()
    page.get_by_role("link", name="Mark failed").click()
    page.get_by_role("dialog").get_by_role("button", name="Mark failed").click()
    running.reaches("place_wide", "each[120]", "failed")
    page.goto("/dags/place_wide/tree?toggle=each")
    names = page.locator(".chunk .name .clip")
    assert names.all_text_contents()[-2:] == ["[99]", "First 100 only"]
    page.locator(".legend").get_by_role("link", name="failed").click()
    expect(names).to_have_text(["each", "[120]"])
    page.locator(".legend").get_by_role("link", name="success").click()
    page.get_by_role("link", name="List all 129").click()
    expect(page.locator("#panel .segments [aria-current]")).to_have_text("Success 129")
