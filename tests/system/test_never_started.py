"""When a runner dies, an attempt costs no try only if it is known never to have started."""

import os
import shutil

import psutil
import pytest

from flowctl.posix import presence
from flowctl.runner.starts import Starts, never_begun

DAG = """
import os, pathlib, time
from airflow.sdk import DAG, task

home = pathlib.Path(os.environ["FLOWCTL_HOME"])

@task
def work():
    with (home / "starts").open("a") as file:
        file.write("x")
    while not (home / "go").exists():
        time.sleep(0.02)

with DAG("once"):
    work()
"""


def runner_of(scheduler):
    (runner,) = psutil.Process(scheduler.pid).children()
    return runner


def test_a_missing_log_is_no_proof(site):
    site.write_dag("once", DAG)
    scheduler = site.start_scheduler()
    site.trigger("once")
    site.wait_for((site.home / "starts").exists)
    shutil.rmtree(site.home / "logs")
    runner_of(scheduler).kill()
    site.wait_for(lambda: "has left" in site.output())
    site.write("go", "")
    assert site.finished("once").state == "failed"
    assert (site.home / "starts").read_text() == "x"


def test_an_attempt_that_its_runner_never_began_costs_no_try(site):
    site.write_dag("once", DAG)
    site.write("go", "")
    scheduler = site.start_scheduler()
    site.dag("once")
    with site.db.write():  # so that it is not frozen with SQLite's lock
        (runner := runner_of(scheduler)).suspend()
        site.wait_for(lambda: runner.status() == psutil.STATUS_STOPPED)
    site.trigger("once")
    site.reaches("once", "work", "running")
    runner.kill()
    assert site.reaches("once", "work", "success").try_number == 1
    assert (site.home / "starts").read_text() == "x"


def copy_over(path):
    shutil.copy(path, path.with_suffix(".copy"))
    path.with_suffix(".copy").replace(path)


@pytest.mark.parametrize(
    "damage",
    [os.unlink, lambda path: os.truncate(path, 0), lambda path: os.truncate(path, 8), copy_over],
)
def test_a_damaged_record_proves_nothing(home, damage):
    name, lock = presence.announce()
    Starts(lock).add(7)
    os.close(lock)
    assert never_begun(name, [7, 8]) == {8}
    damage(home / "run" / f"{name}.lock")
    assert never_begun(name, [7, 8]) == set()
