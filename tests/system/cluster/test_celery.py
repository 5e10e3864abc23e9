"""A real Celery worker on another machine, with Redis between."""

import signal
from contextlib import closing

import pytest
import redis

from flowctl.models.transitions import changes
from flowctl.spec.states import TaskState
from tests.support import other_servers
from tests.system.cluster.relay import Relay
from tests.system.cluster.rig import Cluster, is_running, power_off

reads_redis = pytest.mark.not_on("rabbitmq")


@pytest.fixture(scope="module")
def broker():
    with other_servers.start("redis_server") as server:
        yield server


@pytest.fixture
def client(broker):
    with redis.Redis(port=broker.port, host="127.0.0.1") as made:
        yield made


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, postgres, broker):
    home = tmp_path_factory.mktemp("celery")
    with Cluster(home, postgres.new_database(), broker=broker.url) as made:
        made.start_scheduler()
        made.start_worker("-c", 2)
        yield made


@pytest.fixture(autouse=True)
def no_worker_left_over(cluster):
    lasting = len(cluster.processes)
    yield
    for worker in cluster.processes[lasting:]:
        if worker.poll() is None:
            power_off(worker)


def calls(client, command):
    return client.info("commandstats").get(f"cmdstat_{command}", {}).get("calls", 0)


def test_values_and_live_logs_cross_machines(cluster):
    cluster.hold("plain")
    cluster.wait_for(lambda: "before the gate" in cluster.log("gated", "held"))
    assert cluster.states("gated")["held"] == "running"
    (listed,) = cluster.json("celery", "list-workers")
    assert (listed["queues"], listed["tasks"], listed["concurrency"]) == (["default"], 1, 2)
    cluster.open_gate("plain")
    cluster.succeeds("gated", "plain")
    assert cluster.xcom("gated", "after") == 43
    assert "after the gate" in cluster.log("gated", "held")
    assert not (cluster.home / "logs").exists()


def test_clear_and_mark_stop_a_task_on_a_worker(cluster):
    first = cluster.hold("changed")
    row = cluster.tasks("gated")["held"]
    cluster.db.transact(lambda conn: changes.clear(conn, row.run_pk, [row.id], "cleared"))
    second = cluster.marked("start", "changed", 2).pid
    assert not is_running(first)
    cluster.db.transact(
        lambda conn: changes.mark(conn, row.run_pk, [row.id], TaskState.FAILED, "marked")
    )
    cluster.wait_for(lambda: not is_running(second))
    assert cluster.finished("gated", "changed").state == "failed"
    assert not cluster.marks("overlap")


def test_a_timeout_on_a_worker_has_its_callback(cluster):
    cluster.trigger("stubborn", "slow")
    assert "execution_timeout" in cluster.reaches("stubborn", "stuck", "failed").reason
    cluster.wait_for(lambda: "the callback ran" in cluster.log("stubborn", "stuck"))
    assert len(cluster.marks("callback", "slow")) == 1


def test_a_deferred_task_resumes_with_one_log(cluster):
    cluster.succeeds("napping", cluster.trigger("napping"))
    assert cluster.xcom("napping", "nap") == 7
    log = cluster.log("napping", "nap")
    assert log.count("before the nap") == log.count("after the nap") == 1


def test_waiting_sensors_leave_the_workers_slots_free(cluster):
    cluster.succeeds("sensing", cluster.trigger("sensing"))


@reads_redis
def test_a_long_queue_is_not_flooded_and_an_emptied_one_is_refilled(cluster, broker, client):
    cluster.trigger("crowd", "crowd")
    cluster.marked("start", "crowd", 2)
    cluster.wait_for(lambda: client.llen("default.flowctl") == 3)
    published, looks = calls(client, "lpush"), calls(client, "llen")
    cluster.wait_for(lambda: calls(client, "llen") >= looks + 4 * 8)  # four reminders
    assert calls(client, "lpush") == published
    assert len(cluster.marks("start", "crowd")) == 2
    broker.stop()
    cluster.says("Tasks cannot be sent to queue `default`")
    broker.start()
    cluster.open_gate("crowd")
    cluster.succeeds("crowd", "crowd")
    assert len(cluster.marks("start", "crowd")) == 5


