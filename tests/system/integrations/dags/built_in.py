"""flowctl's own operators, and its alerts."""

from datetime import datetime, timedelta

from airflow import DAG
from airflow.sdk import Connection, task

from flowctl.operators.email import EmailOperator
from flowctl.operators.http import HttpOperator, HttpSensor
from flowctl.operators.sql import SqlOperator, SqlSensor

with DAG("built_in", schedule=None, params={"table": "built_in"}):
    ready = HttpSensor(task_id="ready", http_conn_id="web", endpoint="late-own", poke_interval=0.05)
    fetch = HttpOperator(
        task_id="fetch",
        http_conn_id="web",
        endpoint="orders",
        json={"dag": "{{ dag.dag_id }}"},
        response_filter=lambda response: response.json()["body"],
    )
    report = EmailOperator(
        task_id="report",
        to="team@example.com",
        subject="Report of {{ dag.dag_id }}",
        html_content="{{ ti.xcom_pull('load_postgres')[0][0] | e }}",
        files=[__file__],
    )
    ready >> fetch
    for conn_id in ("postgres", "mysql", "sqlite"):
        load = SqlOperator(
            task_id=f"load_{conn_id}",
            conn_id=conn_id,
            sql="load.sql",
            parameters={"body": fetch.output},
        )
        count = "SELECT count(*) FROM {{ params.table }}"
        load >> SqlSensor(task_id=f"see_{conn_id}", conn_id=conn_id, sql=count) >> report

with DAG("alerts", schedule=None, default_args={"email": ["ops@example.com"]}):

    @task(retries=1, retry_delay=timedelta(0))
    def broken():
        print("logging in with", Connection.get("ssh").password)
        raise ValueError("no rows")

    @task(email_on_failure=False)
    def quiet():
        raise ValueError("never mind")

    broken(), quiet()

with DAG("late", schedule="@once", start_date=datetime(2024, 1, 1)):
    HttpSensor(
        task_id="slow",
        http_conn_id="web",
        endpoint="late-sla",
        poke_interval=0.3,
        sla=timedelta(milliseconds=1),
        email="ops@example.com",
    )
