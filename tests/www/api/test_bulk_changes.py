"""Airflow's bulk endpoints for runs, task instances and DAGs, driven by its own client."""

import threading

import airflow_client.client as air
import pytest
from airflow_client.client.exceptions import ApiException
from werkzeug.serving import make_server

from flowctl.actions import Actor, credentials
from flowctl.models.schema.tables import dag
from flowctl.www.app import create_app
from tests.www.api.scene import Caller
from tests.www.visiting import add_users


@pytest.fixture
def api(bench, home):
    """d has the failed runs r1 and r2, and e the running run r3."""
    add_users(bench.db)
    for dag_id in "de":
        bench.define("a", "b", dag_id=dag_id, edges="a>b")
    for run_id in "r1", "r2":
        bench.end("a", "failed", run=bench.trigger(run_id=run_id))
    bench.trigger("e", run_id="r3")
    token = credentials.issue_token(bench.db, Actor("root", "cli"), "op", "tests").secret
    return Caller(create_app(bench.db), bench, token)


@pytest.fixture
def client(api):
    server = make_server("127.0.0.1", 0, api.app)
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    settings = air.Configuration(host=f"http://127.0.0.1:{server.port}", access_token=api.token)
    with air.ApiClient(settings) as made:
        yield made
    server.shutdown()
    thread.join()


def actions(*each):
    return {"actions": [{"action": kind, "entities": rows, **more} for kind, rows, more in each]}


def told(outcome):
    return outcome.success, [error["status_code"] for error in outcome.errors]


def runs(api):
    listed = api.get("/dags/~/dagRuns")["dag_runs"]
    return {run["dag_run_id"]: (run["state"], run["note"]) for run in listed}


def test_runs_are_marked_and_deleted_each_by_itself(api, client):
    def send(dag_id, *each):
        body = air.BulkBodyBulkDAGRunBody.from_dict(actions(*each))
        return air.DagRunApi(client).bulk_dag_runs(dag_id, body)

    marked = {"dag_run_id": "r1", "state": "success", "note": "fine"}
    absent = {"dag_run_id": "r9", "state": "success"}
    assert told(send("d", ("update", [marked, absent], {})).update) == ([], [404])
    assert runs(api)["r1"] == ("failed", None)
    skip = {"action_on_non_existence": "skip"}
    masked = [{"dag_run_id": "r2", "state": "success", "note": "only this"}]
    done = send(
        "d",
        ("update", [marked, absent], skip),
        ("update", masked, {"update_mask": ["note"]}),
        ("create", [absent], {}),
    )
    assert (told(done.update), told(done.create)) == ((["d.r1", "d.r2"], []), ([], [405]))
    assert runs(api) == {
        "r1": ("success", "fine"),
        "r2": ("failed", "only this"),
        "r3": ("running", None),
    }
    named = [{"dag_id": "e", "dag_run_id": "r3"}, {"dag_id": "d", "dag_run_id": "r1"}, "r2"]
    assert told(send("~", ("delete", named, {})).delete) == (["d.r1"], [400, 409])
    assert told(send("d", ("delete", ["r2", "r2"], {})).delete) == (["d.r2"], [])
    assert list(runs(api)) == ["r3"]


def test_task_instances_are_marked_across_runs(api, client):
    def entity(run_id, **more):
        return {"dag_id": "d", "dag_run_id": run_id, "task_id": "a", **more}

    changes = [
        entity("r1", new_state="skipped", include_downstream=True),
        entity("r2", map_index=-1, note="seen"),
    ]
    body = actions(("update", changes, {}), ("create", [entity("r2")], {}))
    done = air.TaskInstanceApi(client).bulk_task_instances(
        "~", "~", air.BulkBodyBulkTaskInstanceBody.from_dict(body)
    )
    assert told(done.update) == (["d.r1.a[-1]", "d.r2.a[-1]"], [])
    assert told(done.create) == ([], [405])
    listed = api.get("/dags/d/dagRuns/~/taskInstances")["task_instances"]
    assert {(t["dag_run_id"], t["task_id"]): (t["state"], t["note"]) for t in listed} == {
        ("r1", "a"): ("skipped", None),
        ("r1", "b"): ("skipped", None),
        ("r2", "a"): ("failed", "seen"),
        ("r2", "b"): ("upstream_failed", None),
    }


def test_runs_are_cleared_after_a_dry_run_and_only_if_all_exist(api, client):
    def clear(dag_id, *run_ids, **more):
        named = [{"dag_id": "d", "dag_run_id": run_id} for run_id in run_ids]
        body = air.BulkDAGRunClearBody.from_dict({"dag_runs": named, **more})
        return air.DagRunApi(client).clear_dag_runs(dag_id, body).actual_instance

    assert clear("d", "r1", "r2", "r1").total_entries == 4
    for dag_id, run_id, status in ("d", "r9", 404), ("e", "r2", 400):
        with pytest.raises(ApiException) as refusal:
            clear(dag_id, "r1", run_id, dry_run=False)
        assert refusal.value.status == status
    assert runs(api)["r1"] == ("failed", None)
    cleared = clear("~", "r1", "r2", dry_run=False, note="again").dag_runs
    assert [(run.dag_run_id, run.state, run.note) for run in cleared] == [
        ("r1", "queued", "again"),
        ("r2", "queued", "again"),
    ]


def test_dags_are_paused_by_id(api):
    wishes = [{"dag_id": "d", "scheduling_state": "paused"}, {"dag_id": "e"}]
    done = api.patch("/dags/bulk", actions(("update", wishes, {}), ("delete", ["e"], {})))
    assert done["update"]["success"] == ["d"]
    assert [error["status_code"] for each in done.values() for error in each["errors"]] == [
        400,
        405,
    ]
    assert {row.dag_id: row.is_paused for row in api.site.rows(dag.select())} == {
        "d": True,
        "e": False,
    }
    many = ("update", [{"dag_id": "e", "is_paused": True}] * 501, {})
    assert "1,000 entities" in api.patch("/dags/bulk", actions(many, many), 400)["detail"]
