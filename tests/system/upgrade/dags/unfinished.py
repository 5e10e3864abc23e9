"""Work in every waiting state. It can end once the Variable `gate` is "open"."""

import time
from datetime import datetime, timedelta

from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import DAG, BaseHook, Variable, task


def is_open():
    return Variable.get("gate") == "open"


with DAG("unfinished", start_date=datetime(2024, 1, 1)):

    @task
    def extract(number):
        print(f"extracting {number}")
        return None if number == 1 else number * 10

    @task(pool="narrow")
    def load(value):
        return value + 1

    @task
    def total(values):
        return list(values)

    @task.sensor(mode="reschedule", poke_interval=1, timeout=timedelta(days=36500))
    def rescheduled():
        return is_open()

    @task(retries=100, retry_delay=timedelta(seconds=1))
    def retried():
        assert is_open()
        return "again"

    @task(retries=1, retry_delay=timedelta(0))
    def running():
        print("under way")
        while not is_open():
            time.sleep(0.1)
        return "ended"

    @task
    def password():
        return BaseHook.get_connection("warehouse").password

    @task
    def make():
        return "cluster-7"

    @task
    def remove(name):
        return f"removed {name}"

    cluster = make()
    summed = total(load.expand(value=extract.expand(number=range(4))))
    cluster >> summed >> remove(cluster).as_teardown(setups=cluster)
    rescheduled(), retried(), running(), password()
    ApprovalOperator(task_id="deferred", subject="Ship?")


def tell(context):
    while not is_open():
        time.sleep(0.1)
    Variable.set("told", f"{Variable.get('told', '')}[{context.get('reason', 'the task')}]")


with DAG("alerting", on_failure_callback=tell):
    task(lambda: 1 / 0, task_id="fail", email="ops@y.invalid", on_failure_callback=tell)()
