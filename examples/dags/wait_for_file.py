"""Sensors hold no slot while they wait, and setup and teardown tasks frame the work."""

import shutil
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.providers.standard.sensors.time_delta import WaitSensor
from airflow.sdk import DAG, task

with DAG(
    "example_sensors",
    description="Waits for a file that another task writes",
    doc_md=__doc__,
    schedule="@daily",
    start_date=datetime(2024, 1, 1),
    catchup=False,
    is_paused_upon_creation=False,
    tags=["example"],
):

    @task
    def make_inbox():
        return tempfile.mkdtemp(prefix="example-inbox-")

    @task
    def deliver(folder):
        Path(folder, "orders.csv").write_text("id,total\n1,9.50\n")

    @task
    def read(folder):
        return Path(folder, "orders.csv").read_text().splitlines()[1:]

    @task
    def remove_inbox(folder):
        shutil.rmtree(folder)

    inbox = make_inbox()
    delay = WaitSensor(task_id="delay", time_to_wait=timedelta(seconds=2))
    arrival = FileSensor(
        task_id="arrival",
        filepath="{{ ti.xcom_pull(task_ids='make_inbox') }}/*.csv",
        poke_interval=1,
        timeout=60,
    )
    delivered, rows = deliver(inbox), read(inbox)

    inbox >> [delay, arrival]
    delay >> delivered
    [delivered, arrival] >> rows >> remove_inbox(inbox).as_teardown(setups=inbox)
