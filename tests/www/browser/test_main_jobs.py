"""Chromium against `flowctl standalone`. Any error in its console fails the test."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.www.visiting import PASSWORD

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
PATIENCE = 60_000


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*QUIET, "--no-first-run"]
        )


@pytest.fixture
def page(browser, running):
    page = browser.new_page(base_url=running.address, timezone_id="Europe/Paris")
    page.set_default_timeout(PATIENCE)
    faults = []
    page.on("console", lambda line: line.type in ("error", "warning") and faults.append(line.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.goto("/")
    page.get_by_label("Username").fill("op")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.wait_for_url("**/dags")
    page.reloads = []
    page.on(
        "request", lambda asked: asked.is_navigation_request() and page.reloads.append(asked.url)
    )
    yield page
    page.context.close()
    assert faults == []


def test_unpause_trigger_with_params_and_watch_it_turn_green(page, running):
    expect(page.get_by_role("link", name="Paris")).to_be_visible()
    page.get_by_label("Search DAGs").fill("greet")
    expect(page.locator("#dags tbody tr")).to_have_count(1)
    page.get_by_role("switch", name="greeting is active").click()
    expect(page.get_by_role("switch", name="greeting is active")).to_be_checked()

    page.get_by_role("link", name="Trigger greeting").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("name", exact=True).fill("Ada")
    dialog.get_by_label("times", exact=True).fill("6")
    dialog.get_by_role("button", name="Trigger").click()
    expect(dialog).to_contain_text("This must be at most 5.")
    expect(dialog.get_by_label("times", exact=True)).to_be_focused()
    dialog.get_by_label("times", exact=True).fill("2")
    page.keyboard.press("Enter")

    expect(page.locator("#dags .strip .success")).to_be_visible()
    expect(page.get_by_label("Search DAGs")).to_have_value("greet")
    assert page.reloads == []
    assert "Hello Hello Ada" in running.log("greeting", "greet")


def test_read_a_failure_in_one_click_and_rerun_it_in_two_more(page, running):
    running.trigger("fragile", "r")
    page.locator("#failures").get_by_role("link", name=re.compile("^ValueError: no rows")).click()
    panel = page.locator("#panel")
    expect(panel.locator(".focus")).to_have_text("ValueError: no rows today")
    assert page.url.endswith("/dags/fragile/runs/r/tasks/load")
    running.finished("fragile", "r")

    panel.get_by_role("link", name="Clear").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("2 tasks will run again")
    dialog.get_by_label("Downstream").uncheck()
    expect(dialog).to_contain_text("1 task will run again")
    dialog.get_by_label("Downstream").check()
    dialog.get_by_role("button", name="Clear and rerun").click()

    expect(panel.locator("#log")).to_contain_text("this is try 2")
    running.reaches("fragile", "report", "success")
    expect(page.locator("#main")).not_to_contain_text("no rows today")
    panel.get_by_role("link", name="Try 1").click()
    expect(panel.locator("#log")).to_contain_text("this is try 1")
    page.keyboard.press("Escape")
    expect(panel).to_be_hidden()
    assert (page.url, page.reloads) == (f"{running.address}/dags", [])


def test_a_log_is_followed_until_the_reader_scrolls_up(page, running):
    running.trigger("chatty", "r")
    page.goto("/dags/chatty/runs/r/tasks/talk")
    log = page.locator("#log")
    below = "log => log.scrollHeight - log.scrollTop - log.clientHeight"
    expect(log).to_contain_text("step 0 line 199")
    running.write("go-0", "")
    expect(log).to_contain_text("step 1 line 199")
    assert log.evaluate(below) < 2
    log.evaluate("log => { log.scrollTop = 500 }")
    running.write("go-1", "")
    expect(log).to_contain_text("step 2 line 199")
    assert log.evaluate("log => log.scrollTop") == 500
    running.write("go-2", "")

    page.get_by_label("Search the log").fill("STEP 1 LINE 77")
    page.get_by_role("link", name="step 1 line 77").click()
    expect(log.locator(".focus")).to_have_text("step 1 line 77")
    expect(log.locator(".focus")).to_be_in_viewport()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the log").click()
    assert "step 0 line 0" in download.value.path().read_text()


def test_the_graph_opens_on_the_failure_and_the_grid_works_by_keyboard(page, running):
    running.finished("shapes", running.trigger("shapes", "r"))
    page.goto("/dags/shapes/graph")
    first, failed = page.locator('[id="node-chain.link_0"]'), page.locator("#node-square")
    expect(failed).to_be_in_viewport()
    expect(first).not_to_be_in_viewport()
    page.get_by_label("Find a task").fill("link_0")
    expect(first).to_be_in_viewport()
    before = first.bounding_box()
    first.hover()
    page.mouse.down()
    page.mouse.move(before["x"] + before["width"] / 2 + 80, before["y"])
    page.mouse.up()
    assert first.bounding_box()["x"] == pytest.approx(before["x"] + 80, abs=2)
    page.get_by_role("button", name="Zoom in").click()
    assert first.bounding_box()["width"] > before["width"]
    expect(page.locator("#panel")).to_have_count(0)
    page.get_by_role("link", name="Fold chain").press("Enter")
    expect(page.locator("#node-chain")).to_contain_text("20 tasks")

    page.get_by_role("link", name="Grid").click()
    page.get_by_role("link", name=re.compile(r"^chain$")).click()
    expect(page.get_by_text("link_3")).to_have_count(0)
    page.locator("a.name", has_text="square").press("Enter")
    expect(page.locator(".name", has_text="[2]")).to_be_visible()
    for key in "ArrowRight", "ArrowDown", "ArrowDown", "ArrowDown", "Enter":
        page.keyboard.press(key)
    expect(page.locator("#panel")).to_contain_text("square[2] failed: ValueError: two is too many")
    page.reload()
    expect(page.get_by_role("heading", name="square[2]")).to_be_visible()
