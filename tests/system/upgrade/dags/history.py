"""Nothing here shows an Airflow version, so 0.1.0 gave it its neighbour's: 3."""

from datetime import datetime

from airflow import DAG
from airflow.operators.bash import BashOperator

window = {"start_date": datetime(2024, 1, 1), "end_date": datetime(2024, 1, 3)}
with DAG("history", schedule="@daily", catchup=True, **window):
    BashOperator(task_id="day", bash_command="echo {{ data_interval_end | ds }}")
