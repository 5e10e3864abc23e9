"""Commands beside real schedulers and tasks."""

import json
import os
import signal
from collections import Counter
from datetime import timedelta

import psutil
import pytest

from flowctl.models.columns import now
from tests.cli.support import run_command
from tests.support.site import Site

DAGS = """
import os, time
from datetime import datetime, timedelta
from pathlib import Path
from flowctl import DAG, BaseOperator
from airflow.sdk import Asset
from airflow.timetables.base import DagRunInfo, Timetable
from airflow.providers.standard.sensors.external_task import ExternalTaskMarker

HOME = Path(os.environ["FLOWCTL_HOME"])
PAUSED = {"is_paused_upon_creation": True}

def note(text):
    with open(HOME / "notes", "a") as notes:
        print(text, file=notes)

class Step(BaseOperator):
    '''Waits while a file hold.DAG.TASK.DATE exists, and fails if fail.DAG.TASK.DATE does.'''
    template_fields = ["day"]
    day = "{{ ds }}"

    def execute(self, context):
        self.name = f"{self.dag_id}.{self.task_id}.{self.day}"
        note(self.name)
        print("began in process", os.getpid())
        while (HOME / f"hold.{self.name}").exists():
            time.sleep(0.02)
        if (HOME / f"fail.{self.name}").exists():
            raise ValueError("told to fail")
        print("finished")

    def on_kill(self):
        note(f"{self.name} killed")

class Mondays(Timetable):
    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last = last_automated_data_interval
        start = last.end if last else restriction.earliest
        start += timedelta(days=-start.weekday() % 7)
        if restriction.latest is None or start <= restriction.latest:
            return DagRunInfo.interval(start, start + timedelta(days=7))

def dag(dag_id, schedule=None, **more):
    return DAG(dag_id, schedule=schedule, start_date=datetime(2024, 1, 1), **more)

for name in "nightly", "killed", "handed":
    with dag(name, "0 2 * * *", **PAUSED):
        Step(task_id="a") >> Step(task_id="b")
for name in "cleared", "marked", "followed", "awaited", "child":
    with dag(name):
        Step(task_id="a") >> Step(task_id="b")
with dag("pooled"):
    Step(task_id="a", pool="one", priority_weight=2), Step(task_id="b", pool="one")
with dag("parent"):
    Step(task_id="a", outlets=[Asset("orders")]) >> ExternalTaskMarker(
        task_id="m",
        external_dag_id="child",
        external_task_id="b",
        logical_date="{{ macros.ds_add(ds, 1) }}",
    )
with dag("weekly", Mondays(), catchup=True, end_date=datetime(2024, 1, 20), **PAUSED):
    Step(task_id="a")
"""
PAST = """
from all_dags import Step, dag, datetime
with dag("past", "@daily", catchup=True, end_date=datetime(2024, 1, {last})):  # airflow
    Step(task_id="a", depends_on_past=True)
"""


class Shell(Site):
    def __call__(self, line, *more, **options):
        with self.inside():
            return run_command(line, *more, **options)

    def notes(self, dag_id):
        path = self.home / "notes"
        lines = path.read_text().splitlines() if path.exists() else []
        return [line.removeprefix(f"{dag_id}.") for line in lines if line.startswith(f"{dag_id}.")]

    def switch(self, name):
        return self.write(name, "")

    def start(self, dag_id):
        """Returns the file that holds its first task, which is running."""
        hold = self.switch(f"hold.{dag_id}.a.2024-01-01")
        self(f"dags trigger {dag_id} -r r -l 2024-01-01")
        self.wait_for(lambda: "began" in self.log(dag_id, "a"))
        return hold


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """With no scheduler."""
    with Shell(tmp_path_factory.mktemp("alone")) as site:
        site.write_dag("all_dags", DAGS)
        yield site


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Shell(tmp_path_factory.mktemp("live")) as site:
        site.write_dag("all_dags", DAGS)
        site.start_scheduler()
        site.dag("weekly")
        yield site


