"""Workers that hold no keys. `make test-http` runs the other tests of workers in the same way."""

import json
import os
import subprocess
import sys
from contextlib import closing

import pytest

from flowctl.models.secrets import connections, variables
from flowctl.models.transitions import worker_tokens
from flowctl.spec.records import ConnectionInfo
from tests.support import other_servers
from tests.system.cluster.relay import Relay
from tests.system.cluster.rig import Cluster, is_running, power_off

LEASE = 8
KEYLESS = """
import os, subprocess
from datetime import timedelta
from airflow.configuration import conf
from airflow.hooks.base import BaseHook
from airflow.models import DagRun, Variable
from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from airflow.utils.session import create_session
from flowctl import DAG, BaseOperator, task
from marking import BOARD

GREETING = Variable.get("greeting")

class Nap(BaseOperator):
    def execute(self, context):
        print("password", BaseHook.get_connection("shop").password)
        self.defer(trigger=TimeDeltaTrigger(timedelta(0)), method_name="wake")

    def wake(self, context, event):
        import gc
        from flowctl.spec.jobs import AttemptJob
        jobs = [each for each in gc.get_objects() if isinstance(each, AttemptJob)]
        seen = [dict(os.environ), conf.get("workers", "token"), jobs]
        (BOARD / "seen").write_text(repr(seen))
        with create_session() as session:
            return [GREETING, session.query(DagRun).filter(DagRun.dag_id == "keyless").count()]

def call_back(context):
    Variable.set("called", BaseHook.get_connection("shop").login)

with DAG("keyless"):
    Nap(task_id="nap", on_success_callback=call_back)

with DAG("asks"):
    ApprovalOperator(task_id="gate", subject="Ship?")

with DAG("pod", default_args={"queue": "pods"}):
    task(lambda: 7, task_id="only")()
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home, options = tmp_path_factory.mktemp("http"), {"scheduler__runner_lease": LEASE}
    with (
        other_servers.start("redis_server") as broker,
        Cluster(home, broker=broker.url, store="http", **options) as made,
        closing(Relay(made.store_url)) as made.link,
    ):
        with made.inside(), made.db.write() as conn:
            variables.put(conn, "greeting", "hello")
            connections.put(conn, ConnectionInfo("shop", "http", login="ada", password="hunter2-x"))
        made.write_dag("keyless", KEYLESS)
        made.start_scheduler()
        made.worker = made.start_worker("-c", 3, url=made.link.url)
        yield made


def run_there(cluster, *args, machine="pod", **variables):
    env = os.environ | cluster.env | cluster.on_worker(machine) | variables
    command = [sys.executable, "-X", "importtime", "-m", "flowctl.cli", *map(str, args)]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_a_task_has_its_code_and_secrets_and_not_the_token(cluster):
    cluster.succeeds("keyless", cluster.trigger("keyless"))
    assert cluster.xcom("keyless", "nap") == ["hello", 1]
    assert "password ***" in cluster.log("keyless", "nap")

    def called():
        with cluster.inside(), cluster.db.read() as conn:
            return variables.get(conn, "called")

    assert cluster.wait_for(called) == "ada"
    seen = (cluster.board / "seen").read_text()
    assert "hunter2-x" in seen  # so its job was found
    assert cluster.worker_token not in seen
    assert run_there(cluster, "celery", "check", machine="far").returncode == 0
    assert "and no database" in run_there(cluster, "dags", "list", machine="far").stderr
    assert set(os.listdir(cluster.home / "far")) == {".code", "logs", "run"}


def test_a_task_asks_a_person_and_gets_the_answer(cluster):
    run_id = cluster.trigger("asks")
    cluster.reaches("asks", "gate", "awaiting_input")
    cluster.cli("approvals", "answer", "asks", "gate", "--option", "Approve")
    cluster.succeeds("asks", run_id)
    assert cluster.xcom("asks", "gate")["chosen_options"] == ["Approve"]


def test_a_request_whose_reply_is_lost_counts_once(cluster):
    for operation in "claim", "append_log", "finish":
        cluster.link.lose_reply_to_commit_of(f"POST /execution/{operation}")
        cluster.trigger("gated", operation)
        if operation == "append_log":  # a quick task's whole log goes with its result
            cluster.wait_for(lambda: cluster.link.reply_was_lost)
        cluster.open_gate(operation)
        cluster.succeeds("gated", operation)
        assert cluster.link.reply_was_lost
        assert len(cluster.marks("start", operation)) == len(cluster.attempts("gated", "held")) == 1
        assert cluster.log("gated", "held").count("after the gate") == 1


def test_one_attempt_runs_on_its_own_token_and_imports_little(cluster):
    cluster.trigger("pod")
    cluster.reaches("pod", "only", "queued")
    pk = cluster.attempts("pod", "only")[0].id
    with cluster.inside():
        token = {"FLOWCTL__WORKERS__TOKEN": worker_tokens.for_attempt(cluster.db, pk)}
    assert f"is for attempt {pk}," in run_there(cluster, "run-attempt", pk + 1, **token).stderr
    for _ in range(2):  # the second does nothing
        done = run_there(cluster, "run-attempt", pk, **token)
        assert (done.returncode, cluster.xcom("pod", "only")) == (0, 7)
        assert "ERROR" not in done.stderr
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "urllib3" in imported
    assert not imported & {"sqlalchemy", "flask", "celery", "cryptography", "flowctl.models"}


def test_nobody_is_given_up_when_it_is_the_web_server_that_was_away(cluster):
    identity = cluster.runner(cluster.worker).id
    cluster.hold("ends")
    stopped = cluster.hold("lasts")
    power_off(cluster.web)
    cluster.open_gate("ends")
    cluster.open_gate("waits")
    cluster.trigger("gated", "waits")
    cluster.wait_for(lambda: cluster.runner(cluster.worker).silence > LEASE + 2)
    assert not is_running(stopped)  # it cannot tell this from being cut off
    cluster.start_web()
    cluster.open_gate("lasts")
    for run_id in "ends", "waits", "lasts":
        cluster.succeeds("gated", run_id)
    tries = [len(cluster.attempts("gated", "held", run_id)) for run_id in ("ends", "waits")]
    assert tries == [1, 1]
    assert "could not reach the web server" in cluster.attempts("gated", "held", "lasts")[0].reason
    assert cluster.runner(cluster.worker).id == identity


def test_wrong_settings_are_named(cluster):
    url = "FLOWCTL__CORE__EXECUTION_API_SERVER_URL"
    for variables_, words in [
        ({"FLOWCTL__WORKERS__TOKEN": "wrong"}, "refuses [workers] token"),
        ({"FLOWCTL__WORKERS__TOKEN": ""}, "needs [workers] token"),
        ({url: "web:8080"}, "must be the web server's address"),
        ({url: f"{cluster.store_url}/elsewhere"}, "is not this version of flowctl's"),
    ]:
        done = run_there(cluster, "run-attempt", 1, machine="wrong", **variables_)
        assert (done.returncode, words in done.stderr) == (1, True), done.stderr[-500:]
    assert not (cluster.home / "wrong").exists()


def test_a_revoked_token_ends_its_worker_and_its_tasks(cluster):
    task = cluster.hold("revoked")
    (listed,) = json.loads(cluster.cli("tokens", "list", "--worker", "-o", "json").stdout)
    cluster.cli("tokens", "revoke", listed["id"])
    assert cluster.worker.wait() == 1
    cluster.wait_for(lambda: not is_running(task))
    assert "it has expired, was revoked" in cluster.output()
