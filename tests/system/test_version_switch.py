"""Switching a DAG's Airflow version while a scheduler runs."""

import json

from flowctl.models.schema.tables import dag_file

FILE = """
from airflow import DAG
from airflow.operators.bash import BashOperator
with DAG("d", schedule=None) as dag:
    BashOperator(task_id="t", bash_command="echo {{ logical_date }}")
"""


def follows(site, version):
    site.wait_for(lambda: json.loads(site.dag("d").version_choice)["version"] == version)
    site.wait_for(lambda: any(row.version_reason for row in site.rows(dag_file.select())))


def printed(site, day):
    site.cli("dags", "trigger", "d", "-r", str(day), "-e", f"2024-01-0{day}")
    site.finished("d", str(day))
    return site.xcom("d", "t", run_id=str(day))


def test_a_command_and_a_statement_reach_the_next_run(site):
    path = site.write_dag("a", FILE)
    site.start_scheduler()
    assert printed(site, 1) == "2024-01-01 00:00:00+00:00"
    site.cli("dags", "set-airflow-version", "d", "2.5", "--yes")
    follows(site, "2.5")
    path.rename(path.with_name("b.py"))
    site.wait_for(lambda: site.dag("d").path == "b.py")
    assert printed(site, 2) == "2024-01-02T00:00:00+00:00"
    site.write("dags/.airflow-version", "2.11")
    follows(site, "2.11")
    assert printed(site, 3) == "2024-01-03 00:00:00+00:00"
