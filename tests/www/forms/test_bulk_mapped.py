"""Changing and deleting some instances of a mapped task at once, by the pages and the API."""

import os

import pytest

from flowctl import DAG, task
from flowctl.actions import Actor, credentials
from flowctl.logs import log_files
from flowctl.models.transitions import runs
from tests.support.real_tasks import RealTasks
from tests.www.api.scene import Caller
from tests.www.forms.test_bulk import Operator, audited


@pytest.fixture
def broken():
    return {20, 40}


@pytest.fixture
def real(bench, home, broken):
    """A run in which double[1] and double[3] have failed."""
    with DAG("d", schedule=None) as dag:

        @task
        def numbers():
            return [10, 20, 30, 40]

        @task
        def double(number):
            assert number not in broken
            return 2 * number

        @task
        def total(values):
            return sum(values)

        total(double.expand(number=numbers()))
    real = RealTasks(bench, dag)
    assert real.finish().state == "failed"
    return real


@pytest.fixture
def op(real):
    return Operator(real.bench)


@pytest.fixture
def api(op):
    token = credentials.issue_token(op.bench.db, Actor("root", "cli"), "op", "tests").secret
    return Caller(op.app, op.bench, token)


def tries(bench):
    return [row.try_number for name, row in sorted(bench.tasks().items()) if "[" in name]


def total(api, real):
    path = f"/dags/d/dagRuns/{real.run.run_id}/taskInstances/total/xcomEntries/return_value"
    return api.get(path)["value"]


def test_a_clear_takes_only_the_instances_that_match(op, api, real, broken):
    sheet = op.preview("/tasks?state=failed", "clear")
    assert "double[1], double[3], total" in sheet.text
    broken.clear()
    op.confirm(sheet)
    real.finish()
    assert (tries(op.bench), total(api, real)) == ([1, 2, 1, 2], 200)


def test_a_mark_takes_only_the_instances_that_are_ticked(op, real):
    before = op.bench.runs()[0]
    op.bench.advance(hours=24)
    names = [f"double[{index}] of {before.run_id}" for index in (0, 1)]
    op.confirm(op.preview("/tasks", "success", *names))
    assert audited(op, "mark_tasks")[0][2]["tasks"] == ["double[1]"]
    states, run = op.bench.states(), op.bench.runs()[0]
    assert (states["double[3]"], states["total"]) == ("failed", "upstream_failed")
    assert (run.start_date, run.end_date) == (before.start_date, before.end_date)
    assert run.reason.startswith("task `double[3]` failed")


def test_the_api_deletes_instances_and_a_clear_makes_them_afresh(op, api, real, broken):
    path = f"/dags/d/dagRuns/{real.run.run_id}/taskInstances"

    def delete(*entities):
        done = api.patch(path, {"actions": [{"action": "delete", "entities": entities}]})["delete"]
        names = [name.rpartition(".")[2] for name in done["success"]]
        return names, [error["status_code"] for error in done["errors"]]

    logs = [log_files.path(runs.task_info(op.bench.tasks()[f"double[{n}]"])) for n in (0, 1)]
    for log in logs:
        os.close(log_files.open_to_append(log))
    one = {"task_id": "double", "map_index": 1}
    assert delete(one, "absent") == ([], [404])
    assert delete(one, "total") == (["double[1]", "total[-1]"], [])
    api.call("DELETE", f"{path}/double", status=404)
    api.call("DELETE", f"{path}/double", status=204, map_index=2)
    assert sorted(op.bench.tasks()) == ["double[0]", "double[3]", "numbers"]
    assert [os.path.exists(log) for log in logs] == [True, False]
    assert op.bench.runs()[0].state == "failed"
    for page in "tree", "graph", "gantt", "duration", f"runs/{real.run.run_id}":
        op.client.page(f"/dags/d/{page}")

    broken.clear()
    real.clear("double[3]")
    assert delete("double") == ([], [409])
    real.finish()
    assert (tries(op.bench), total(api, real)) == ([1, 1, 1, 2], 200)
    assert delete("double") == ([f"double[{index}]" for index in range(4)], [])