def test_a_backfill_needs_no_scheduler_and_exits_with_the_outcome(alone):
    line = "backfill nightly -s 2024-12-20 -e 2024-12-26"
    failing = alone.switch("fail.nightly.b.2024-12-22")
    done = alone.cli(*line.split(), "-B", "--max-active-runs", 1, check=False)
    assert done.returncode == 1
    assert "6 of 7 runs succeeded, 1 failed." in done.stdout
    assert "task b failed: ValueError: told to fail" in done.stdout
    assert alone.notes("nightly") == [f"{t}.2024-12-{n}" for n in range(26, 19, -1) for t in "ab"]
    assert "Left alone: 1 failed run" in alone(line, status=1).stderr

    failing.unlink()
    alone("tasks clear nightly -t a -s 2024-12-26 -y")
    [summary] = alone.json(*line.split(), "--rerun-failed-tasks")
    assert (summary["state"], summary["total"]) == ("success", 2)
    assert sorted(alone.notes("nightly")[14:]) == ["a.2024-12-26", "b.2024-12-22"]


def test_a_backfill_that_is_stopped_or_killed_resumes_and_nothing_runs_twice(alone):
    line = "backfill killed -s 2024-01-01 -e 2024-01-05 --max-active-runs 1"
    for number, blow, status in (2, signal.SIGINT, 130), (4, signal.SIGKILL, -9):
        hold = alone.switch(f"hold.killed.a.2024-01-0{number}")
        command = alone.spawn(*line.split())
        alone.wait_for(lambda number=number: f"a.2024-01-0{number}" in alone.notes("killed"))
        os.killpg(command.pid, blow)
        assert command.wait() == status
        hold.unlink()
    assert "has not ended. A scheduler finishes it" in alone.output()
    assert "5 of 5 runs succeeded." in alone.cli(*line.split()).stdout
    assert Counter(alone.notes("killed")) == {
        f"{t}.2024-01-0{n}": 1 for n in range(1, 6) for t in "ab"
    }
    assert len(alone("backfill list killed -o json").data) == 1


def test_a_scheduler_finishes_a_killed_backfill_and_reruns_a_cleared_task_of_it(live):
    hold = live.switch("hold.handed.a.2024-01-02")
    line = "backfill handed -s 2024-01-01 -e 2024-01-03 --max-active-runs 1"
    command = live.spawn(*line.split())
    live.wait_for(lambda: "a.2024-01-02" in live.notes("handed"))
    command.kill()
    hold.unlink()

    def succeeded():
        return [run.state for run in live.runs("handed")] == ["success"] * 3

    live.wait_for(succeeded)
    live("tasks clear handed -t b -s 2024-01-01 -e 2024-01-01 -y")
    live.wait_for(succeeded)
    assert live.notes("handed") == [f"{t}.2024-01-0{n}" for n in (1, 2, 3) for t in "ab"] + [
        "b.2024-01-01"
    ]


def test_clearing_a_running_task_stops_it_before_it_starts_again(live):
    hold = live.start("cleared")
    live("tasks clear cleared --only-running -y")
    live.wait_for(lambda: len(live.notes("cleared")) == 3)
    assert not psutil.pid_exists(
        int(live.log("cleared", "a", None, 1).split("process ")[1].split()[0])
    )
    hold.unlink()
    assert live.finished("cleared").state == "success"
    assert live.notes("cleared") == [
        "a.2024-01-01",
        "a.2024-01-01 killed",
        "a.2024-01-01",
        "b.2024-01-01",
    ]
    first, second = (live(f"tasks logs cleared a -t {number}").stdout for number in (1, 2))
    assert ("began" in first, "finished" in first, "finished" in second) == (True, False, True)
    attempts = live("tasks attempts cleared a -o json").data
    assert [attempt["try_number"] for attempt in attempts] == [1, 2]
    assert attempts[1]["cpu_seconds"] > 0
    assert attempts[1]["peak_memory_bytes"] > 1e6


def test_marking_a_running_task_stops_it_before_its_downstream_starts(live):
    live.start("marked")
    live("tasks mark marked success -t a -y")
    assert live.finished("marked").state == "success"
    assert live.notes("marked") == ["a.2024-01-01", "a.2024-01-01 killed", "b.2024-01-01"]


def test_pruning_beside_a_scheduler_causes_no_catchup_and_keeps_depends_on_past(live):
    live.switch("fail.past.a.2024-01-04")
    live.write_dag("past", PAST.format(last=4))
    live.wait_for(lambda: [run.state for run in live.runs("past")] == ["success"] * 3 + ["failed"])
    live("db clean --dag-ids past --batch-size 1 -y --clean-before-timestamp", now() + timedelta(1))
    assert len(live.runs("past")) == len([*live.home.glob("logs/dag_id=past/*")]) == 1
    live.write_dag("past", PAST.format(last=5))
    live.wait_for(lambda: "depends_on_past: task `a` has not succeeded" in live("why past").stdout)
    assert live.notes("past") == [f"a.2024-01-0{number}" for number in range(1, 5)]


