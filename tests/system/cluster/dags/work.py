"""DAGs for the tests of workers and faults. A run's id names its gate."""

import ctypes
import os
import signal
import subprocess
from datetime import timedelta

from airflow.providers.standard.sensors.python import PythonSensor
from airflow.providers.standard.triggers.temporal import TimeDeltaTrigger
from marking import BOARD, alone, mark, wait_at_gate

from flowctl import DAG, BaseOperator, task


def note_failure(context):
    mark("callback", context["ti"])
    print("the callback ran")


def note_run_failure(context):
    (BOARD / f"{context['run_id']}.failed").write_text(context["reason"])


@task
def held(ti=None):
    with alone(ti):
        print(f"before the gate, in try {ti.try_number}")
        wait_at_gate(ti)
        print("after the gate")
    return 42


@task
def after(value, ti=None):
    mark("after", ti)
    return value + 1


for queue in "default", "other", "bare":
    name = "gated" if queue == "default" else f"gated_{queue}"
    defaults = {"queue": queue, "retries": int(queue != "bare"), "retry_delay": timedelta(0)}
    with DAG(name, default_args=defaults):
        after(held())

with DAG("crowd"):
    for number in range(5):
        held.override(task_id=f"held{number}")()

with DAG("alerting"):
    held.override(on_failure_callback=note_failure, email="team@example.com")()

with DAG("hurried", dagrun_timeout=timedelta(seconds=3), on_failure_callback=note_run_failure):
    after(held())

with DAG("stubborn"):

    @task(execution_timeout=timedelta(seconds=2), on_failure_callback=note_failure)
    def stuck(ti=None):
        for number in signal.SIGTERM, signal.SIGALRM:
            signal.signal(number, signal.SIG_IGN)  # the children inherit this
        mark("child", ti)
        for apart in False, True:
            mark("child", ti, subprocess.Popen(["sleep", "600"], start_new_session=apart).pid)
        ctypes.PyDLL(None).sleep(600)  # in C, with the interpreter's lock held

    stuck()


class Napper(BaseOperator):
    def execute(self, context):
        print("before the nap")
        self.defer(trigger=TimeDeltaTrigger(timedelta(0)), method_name="wake", kwargs={"n": 7})

    def wake(self, context, event, n):
        print("after the nap")
        return n


with DAG("napping"):
    Napper(task_id="nap")

with DAG("sensing"):
    for number in range(3):
        PythonSensor(
            task_id=f"sensor{number}",
            python_callable=(BOARD / "sensed").exists,
            poke_interval=0.1,
            priority_weight=9,
        )
    task(lambda: (BOARD / "sensed").touch(), task_id="producer")()

with DAG("forking"):

    @task(retries=1, retry_delay=timedelta(0))
    def forks(ti=None):
        with alone(ti):
            if ti.try_number == 1 and not os.fork():  # the child shares the lock
                mark("child", ti)
            wait_at_gate(ti)

    forks()


def call_back_slowly(context):
    mark("callback", context["ti"])
    wait_at_gate(context["ti"])


with DAG("calling", on_success_callback=call_back_slowly):
    task(lambda: None, task_id="only")()

with DAG("bulky"):

    @task
    def bulk(ti=None):
        with alone(ti):
            wait_at_gate(ti)
            print("word " * 20_000, "the last line")
        return "x" * 200_000

    task(lambda text: len(text), task_id="measure")(bulk())
