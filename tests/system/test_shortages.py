"""A shortage of flowctl's own makes work wait, with that reason."""

import os
import resource
from contextlib import suppress

import psutil

from tests.support.site import Site

HEAD = """
import os, pathlib, time
from airflow.sdk import DAG, task

home = pathlib.Path(os.environ["FLOWCTL_HOME"])
"""
HELD = f"""{HEAD}
@task
def held(n):
    while not (home / "go").exists():
        time.sleep(0.1)
    return n

with DAG("held", max_active_tasks=100):
    held.expand(n=list(range(COUNT)))
"""
# Each fork of flowctl's fails for as long as a file is there.
NO_FORKS = """
import errno, os, sys
if sys.orig_argv[-3:-2] == ["flowctl.host"]:
    def fork(real=os.fork):
        if os.path.exists(os.environ["FLOWCTL_HOME"] + "/short"):
            raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))
        return real()
    os.fork = fork
"""


def waits_for(site, dag_id, words):
    site.wait_for(lambda: any(words in (t.reason or "") for t in site.tasks(dag_id).values()))


def assert_all_ran_once(site, count):
    assert site.finished("held").state == "success", site._explain()
    assert [site.xcom("held", f"held[{n}]") for n in range(count)] == list(range(count))
    assert {row.try_number for row in site.tasks("held").values()} == {1}


def limit_open_files(scheduler):
    (runner,) = psutil.Process(scheduler.pid).children()
    for process in runner, *runner.children():
        process.rlimit(resource.RLIMIT_NOFILE, (100, 100))


def on_one_cpu(scheduler):
    (runner,) = psutil.Process(scheduler.pid).children()
    for process in runner, *runner.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            process.cpu_affinity([min(os.sched_getaffinity(0))])


def test_top_levels_that_compute_take_turns_and_waiting_is_not_timed(tmp_path):
    top_level = """
began = time.process_time()
while (home / "heavy").exists() and time.process_time() - began < 0.6:
    pass
with DAG("heavy", on_success_callback=lambda context: (home / context["run_id"]).touch()):
    task(lambda run_id: run_id, task_id="name")()
"""
    with Site(tmp_path, core__dagbag_import_timeout=2) as site:
        site.write_dag("heavy", HEAD + top_level)
        scheduler = site.start_scheduler()
        site.dag("heavy")
        on_one_cpu(scheduler)
        site.write("heavy", "")
        names = [site.trigger("heavy", f"run{n}") for n in range(6)]
        waits_for(site, "heavy", "turns for the CPU")
        for name in names:
            assert site.finished("heavy", name).state == "success"
            assert site.xcom("heavy", "name", run_id=name) == name
            site.wait_for((site.home / name).exists)


def test_top_levels_that_only_wait_do_not_take_turns(site):
    top_level = """
if (home / "meet").exists():
    (home / "meet" / str(os.getpid())).touch()
    while 1 < len(os.listdir(home / "meet")) < 6:
        time.sleep(0.2)
with DAG("meets"):
    task(lambda n: n, task_id="n").expand(n=list(range(6)))
"""
    site.write_dag("meets", HEAD + top_level)
    scheduler = site.start_scheduler()
    site.dag("meets")
    on_one_cpu(scheduler)
    (site.home / "meet").mkdir()
    assert site.finished("meets", site.trigger("meets")).state == "success"


def test_tasks_wait_for_open_files(tmp_path):
    with Site(tmp_path, core__parallelism=100) as site:
        site.write_dag("held", HELD.replace("COUNT", "60"))
        scheduler = site.start_scheduler()
        site.dag("held")
        limit_open_files(scheduler)
        site.trigger("held")
        waits_for(site, "held", "limit of open files")
        site.write("go", "")
        assert_all_ran_once(site, 60)


def test_tasks_wait_for_a_process(tmp_path):
    with Site(tmp_path, env={"PYTHONPATH": str(tmp_path / "python")}) as site:
        site.write("python/sitecustomize.py", NO_FORKS)
        site.write_dag("held", HELD.replace("COUNT", "8"))
        site.start_scheduler()
        site.dag("held")
        site.write("short", "")
        site.trigger("held")
        waits_for(site, "held", "number of processes")
        site.write("go", "")
        (site.home / "short").unlink()
        assert_all_ran_once(site, 8)


def test_waiting_sensors_give_way_to_the_task_that_they_wait_for(site):
    sensors = """
@task.sensor(poke_interval=0.5)
def sensor(n):
    (home / f"poked{n}").touch()
    return (home / "go").exists()

with DAG("sensors", max_active_tasks=100):
    sensor.expand(n=list(range(30)))
with DAG("opens"):
    task(lambda: (home / "go").touch(), task_id="opens")()
"""
    site.write_dag("sensors", HEAD + sensors)
    scheduler = site.start_scheduler()
    site.dag("sensors")
    limit_open_files(scheduler)
    site.trigger("sensors")
    site.wait_for(lambda: len(list(site.home.glob("poked*"))) == 30)
    site.trigger("opens")
    assert site.finished("sensors").state == "success"
