"""Tasks that are forked in a rush, from spares, find what a plain program would."""

import contextlib
import json

import psutil

DAG = """
import logging, os, random, threading, time
from airflow.sdk import DAG, task

def look(n):
    release = threading.Event()
    thread = threading.Thread(target=release.wait)
    thread.start()
    if not (child := os.fork()):  # with two threads, so this one needs Python's repairs
        logging.info("From the child of %s", n)
        os._exit(threading.active_count())
    threads_in_child = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    release.set()
    thread.join()
    main = threading.main_thread()
    return {
        "pid": os.getpid(),
        "random": random.random(),
        "same": [
            threads_in_child,
            threading.active_count(),
            main is threading.current_thread() and main.is_alive(),
            os.sched_getscheduler(0) == os.SCHED_OTHER,
            len(os.listdir("/proc/self/fd")),
        ],
    }

with DAG("rush", schedule=None):
    for n in range(40):
        task(look, task_id=f"t{n}")(n)
"""


def test_each_has_its_own_process_threads_and_random_numbers(site):
    site.write_dag("rush", DAG)
    site.start_scheduler()
    site.trigger("rush")
    assert site.finished("rush").state == "success"
    seen = [site.xcom("rush", f"t{n}") for n in range(40)]
    assert len({each["pid"] for each in seen}) == len({each["random"] for each in seen}) == 40
    [same] = {json.dumps(each["same"]) for each in seen}  # so none holds another's descriptors
    assert json.loads(same)[:4] == [1, 1, True, True]
    assert "From the child of 39" in site.log("rush", "t39")

    def hosts():
        try:
            return sum("flowctl.host" in each.cmdline() for each in site.tree())
        except psutil.Error:
            return 99

    site.wait_for(lambda: hosts() <= 4)  # the lean host, the template, and a spare of each


def test_a_failure_ends_a_process_that_compiled_code_started(site):
    site.write_dag(
        "unseen",
        """
        import ctypes, os
        from airflow.sdk import DAG, task

        def leave_one():
            command = f"setsid env -i sleep 600 & echo $! > {os.environ['FLOWCTL_HOME']}/pid"
            ctypes.CDLL(None).system(command.encode())
            raise ValueError("no")

        with DAG("unseen", schedule=None):
            task(leave_one, on_failure_callback=lambda context: None)()
        """,
    )
    site.start_scheduler()
    site.trigger("unseen")
    assert site.finished("unseen").state == "failed"
    with contextlib.suppress(psutil.NoSuchProcess):
        assert psutil.Process(int((site.home / "pid").read_text())).status() == "zombie"
