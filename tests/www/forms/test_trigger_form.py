"""What the trigger form refuses, and the values that it gives a run."""

import json
import re

import pytest

from flowctl.models.transitions import dag_files
from flowctl.spec.dag import DagSpec, TaskSpec
from flowctl.spec.footprint import Footprint
from flowctl.spec.jobs import Parsed
from tests.www.filling import Tab
from tests.www.forms.test_forms import filled, param, runs_of

PARAMS = {
    "count": param(3, type="integer", minimum=1),
    "untyped": param(3),
    "limit": param(5, type=["integer", "null"]),
    "code": param("abc", type="string", minLength=3),
    "sizes": param([1], type="array", items={"type": "integer"}),
    "when": param("2025-01-01T18:00:00+00:00", type="string", format="date-time"),
    "at": param("9:00:00", type="string", format="time"),
    "api_token": param("long-enough", type="string", minLength=8),
}


@pytest.fixture
def tab(store, admin):
    spec = DagSpec(dag_id="form", params=PARAMS, tasks=[TaskSpec(task_id="t")])
    store.transact(lambda conn: dag_files.store(conn, "f.py", Parsed(dags=[spec]), Footprint(), 0))
    admin.send("/preferences", zone="America/Los_Angeles", theme="light")
    return Tab(admin, "/dags/form/trigger")


def test_every_refusal_is_shown_at_once_beside_its_field(store, tab):
    sent = filled(count="0", untyped="", limit="1.5", code="a", sizes='[1, "x"]', when="")
    assert tab.press(sent | filled(api_token="short"), run_id="scheduled__x") is None
    assert dict(re.findall(r'id="fault-([^"]+)">(.*?)</p>', tab.page.source)) == {
        "param.count": "This must be at least 1.",
        "param.untyped": "This needs a value.",
        "param.limit": "This must be a whole number or empty.",
        "param.code": "This must have at least 3 characters.",
        "param.sizes": "Item 2 must be a whole number.",
        "param.when": "This needs a value.",
        "param.api_token": "This must have at least 8 characters.",
        "run_id": "Run ids that begin with &#39;scheduled__&#39; are the scheduler&#39;s.",
    }
    assert "short" in tab.page.values("value")
    assert runs_of(store, "form") == []


def test_numbers_keep_their_type_and_an_untouched_default_its_spelling(store, admin, tab):
    assert {"2025-01-01T10:00:00", "9:00:00"} <= set(tab.page.values("value"))
    admin.send("/preferences", zone="Asia/Tokyo", theme="light")
    sent = filled(count="5.0", untyped="1e3", limit="", when="2025-01-01T10:00")
    assert tab.press(sent, logical_date="2025-01-01T00:00")
    [run] = runs_of(store, "form")
    wanted = {"count": 5, "untyped": 1000, "limit": None, "when": "2025-01-01T18:00:00+00:00"}
    assert (run.conf, run.logical_date.hour) == (json.dumps(wanted), 8)
