"""A file for Airflow 1.10 gets the results that Airflow 1.10.15 gave."""

import pytest

RESULTS = """
from datetime import datetime, timedelta
from airflow import DAG
from airflow.contrib.sensors.python_sensor import PythonSensor
from airflow.operators.bash_operator import BashOperator
from airflow.operators.dummy_operator import DummyOperator
from airflow.operators.latest_only_operator import LatestOnlyOperator
from airflow.operators.python_operator import BranchPythonOperator, PythonOperator

def report(ti, execution_date, dag_run, end_date, tables, conn="mine", **rest):
    return repr([
        ti.xcom_pull(["quiet", "words", "branch"]), execution_date.format("%Y-%m-%d"),
        dag_run.conf, end_date, tables, conn, "data_interval_start" in rest,
    ])

def unasked(ds="unasked", **rest):
    return repr([ds, rest])

day = datetime(2024, 3, 3, 6)
with DAG("old", start_date=day, end_date=day, schedule_interval="0 6 * * *") as dag:
    first = [
        BashOperator(
            task_id="words", xcom_push=True,
            bash_command="set -- {{ execution_date }} {{ nope }}; echo $# $1",
        ),
        BashOperator(task_id="quiet", bash_command="echo unheard"),
        BranchPythonOperator(task_id="branch", python_callable=lambda: "report"),
    ]
    first >> PythonOperator(task_id="report", python_callable=report, provide_context=True)
    PythonOperator(task_id="unasked", python_callable=unasked, op_kwargs={"a": 1})
    exit_99 = BashOperator(task_id="exit_99", bash_command="exit 99")
    exit_99 >> DummyOperator(task_id="one_success", trigger_rule="one_success")
    soft = PythonSensor(
        task_id="soft", python_callable=bool, timeout=0, poke_interval=0, soft_fail=True,
        retries=1, retry_delay=timedelta(0),
    )
    for name, before in {"soft": soft, "latest": LatestOnlyOperator(task_id="latest")}.items():
        child = DummyOperator(task_id=f"{name}_child", trigger_rule="all_done")
        before >> child >> DummyOperator(task_id=f"{name}_grandchild", trigger_rule="all_done")
"""


def test_a_file_that_airflow_2_refuses_gets_1_10s_results(site):
    site.write_dag("old", RESULTS)
    site.start_scheduler()
    assert site.finished("old").state == "success"
    assert site.xcom("old", "report") == repr(
        [
            (None, "1 2024-03-03T06:00:00+00:00", None),
            "2024-03-03",
            *(None, "2024-03-03", None, "mine", False),
        ]
    )
    assert site.xcom("old", "unasked") == repr(["unasked", {"a": 1}])
    states = site.states("old")
    assert states["exit_99"] == "failed"
    assert {name for name, state in states.items() if state == "skipped"} == {
        *("one_success", "soft", "soft_child", "soft_grandchild"),
        *("latest_child", "latest_grandchild"),
    }
    assert site.tasks("old")["soft"].try_number == 2


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("1.10", "2024-03-03T06:00:00+00:00 0 own"),
        ("2.8.0", "2024-03-03T06:00:00+00:00 0 given"),
        ("2.8.1", "2024-03-03 06:00:00+00:00 6 given"),
    ],
)
def test_a_stated_release_decides_how_dates_print(site, version, expected):
    site.write("dags/.airflow-version", version)
    site.write_dag(
        "stated",
        """
        from airflow import DAG
        from airflow.operators.bash import BashOperator
        with DAG("stated", schedule_interval=None, params={"p": "own"}) as dag:
            BashOperator(task_id="t", bash_command=(
                "echo '<{{ execution_date }} {{ execution_date.day_of_week + 0 }} {{ params.p }}>'"
            ))
        """,
    )
    done = site.cli("dags", "test", "stated", "2024-03-03T06:00:00", "-c", '{"p": "given"}')
    assert f"<{expected}>" in done.stdout


def test_runs_have_1_10s_ids(site):
    site.write("dags/.airflow-version", "1.10")
    site.write_dag(
        "ids",
        """
        from datetime import datetime
        from airflow import DAG
        from airflow.operators.dagrun_operator import TriggerDagRunOperator
        target = DAG("target", schedule_interval=None)
        with DAG("source", start_date=datetime(2024, 1, 1), is_paused_upon_creation=True) as dag:
            TriggerDagRunOperator(
                task_id="t", trigger_dag_id="target", execution_date="{{ execution_date }}"
            )
        """,
    )
    site.cli("dags", "backfill", "source", "-s", "2024-01-01", "-e", "2024-01-01", "--yes")
    assert site.run("source").run_id == "backfill_2024-01-01T00:00:00+00:00"
    assert site.run("target").run_id == "trig__2024-01-01T00:00:00+00:00"
