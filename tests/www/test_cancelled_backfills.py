"""The runs of a cancelled backfill read as cancelled on every page, and as failed in the API."""

from datetime import UTC, datetime

import pytest

from flowctl.actions import Actor, backfills, credentials
from flowctl.spec.dag import Schedule, TimetableSpec
from tests.www.api.scene import Caller
from tests.www.forms.test_bulk import Operator
from tests.www.whole_form import Form

ROOT = Actor("root", "cli")
DAYS = {"from_date": "2024-05-01", "to_date": "2024-05-03", "max_active_runs": "1"}


@pytest.fixture
def op(bench, home):
    """The run of 1 May has ended, and those of the 2nd and 3rd were cancelled."""
    timetable = TimetableSpec("cron", crons=["0 0 * * *"])
    schedule = Schedule(timetable, start_date=datetime(2024, 5, 1, tzinfo=UTC))
    bench.define("a", schedule=schedule, paused_at_creation=True)
    op = Operator(bench)
    Form.at(op.client, "/dags/d/backfills/new").send(DAYS)
    bench.settle()
    backfills.cancel(bench.db, ROOT, 1)
    bench.settle()
    return op


def classes(page):
    return {word for names in page.values("class") for word in names.split()}


def test_no_page_shows_them_as_failures(op):
    op.bench.end("a")
    run = f"/dags/d/runs/{op.bench.runs()[-1].run_id}"
    tabs = "tree", "runs", "duration", "calendar", "calendar?day=2024-05-03", "backfills"
    for address in "/dags", "/runs", run, *(f"/dags/d/{tab}" for tab in tabs):
        found = classes(op.client.page(address))
        assert "cancelled" in found, address
        assert not {"failed", "error"} & found, address
    assert "Failing 0" in op.client.page("/dags").text
    calendar = op.client.page("/dags/d/calendar")
    assert any("05-02: 1 cancelled, 1 missing" in each for each in calendar.values("aria-label"))
    preview = Form.at(op.client, "/dags/d/backfills/new").send(DAYS, preview="1")
    assert preview.text.count("Runs again: its run was cancelled") == 2
    assert "failed" not in classes(preview)


def test_filters_and_the_api_tell_them_from_a_real_failure(op):
    op.bench.end("a", "failed")
    for state, number in ("failed", "1 run"), ("cancelled", "2 runs"):
        assert f"{number} will be deleted" in op.preview(f"/runs?state={state}", "delete").text
    assert "Failing 1" in op.client.page("/dags").text
    api = Caller(op.app, op.bench, credentials.issue_token(op.bench.db, ROOT, "op", "t").secret)
    assert api.column("/dags/d/dagRuns", "state", state="failed") == ["failed"] * 3
