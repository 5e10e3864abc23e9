"""The smallest useful DAG: a shell command and a Python function, once a day."""

from datetime import datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG


def report(ti, run_id):
    print(f"In {run_id}, the shell said: {ti.xcom_pull(task_ids='greet')}")


with DAG(
    "example_hello",
    description="A shell command, then a Python function",
    doc_md=__doc__,
    schedule="@daily",
    start_date=datetime(2024, 1, 1),
    catchup=False,
    is_paused_upon_creation=False,
    params={"name": "world"},
    default_args={"retries": 1, "retry_delay": timedelta(seconds=10)},
    tags=["example"],
):
    # Whoever triggers a run chooses its params, so they reach the shell as variables, not as code.
    greet = BashOperator(
        task_id="greet",
        bash_command='echo "Hello, $NAME"',
        env={"NAME": "{{ params.name }}"},
        append_env=True,
    )
    greet >> PythonOperator(task_id="report", python_callable=report)