def test_why_names_the_pool_and_its_holder(live):
    live("pools set one 1")
    hold = live.start("pooled")
    live.reaches("pooled", "b", "scheduled")
    assert live("why pooled b").stdout == (
        "Task b is waiting: pool `one` is full (1 of 1), held by pooled.a in r.\n"
    )
    [pool] = live("pools get one -o json").data
    assert (pool["occupied_slots"], pool["scheduled_slots"]) == ("1", "1")
    hold.unlink()
    live.finished("pooled")
    assert "pool `one`" in live("tasks attempts pooled b").stdout


def test_following_a_log_ends_with_the_task(live):
    hold = live.start("followed")
    command = live.spawn("tasks", "logs", "followed", "a", "--follow")
    shown = live.home / "tasks.out"
    live.wait_for(lambda: "began" in shown.read_text())
    hold.unlink()
    assert command.wait() == 0
    assert shown.read_text() == live.log("followed", "a")
    assert "finished" in shown.read_text()


def test_trigger_can_wait_for_the_outcome(live):
    assert live("dags trigger awaited -l 2024-01-01 --wait -o json").data[0]["state"] == "success"
    live.switch("fail.awaited.b.2024-01-02")
    assert "told to fail" in live("dags trigger awaited -l 2024-01-02 --wait", status=1).stderr
    assert "is alive" in live("jobs check --local").stdout
    assert "Stop it first" in live("db reset -y", status=1).stderr


def test_a_clear_follows_a_marker_whose_date_is_a_template(live):
    live("dags trigger parent -l 2024-01-01 --wait")
    live("dags trigger child -l 2024-01-02 --wait")
    found = live("tasks clear parent -n -o json").data
    assert [f"{row['dag_id']}.{row['task_id']}" for row in found] == [
        "parent.a",
        "parent.m",
        "child.b",
    ]
    [asset] = live("assets details --name orders -o json").data
    assert (asset["producing_dags"], bool(asset["last_updated"])) == (["parent"], True)
    assert "parent -> " in live("dags show-dependencies").stdout


def test_a_user_s_own_timetable_is_asked(alone):
    planned = alone("backfill weekly -s 2024-01-02 -e 2024-01-15 -n -o json").data
    assert [row["logical_date"][:10] for row in planned] == ["2024-01-08", "2024-01-15"]
    assert "creates 3 runs" in alone("unpause weekly").stdout


def test_a_task_is_tried_from_any_folder_and_nothing_is_recorded(alone):
    elsewhere = alone.write("elsewhere/one.py", DAGS.replace('"awaited"', '"outside"'))
    done = alone.cli("test", "outside", "a", "2024-01-03", "-sd", elsewhere)
    assert "finished" in done.stdout
    assert alone.notes("outside") == ["a.2024-01-03"]
    assert "outside" not in alone("dags list").stdout
    rendered = alone.cli("render", "awaited", "a", "3 Jan 2024", "-o", "json").stdout
    assert json.loads(rendered) == {"day": "2024-01-03"}
    assert alone.runs("awaited") == []


def test_a_broken_file_is_named_with_its_line(alone):
    broken = alone.write_dag("faulty", "from airflow import DAG\nDAG('lost')\n1 / 0\n")
    [row] = alone("dags list-import-errors -o json", status=1).data
    assert "faulty.py:3: ZeroDivisionError" in row["error"]
    assert row["error"] in alone("why lost").stdout
    broken.unlink()
    assert alone("dags reserialize").stdout == "Read 11 DAGs.\n"


def test_a_daemon_keeps_its_pid_file_until_it_stops(site):
    site.cli("scheduler", "-D")
    pid_file = site.home / "flowctl-scheduler.pid"
    site.wait_for(lambda: "Reading DAGs" in (site.home / "flowctl-scheduler.log").read_text())
    assert "running already" in site.cli("scheduler", "-D", check=False).stderr
    os.kill(int(pid_file.read_text()), signal.SIGTERM)
    site.wait_for(lambda: not pid_file.exists())
