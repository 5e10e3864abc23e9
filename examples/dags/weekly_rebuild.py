"""A branch chooses between a task group and a single task, and a join follows either."""

from datetime import datetime

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Label, TaskGroup, task

with DAG(
    "example_branching",
    description="A full rebuild on Sundays, an update on other days",
    doc_md=__doc__,
    schedule="0 6 * * *",
    start_date=datetime(2024, 1, 1),
    catchup=False,
    is_paused_upon_creation=False,
    tags=["example"],
):

    @task.branch
    def choose(dag_run):
        return "rebuild" if dag_run.run_after.isoweekday() == 7 else "update"

    @task
    def work(what):
        print(f"Working on {what}")

    with TaskGroup("rebuild") as rebuild:
        work.override(task_id="load")("every row") >> work.override(task_id="index")("the index")
    update = work.override(task_id="update")("yesterday's rows")
    done = EmptyOperator(task_id="done", trigger_rule="none_failed_min_one_success")

    choice = choose()
    choice >> Label("Sunday") >> rebuild
    choice >> Label("other days") >> update
    [rebuild, update] >> done