def test_a_worker_with_a_free_slot_and_a_running_task_outlives_redis(cluster, broker):
    cluster.hold("outage")
    refusals = cluster.output().count("The broker cannot be used")
    broker.stop()
    cluster.wait_for(lambda: cluster.output().count("The broker cannot be used") > refusals)
    broker.start()
    cluster.succeeds("napping", cluster.trigger("napping"))
    cluster.open_gate("outage")
    cluster.succeeds("gated", "outage")
    assert len(cluster.marks("start", "outage")) == 1


def test_no_worker_is_a_reason_and_a_worker_needs_no_dags_folder(cluster):
    cluster.trigger("gated_bare", "bare")
    cluster.reaches("gated_bare", "held", "queued")
    assert "no worker listens to queue `bare`" in cluster.cli("why", "gated_bare").stdout
    empty = {"FLOWCTL__CORE__DAGS_FOLDER": str(cluster.home / "nothing")}
    worker = cluster.start_worker("-q", "bare", machine="bare", env=empty)
    cluster.open_gate("bare")
    cluster.succeeds("gated_bare", "bare")
    assert not (cluster.home / "nothing").exists()
    worker.terminate()
    assert worker.wait() == 0
    assert not cluster.runner(worker)


@reads_redis
def test_a_task_that_outlasts_the_visibility_timeout_runs_once(cluster, client):
    options = {
        "VISIBILITY_TIMEOUT": "1",
        "UNACKED_RESTORE_INTERVAL": "0.1",
        "ACK_EMULATION": "true",
    }
    env = {f"FLOWCTL__CELERY_BROKER_TRANSPORT_OPTIONS__{k}": v for k, v in options.items()}
    cluster.start_worker("-q", "other", "-c", 3, env=env)
    deliveries = calls(client, "hset") + 1
    cluster.hold("long", "gated_other")
    cluster.wait_for(
        lambda: calls(client, "hset") > deliveries and not client.hlen("flowctl.unacked")
    )
    cluster.open_gate("long")
    cluster.succeeds("gated_other", "long")
    assert len(cluster.marks("start", "long")) == 1
    log = cluster.log("gated_other", "held")
    assert log.count("before the gate") == log.count("after the gate") == 1


@reads_redis
def test_a_worker_that_dies_between_delivery_and_start_costs_no_try(cluster, client):
    with closing(Relay(cluster.store_url)) as link:
        doomed = cluster.start_worker("-q", "other", "-c", 1, machine="doomed", url=link.url)
        link.cut()
        cluster.open_gate("handed")
        published = calls(client, "lpush")
        cluster.trigger("gated_other", "handed")
        cluster.wait_for(
            lambda: calls(client, "lpush") > published and not client.llen("other.flowctl")
        )
        power_off(doomed)
    cluster.start_worker("-q", "other")
    cluster.succeeds("gated_other", "handed")
    assert cluster.tasks("gated_other")["held"].try_number == 1
    assert len(cluster.marks("start", "handed")) == 1


def test_a_first_sigterm_lets_tasks_finish_and_a_second_stops_them(cluster):
    worker = cluster.start_worker("-q", "other", "--pid", cluster.home / "worker.pid")
    cluster.hold("spared", "gated_other")
    stopped = cluster.hold("stopped", "gated_other")
    cluster.cli("celery", "stop", "--pid", cluster.home / "worker.pid")
    cluster.says("Tasks left to finish: 2")
    cluster.open_gate("spared")
    cluster.reaches("gated_other", "after", "queued", "spared")
    assert is_running(stopped)
    worker.send_signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert not is_running(stopped)
    assert (
        cluster.attempts("gated_other", "held", "stopped")[0].reason == "its worker was shut down"
    )
    assert not cluster.marks("after", "spared")

    # A worker that starts again on its machine settles what it held, with no wait for the lease.
    killed = cluster.start_worker("-q", "other")
    cluster.marked("start", "stopped", 2)
    power_off(killed)
    cluster.start_worker("-q", "other")
    assert f"(pid {killed.pid}) died" in cluster.tasks("gated_other", "stopped")["held"].reason


@pytest.mark.parametrize("url", ["localhost:6379", "sqs://", "redis://user:hunter2/x@host/0"])
def test_a_bad_broker_url_is_named_and_not_shown(site, url):
    site.env["FLOWCTL__CELERY__BROKER_URL"] = url
    done = site.cli("worker", check=False)
    assert done.returncode == 1
    assert "[celery] broker_url must be" in done.stderr
    assert "hunter2" not in done.stderr
