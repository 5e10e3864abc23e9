"""Importing, exporting, editing and testing variables and connections in Chromium."""

import json

from playwright.sync_api import expect

from flowctl.actions.resources import connections, variables
from tests.support.reading import unlimited
from tests.www.browser.test_main_jobs import browser, page  # noqa: F401 (fixtures)


def test_import_edit_and_export_a_variable(page, live):  # noqa: F811
    page.goto("/variables?q=imported")
    dialog = page.get_by_role("dialog")
    page.get_by_role("link", name="Import", exact=True).click()
    data = json.dumps({"imported": '\n{"n": 1, "token": "hunter22"}\n'}).encode()
    dialog.get_by_label("File").set_input_files(
        {"name": "v.json", "mimeType": "text/plain", "buffer": data}
    )
    dialog.get_by_role("button", name="Preview", exact=True).click()
    expect(dialog.get_by_role("status")).to_have_text("v.json: 1 new.")
    dialog.get_by_role("button", name="Import", exact=True).click()

    page.get_by_role("link", name="Edit imported").click()
    expect(dialog.get_by_label("Value")).to_have_value('\n{"n": 1, "token": "***"}\n')
    dialog.get_by_label("Value").fill('\n{"n": 2, "token": "***"}')
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_be_hidden()
    assert variables.get(unlimited(live.db), "imported").value == '\n{"n": 2, "token": "hunter22"}'

    page.get_by_role("link", name="Export").click()
    with page.expect_download() as download:
        dialog.get_by_role("button", name="Download").click()
    assert json.loads(download.value.path().read_text())["imported"] == '\n{"n": 2, "token": "***"}'


def test_a_connections_fields_follow_its_type_and_outlast_a_test(page, live):  # noqa: F811
    page.goto("/connections")
    dialog = page.get_by_role("dialog")
    page.get_by_role("link", name="New connection").click()
    dialog.get_by_label("Connection id").fill("own_server")
    dialog.get_by_label("Password").fill("hunter22")
    dialog.get_by_label("Type", exact=True).fill("http")
    dialog.get_by_label("Use DNS SRV Lookup").select_option("No")
    dialog.get_by_label("Host").fill(f"{live.address.rstrip('/')}/api/v2/dags")
    dialog.get_by_role("button", name="Test").click()
    expect(dialog.get_by_role("alert")).to_contain_text("The test failed: 40")
    dialog.get_by_role("button", name="Save").click()
    expect(dialog).to_be_hidden()
    saved = connections.get(unlimited(live.db), "own_server")
    assert (saved.password, saved.extra) == ("hunter22", '{"srv_lookup": false}')


def test_a_refusal_outlasts_the_preview_that_typing_asked_for(page, live):  # noqa: F811
    page.clock.install()
    page.goto("/connections/edit")
    page.get_by_label("Connection id").fill("hasty")
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 60)
    page.get_by_label("Extra").fill('{"token": "***"}')
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#fault")).to_contain_text("Give the value itself")
    page.evaluate("() => { window.asked = 0; window.fetch = () => new Promise(() => asked++); }")
    page.clock.run_for(1000)
    assert page.evaluate("asked") == 0
