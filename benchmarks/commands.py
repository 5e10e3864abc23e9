"""Times commands as a shell sees them, from the start of the process to its end.

python -m benchmarks.commands [SCALE]
"""

import statistics
import sys
import tempfile
import time

from tests.support.site import Site

REPEATS = 7

_DAG = """
from datetime import datetime
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG

with DAG("{name}", schedule="@daily", start_date=datetime(2020, 1, 1)):
    extract = BashOperator(task_id="extract", bash_command="true")
    transform = PythonOperator(task_id="transform", python_callable=lambda: None)
    extract >> transform >> PythonOperator(task_id="load", python_callable=lambda: None)
"""


def _seconds(site, *args):
    began = time.perf_counter()
    site.cli(*args)
    return time.perf_counter() - began


def _median(site, *args):
    return statistics.median(_seconds(site, *args) for _ in range(REPEATS))


def measure(scale=1.0):
    """At scale 1: 1,000 DAG files, and a backfill of 365 runs of 3 tasks with no scheduler."""
    with tempfile.TemporaryDirectory() as home, Site(home) as site:
        for number in range(max(1, round(1000 * scale))):
            site.write_dag(f"dag_{number}", _DAG.format(name=f"dag_{number}"))
        days = max(1, round(365 * scale))
        dates = "-s", f"{days} days ago", "-e", "yesterday"
        found = {
            "help_s": _median(site, "--help"),
            "dags_list_unread_s": _seconds(site, "dags", "list"),
            "dags_list_s": _median(site, "dags", "list"),
            "backfill_s": _seconds(site, "backfill", "dag_0", *dates),
            "why_s": _median(site, "why", "dag_0"),
        }
        assert [run.state for run in site.runs("dag_0")] == ["success"] * days
        return found


if __name__ == "__main__":
    for figure, value in measure(float(sys.argv[1]) if sys.argv[1:] else 1.0).items():
        print(f"{figure:28}{value:8.2f}")
