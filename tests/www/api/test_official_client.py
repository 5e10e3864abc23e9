"""Airflow's own client, unmodified, against a live scheduler and web server."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import airflow_client.client as air
import pytest
import requests
from airflow_client.client.exceptions import ApiException

from flowctl.actions.users import Role
from tests.support.site import Site
from tests.www.api import scene


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("live")) as site:
        site.tokens = scene.build(site)
        site.spawn("webserver", "-p", 0)
        ready = site.wait_for(lambda: re.search(r"http://127\.0\.0\.1:\d+", site.output()))
        site.address = ready[0]
        yield site


@pytest.fixture(scope="module")
def client(live):
    login = {"username": "op", "password": scene.PASSWORD}
    reply = requests.post(f"{live.address}/auth/token", json=login)
    assert reply.status_code == 201
    settings = air.Configuration(host=live.address, access_token=reply.json()["access_token"])
    with air.ApiClient(settings) as made:
        yield made


def status_of(call, *args, **options):
    with pytest.raises(ApiException) as refusal:
        call(*args, **options)
    return refusal.value.status


def trigger(client, dag_id, run_id, **fields):
    body = air.TriggerDAGRunPostBody(dag_run_id=run_id, **fields)
    return air.DagRunApi(client).trigger_dag_run(dag_id, body)


def states(reply):
    return {task.task_id: task.state and task.state.value for task in reply.task_instances}


def test_version_and_health(client):
    assert air.VersionApi(client).get_version().version.startswith("3.")
    health = air.MonitorApi(client).get_health()
    assert (health.metadatabase.status, health.scheduler.status) == ("healthy", "healthy")


def test_dags(client, live):
    dags = air.DAGApi(client)
    found = dags.get_dags(tags=["shop"], order_by=["-dag_id"])
    assert [dag.dag_id for dag in found.dags] == ["flaky", "etl"]
    etl = dags.get_dag("etl")
    assert (etl.dag_display_name, etl.fileloc) == ("The ETL", str(live.dags / "shop.py"))
    details = dags.get_dag_details("etl")
    assert details.params["rows"]["schema"] == {"type": "integer", "minimum": 0}
    assert (details.dag_run_timeout, details.render_template_as_native_obj) == ("PT3600S", True)
    both = dags.get_dag_details("both").asset_expression
    assert [part["asset"]["name"] for part in both["all"]] == ["orders", "refunds"]
    assert dags.get_dag_tags().tags == ["daily", "shop"]
    assert status_of(dags.get_dag, "absent") == 404

    source = air.DagSourceApi(client).get_dag_source("etl")
    assert source.content == (live.dags / "shop.py").read_text()
    versions = air.DagVersionApi(client)
    assert versions.get_dag_versions("etl").dag_versions == [versions.get_dag_version("etl", 1)]
    [stats] = air.DagStatsApi(client).get_dag_stats(dag_ids=["flaky"]).dags
    assert {each.state.value: each.count for each in stats.stats}["failed"] == 1


def test_pausing_and_deleting_a_dag(client, live):
    dags = air.DAGApi(client)
    assert dags.patch_dag("spare", air.DAGPatchBody(is_paused=True), ["is_paused"]).is_paused
    resumed = dags.patch_dags(air.DAGPatchBody(is_paused=False), dag_id_pattern="spa%", paused=True)
    assert [(dag.dag_id, dag.is_paused) for dag in resumed.dags] == [("spare", False)]
    trigger(client, "spare", "doomed")
    live.finished("spare", "doomed")
    dags.delete_dag("spare")
    assert live.runs("spare") == []


def test_tasks(client):
    tasks = air.TaskApi(client)
    listed = tasks.get_tasks("etl", order_by="-task_id").tasks
    assert [task.task_id for task in listed][:3] == ["load", "extract", "double"]
    assert [task.task_id for task in listed if task.is_mapped] == ["double"]
    fail = tasks.get_task("flaky", "fail")
    assert (fail.retries, fail.retry_delay.seconds, fail.owner) == (1, 0, "ana")
    assert fail.downstream_task_ids == ["never"]


def test_a_run_from_trigger_to_deletion(client, live):
    runs, date = air.DagRunApi(client), datetime(2024, 6, 1, tzinfo=UTC)
    made = trigger(client, "etl", "mine", conf={"rows": 3}, logical_date=date, note="by test")
    assert (made.state, made.conf, made.note) == ("queued", {"rows": 3}, "by test")
    assert (made.triggered_by, made.triggering_user_name) == ("rest_api", "op")
    assert status_of(trigger, client, "etl", "mine") == 409
    assert status_of(trigger, client, "etl", "other", logical_date=date) == 409
    assert status_of(trigger, client, "etl", "other", conf={"rows": -1}) == 400
    live.finished("etl", "mine")
    assert runs.get_dag_run("etl", "mine").state == "success"
    listed = runs.get_dag_runs("~", logical_date_gte=date, state=["success"], dag_id_pattern="et")
    assert [run.dag_run_id for run in listed.dag_runs] == ["mine"]
    batch = air.DAGRunsBatchBody(dag_ids=["etl"], order_by="-logical_date", page_limit=1)
    assert runs.get_list_dag_runs_batch("~", batch).dag_runs[0].dag_run_id == "mine"

    planned = runs.clear_dag_run("etl", "mine", air.DAGRunClearBody()).actual_instance
    assert planned.total_entries == 7
    cleared = runs.clear_dag_run("etl", "mine", air.DAGRunClearBody(dry_run=False))
    assert cleared.actual_instance.dag_run_id == "mine"
    live.finished("etl", "mine")
    assert live.tasks("etl", "mine")["load"].try_number == 2

    change = air.DAGRunPatchBody(state="failed", note="ignored")
    marked = runs.patch_dag_run("etl", "mine", change, update_mask=["state"])
    assert (marked.state, marked.note) == ("failed", "by test")
    runs.delete_dag_run("etl", "mine")
    assert status_of(runs.get_dag_run, "etl", "mine") == 404


def test_task_instances(client):
    tasks = air.TaskInstanceApi(client)
    assert tasks.get_task_instances("etl", "first").total_entries == 6
    report = tasks.get_task_instance("etl", "first", "after.report")
    assert (report.state, report.operator, report.try_number) == ("success", "Linked", 1)
    assert report.rendered_fields == {"text": "first"}
    assert report.queued_when <= report.start_date <= report.end_date
    mapped = tasks.get_mapped_task_instances("etl", "first", "double", order_by=["-map_index"])
    assert [task.map_index for task in mapped.task_instances] == [1, 0]
    assert tasks.get_mapped_task_instance("etl", "first", "double", 1) == mapped.task_instances[0]
    assert tasks.get_mapped_task_instance_tries("etl", "first", "double", 1).total_entries == 1
    assert status_of(tasks.get_task_instance, "etl", "first", "double") == 404
    batch = air.TaskInstancesBatchBody(dag_ids=["flaky"], dag_run_ids=["first"], state=["failed"])
    assert states(tasks.get_task_instances_batch("~", "~", batch)) == {"fail": "failed"}
    links = air.ExtraLinksApi(client).get_extra_links("etl", "first", "after.report")
    assert links.extra_links == {"Docs": "https://example.com/after.report"}


def test_tries(client):
    tasks = air.TaskInstanceApi(client)
    first, second = tasks.get_task_instance_tries("flaky", "first", "fail").task_instances
    assert [(each.try_number, each.state) for each in (first, second)] == [
        (1, "failed"),
        (2, "failed"),
    ]
    assert first.end_date <= second.start_date
    assert tasks.get_task_instance_try_details("flaky", "first", "fail", 1) == first
    assert status_of(tasks.get_task_instance_try_details, "flaky", "first", "fail", 3) == 404


def test_marking_and_clearing_tasks(client, live):
    tasks = air.TaskInstanceApi(client)
    trigger(client, "flaky", "mended")
    live.finished("flaky", "mended")
    clear = air.ClearTaskInstancesBody(dag_run_id="mended")
    planned = tasks.post_clear_task_instances("flaky", clear)
    assert states(planned) == {"fail": "failed", "never": "upstream_failed"}
    clear.dry_run = False
    assert tasks.post_clear_task_instances("flaky", clear).total_entries == 2
    live.finished("flaky", "mended")
    assert live.tasks("flaky", "mended")["fail"].try_number == 4

    mark = air.PatchTaskInstanceBody(new_state="success", note="fixed by hand")
    planned = tasks.patch_task_instance_dry_run("flaky", "mended", "fail", mark)
    assert states(planned) == {"fail": "failed"}
    [marked] = tasks.patch_task_instance("flaky", "mended", "fail", mark).task_instances
    assert (marked.state, marked.note) == ("success", "fixed by hand")
    assert live.finished("flaky", "mended").state == "success"


def test_the_reason_is_the_one_that_why_gives(client, live):
    tasks = air.TaskInstanceApi(client)
    [wait] = tasks.get_task_instance_dependencies("stuck", "first", "wait").dependencies
    assert "no pool `absent`" in wait.reason
    assert wait.reason in live.cli("why", "stuck", "wait", "first").stdout
    assert tasks.get_task_instance_dependencies("flaky", "first", "fail").dependencies == []
    raw = air.DagRunApi(client).get_dag_run_without_preload_content("flaky", "first")
    reason = json.loads(raw.read())["state_reason"]
    assert "no rows today" in reason
    assert reason in live.cli("why", "flaky", "-r", "first").stdout


def test_following_a_log_and_waiting_for_a_run(client, live):
    tasks, gate = air.TaskInstanceApi(client), live.home / "gate"
    trigger(client, "gated", "held", conf={"gate": str(gate)})
    live.reaches("gated", "hold", "running")
    live.wait_for(lambda: "holding\n" in live.log("gated", "hold"))
    start = tasks.get_log("gated", "held", "hold", 1)
    assert "holding" in [line.event for line in start.content.actual_instance]
    assert status_of(air.DagRunApi(client).delete_dag_run, "gated", "held") == 409
    refusing = air.ClearTaskInstancesBody(
        dry_run=False, only_failed=False, prevent_running_task=True
    )
    assert status_of(tasks.post_clear_task_instances, "gated", refusing) == 409

    url = f"{live.address}/api/v2/dags/gated/dagRuns/held/wait?interval=0.05&result=hold"
    bearer = {"Authorization": f"Bearer {live.tokens[Role.VIEWER]}"}
    with requests.get(url, headers=bearer, stream=True) as stream:
        lines = map(json.loads, stream.iter_lines(chunk_size=1))
        assert next(lines) == {"state": "running"}
        gate.touch()
        assert list(lines)[-1] == {"state": "success", "results": {"hold": "through"}}

    rest = tasks.get_log("gated", "held", "hold", 1, token=start.continuation_token)
    events = [line.event for line in rest.content.actual_instance]
    assert "released" in events and "holding" not in events
    assert rest.continuation_token is None
    assert status_of(tasks.get_log, "gated", "held", "hold", 2) == 404


def test_xcoms(client):
    xcoms, task = air.XComApi(client), ("etl", "double", "first")
    assert xcoms.get_xcom_entry(*task, "return_value", map_index=1).actual_instance.value == 2
    listed = xcoms.get_xcom_entries("etl", "first", "~", xcom_key="return_value")
    assert listed.total_entries == 4
    body = air.XComCreateBody(key="a/b", value={"n": [1]}, map_index=0)
    assert xcoms.create_xcom_entry(*task, body).value == {"n": [1]}
    assert status_of(xcoms.create_xcom_entry, *task, body) == 409
    assert (
        xcoms.update_xcom_entry(*task, "a/b", air.XComUpdateBody(value=7, map_index=0)).value == 7
    )
    text = xcoms.get_xcom_entry(*task, "a/b", map_index=0, stringify=True)
    assert text.actual_instance.value == "7"
    xcoms.delete_xcom_entry(*task, "a/b", map_index=0)
    assert status_of(xcoms.get_xcom_entry, *task, "a/b", map_index=0) == 404


def test_variables(client):
    variables, body = air.VariableApi(client), air.VariableBody(key="/a b/", value={"n": 1})
    assert variables.post_variable(body).value == '{"n": 1}'
    assert status_of(variables.post_variable, body) == 409
    change = air.VariableBody(key="/a b/", value="other", description="a path")
    changed = variables.patch_variable("/a b/", change, update_mask=["description"])
    assert (changed.value, changed.description) == ('{"n": 1}', "a path")
    assert variables.get_variables().variables == [variables.get_variable("/a b/")]
    variables.delete_variable("/a b/")
    assert status_of(variables.get_variable, "/a b/") == 404


def test_connections(client):
    connections = air.ConnectionApi(client)
    body = air.ConnectionBody(connection_id="db", conn_type="postgres", port=5432, password="pw123")
    made = connections.post_connection(body)
    assert (made.port, made.password) == (5432, "***")
    assert status_of(connections.post_connection, body) == 409
    body.host, body.port = "db.internal", 1
    changed = connections.patch_connection("db", body, update_mask=["host"])
    assert (changed.host, changed.port) == ("db.internal", 5432)
    assert connections.get_connections().connections == [connections.get_connection("db")]
    connections.delete_connection("db")
    assert status_of(connections.get_connection, "db") == 404


def test_pools(client, live):
    pools, body = air.PoolApi(client), air.PoolBody(name="warehouse", slots=3)
    assert pools.post_pool(body).open_slots == 3
    assert status_of(pools.post_pool, body) == 409
    assert pools.patch_pool("warehouse", air.PoolPatchBody(slots=-1)).open_slots == -1
    assert [pool.name for pool in pools.get_pools().pools] == ["default_pool", "warehouse"]
    action = {"action": "delete", "entities": ["warehouse"]}
    done = pools.bulk_pools(air.BulkBodyPoolBody.from_dict({"actions": [action]}))
    assert done.delete.success == ["warehouse"]
    assert status_of(pools.get_pool, "warehouse") == 404
    assert status_of(pools.delete_pool, "default_pool") == 400


def test_backfills(client, live):
    backfills = air.BackfillApi(client)
    span = {
        "from_date": datetime(2024, 2, 1, tzinfo=UTC),
        "to_date": datetime(2024, 2, 3, tzinfo=UTC),
    }
    body = air.BackfillPostBody(dag_id="daily", **span)
    planned = backfills.create_backfill_dry_run(body).backfills
    assert [run.logical_date.day for run in planned] == [1, 2, 3]
    made = backfills.create_backfill(body)
    live.wait_for(lambda: backfills.get_backfill(made.id).completed_at)
    assert [run.state for run in live.runs("daily")] == ["success"] * 3
    assert backfills.list_backfills("daily").total_entries == 1
    assert status_of(backfills.pause_backfill, made.id) == 409

    held = backfills.create_backfill(air.BackfillPostBody(dag_id="stuck", **span))
    assert backfills.pause_backfill(held.id).is_paused
    assert not backfills.unpause_backfill(held.id).is_paused
    assert backfills.cancel_backfill(held.id).id == held.id
    assert status_of(backfills.cancel_backfill, held.id) == 409


def test_assets(client, live):
    assets = air.AssetApi(client)
    orders, refunds = assets.get_assets(order_by=["name"]).assets
    assert [use.dag_id for use in orders.scheduled_dags] == ["both", "consumer"]
    assert [(use.dag_id, use.task_id) for use in orders.producing_tasks] == [("etl", "load")]
    assert assets.get_asset(refunds.id) == refunds
    assert orders.aliases == assets.get_asset_aliases().asset_aliases
    events = assets.get_asset_events(asset_id=orders.id, source_run_id="first").asset_events
    assert {"rows": 2} in [event.extra for event in events]
    assert events[0].created_dagruns[0].dag_id == "consumer"

    assert assets.get_dag_asset_queued_event("both", orders.id).dag_id == "both"
    assets.delete_dag_asset_queued_events("both")
    assert assets.get_dag_asset_queued_events("both").total_entries == 0
    made = assets.create_asset_event(air.CreateAssetEventsBody(asset_id=refunds.id, extra={"n": 1}))
    assert assets.get_asset_queued_events(refunds.id).total_entries == 1
    assert assets.materialize_asset(orders.id).dag_id == "etl"
    run = live.finished("both")
    upstream = air.DagRunApi(client).get_upstream_asset_events("both", run.run_id).asset_events
    assert (upstream[0].id, upstream[0].extra["n"]) == (made.id, 1)


def test_import_errors(client):
    errors = air.ImportErrorApi(client)
    [error] = errors.get_import_errors().import_errors
    assert error.filename == "broken.py" and "no_such_module" in error.stack_trace
    assert errors.get_import_error(error.import_error_id).filename == "broken.py"


def test_the_audit_log(client):
    trigger(client, "flaky", "audited")
    logs = air.EventLogApi(client)
    [entry] = logs.get_event_logs(run_id="audited", included_events=["trigger_dag_run"]).event_logs
    assert (entry.owner, entry.dag_id, entry.extra) == ("op", "flaky", '{"via": "rest_api"}')
    assert logs.get_event_log(entry.event_log_id) == entry


def test_a_machine_token_works_until_it_is_revoked(live):
    token = live.cli("tokens", "create", "deploys", "-u", "viewer", "--days", 30).stdout.strip()
    dags = air.DAGApi(air.ApiClient(air.Configuration(host=live.address, access_token=token)))
    assert dags.get_dag("etl").dag_id == "etl"
    assert status_of(dags.patch_dag, "etl", air.DAGPatchBody(is_paused=True)) == 403
    listed = live.json("tokens", "list", "-u", "viewer")
    [mine] = [each for each in listed if each["name"] == "deploys"]
    assert mine["expires_at"] and token not in str(listed)
    live.cli("tokens", "revoke", mine["id"])
    assert status_of(dags.get_dag, "etl") == 401


def test_fifty_clients_triggering_at_once_lose_no_run(live):
    url = f"{live.address}/api/v2/dags/consumer/dagRuns"

    def send(client):
        with requests.Session() as session:
            session.headers["Authorization"] = f"Bearer {live.tokens[Role.OP]}"
            names = ["rush", *(f"rush_{client}_{n}" for n in range(4))]
            return [session.post(url, json={"dag_run_id": name}).status_code for name in names]

    with ThreadPoolExecutor(50) as pool:
        replies = list(pool.map(send, range(50)))
    assert sorted(reply[0] for reply in replies) == [200] + [409] * 49
    assert {status for reply in replies for status in reply[1:]} == {200}

    def ended():
        return [run for run in live.runs("consumer") if "rush" in run.run_id and run.end_date]

    live.wait_for(lambda: len(ended()) == 201)
    assert {run.state for run in ended()} == {"success"}
