from datetime import datetime

from airflow import DAG
from airflow.decorators import task, task_group
from airflow.models import BaseOperator, SkipMixin
from airflow.operators.empty import EmptyOperator
from airflow.operators.latest_only import LatestOnlyOperator
from airflow.operators.python import BranchPythonOperator, ShortCircuitOperator
from airflow.utils.task_group import TaskGroup

ONCE = {"schedule_interval": "@once", "start_date": datetime(2024, 1, 1)}


def step(name, rule="all_success"):
    return EmptyOperator(task_id=name, trigger_rule=rule)


class SkipChildren(BaseOperator, SkipMixin):
    def execute(self, context):
        self.skip(context["dag_run"], context["execution_date"], self.downstream_list)


with DAG("branches", **ONCE):
    pick = BranchPythonOperator(task_id="pick", python_callable=lambda: "group")
    with TaskGroup("group") as group:
        step("first") >> step("second")
    join = step("join", "none_failed_min_one_success")
    pick >> [step("other", "all_done"), join]
    pick >> group >> join

    BranchPythonOperator(task_id="typo", python_callable=lambda: "othr") >> step("after_typo")
    SkipChildren(task_id="own") >> step("after_own", "all_done")

    gate = ShortCircuitOperator(task_id="gate", python_callable=lambda: False)
    gate >> step("near") >> step("far", "all_done") >> step("tidy").as_teardown()

with DAG("mapped_branches", **ONCE):

    @task.branch
    def parity(number):
        return "each.odd" if number % 2 else "each.even"

    @task_group
    def each(number):
        parity(number) >> [step("odd"), step("even")]

    each.expand(number=[1, 2])

    @task.short_circuit
    def gate(is_open):
        return is_open

    @task
    def paired(number):
        return number

    gate.expand(is_open=[True, False]) >> [step("shared"), paired.expand(number=[1, 2, 3])]

with DAG("latest_only", schedule_interval="@yearly", start_date=datetime(2024, 1, 1)):
    LatestOnlyOperator(task_id="latest") >> step("publish")
