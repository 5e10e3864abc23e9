"""A task does not run from a file that has just been cut short and still loads."""

import pytest

from tests.support.site import Site

HELPER = """
def total():
    amounts = [1, 2, 3]
    return sum(amounts)
"""
DAG = """
import os, pathlib, time
from airflow.sdk import DAG, task
import helper

def gate(run_id):
    while not pathlib.Path(os.environ["FLOWCTL_HOME"], f"{run_id}.go").exists():
        time.sleep(0.02)

with DAG("d"):
    choice = task.branch(lambda: "chosen", task_id="choice")()
    task(gate)() >> [choice, task(lambda: helper.total() * factor(), task_id="total")()]
    choice >> task(lambda: 1, task_id="chosen")()
    choice >> task(lambda: 2, task_id="other")()

def factor():
    return 7
"""
CALLING = """
with DAG("d", on_success_callback=lambda context: print("The total is", helper.total())):
    task(gate)()
"""
CUTS = {
    "branch": ("d", "    choice >> task(lambda: 2"),
    "function": ("d", "def factor"),
    "body": ("helper", "    return"),
    "empty": ("helper", "def"),
}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("cut")) as site:
        site.write_dag("helper", HELPER)
        site.write_dag("d", DAG)
        site.start_scheduler()
        yield site


def cut_under_way(site, run_id, module, at):
    """Returns what the module held."""
    site.reaches("d", "gate", "running", site.trigger("d", run_id))
    site.wait_for(lambda: site.attempts("d", "gate", run_id)[0].pid)
    whole = (site.dags / f"{module}.py").read_text()
    site.write_dag(module, whole.partition(at)[0])
    site.write(f"{run_id}.go", "")
    return whole


@pytest.mark.parametrize("name", CUTS)
def test_tasks_wait_for_the_rest(live, name):
    module, at = CUTS[name]
    whole = cut_under_way(live, name, module, at)
    for task in "choice", "total":
        reason = live.reaches("d", task, "up_for_reschedule", name).reason
        assert f"{module}.py has just lost" in reason
    live.write_dag(module, whole)
    assert live.finished("d", name).state == "success"
    assert live.xcom("d", "total", run_id=name) == 42
    assert live.states("d", name)["other"] == "skipped"


def test_a_callback_waits_for_the_rest(site):
    site.write_dag("helper", HELPER)
    site.write_dag("d", DAG.partition("with DAG")[0] + CALLING)
    site.start_scheduler()
    whole = cut_under_way(site, "told", "helper", "    return")
    site.wait_for(lambda: "helper.py has just lost" in site.output())
    site.write_dag("helper", whole)
    site.wait_for(lambda: "The total is 6" in site.output())


def test_a_restart_leaves_room_for_a_folder_that_is_being_swapped(site):
    site.dags.rmdir()
    site.cli("scheduler", "--num-runs", 1)
    site.dags.rmdir()
    site.cli("scheduler", "--num-runs", 1)
    assert not site.dags.exists()


def test_a_file_that_stays_short_is_run_as_it_is(tmp_path):
    with Site(tmp_path, core__dag_file_wait=1) as site:
        site.write_dag("helper", HELPER + "\ndef total():\n    return 100\n")
        site.write_dag("d", DAG)
        site.start_scheduler()
        cut_under_way(site, "meant", "helper", "\ndef total():\n    return 100")
        assert site.finished("d", "meant").state == "success"
        assert site.xcom("d", "total") == 42
