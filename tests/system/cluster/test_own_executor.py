"""The executor in docs/deployment.md, with the scheduler's metrics and JSON logs looking on."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import free_port
from tests.system.cluster.rig import Cluster

PAGE = (Path(__file__).parents[3] / "docs/deployment.md").read_text()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    options = {
        "core__executor": "my_executor.ProcessExecutor",
        "metrics__prometheus_port": free_port(),
        "logging__json_logs": True,
    }
    with Cluster(tmp_path_factory.mktemp("own"), **options) as made:
        made.write("plugins/my_executor.py", re.search(r"```python\n(.*?)```", PAGE, re.S)[1])
        made.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        made.leads(made.start_scheduler())
        yield made


def scrape(cluster):
    port = cluster.env["FLOWCTL__METRICS__PROMETHEUS_PORT"]
    text = requests.get(f"http://127.0.0.1:{port}/metrics").text
    return {
        (sample.name.removeprefix("flowctl_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_it_runs_tasks_and_the_metrics_follow_them(cluster):
    cluster.hold("own")
    cluster.cli("run-attempt", cluster.attempts("gated", "held")[0].id)  # a second delivery
    during = scrape(cluster)
    assert during["scheduler_leading",] == during["database_up",] == 1
    assert during["tasks", "default", "running"] == during["runs", "running"] == 1
    assert during["slots_used",] == during["pool_slots_used", "default_pool"] == 1
    assert during["dag_file_parse_seconds", "work.py"] > 0

    cluster.open_gate("own")
    cluster.succeeds("gated", "own")
    assert len(cluster.marks("start")) == 1
    assert "after the gate" in cluster.log("gated", "held")
    cluster.wait_for(lambda: ("runs_ended_total", "gated", "success") in scrape(cluster))
    after = scrape(cluster)
    assert after["runs_ended_total", "gated", "success"] == 1
    assert after["attempts_total", "gated", "success"] == 2
    assert after["scheduling_delay_seconds_count", "false"] == 2
    assert after["tasks", "default", "running"] == after["slots_used",] == 0
    for name, *_ in after:
        assert re.sub("_(bucket|count|sum|created|total)$", "", f"flowctl_{name}") in PAGE

    messages = [json.loads(line)["message"] for line in cluster.output().splitlines()]
    assert "Run own of gated succeeded." in messages


def test_a_metrics_port_that_is_taken_is_a_clear_error(cluster):
    done = cluster.cli("scheduler", check=False)
    assert done.returncode == 1
    assert "needs its own [metrics] prometheus_port" in done.stderr
