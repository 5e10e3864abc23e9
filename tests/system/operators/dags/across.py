from datetime import datetime, timedelta

from airflow import DAG
from airflow.decorators import task
from airflow.operators.dagrun_operator import TriggerDagRunOperator
from airflow.operators.subdag import SubDagOperator
from airflow.sensors.external_task import ExternalTaskSensor
from airflow.sensors.filesystem import FileSensor
from airflow.utils.task_group import TaskGroup

START = datetime(2024, 1, 1)
ONCE = {"schedule_interval": "@once", "start_date": START}

with DAG("child", schedule_interval=None, start_date=START), TaskGroup("group"):

    @task
    def receive(dag_run):
        if dag_run.conf.get("fail"):
            raise ValueError("told to fail")
        return dag_run.conf

    receive()


def order(context, request):
    request.run_id, request.payload = "ordered", {"from": context["task"].task_id}
    return request


with DAG("parent", default_args={"poke_interval": 0.2}, **ONCE):

    def trigger(name, **options):
        return TriggerDagRunOperator(task_id=name, trigger_dag_id="child", **options)

    def watch(name, **options):
        return ExternalTaskSensor(task_id=name, external_dag_id="child", **options)

    same_day = {"execution_date": "{{ ds }}", "trigger_run_id": "same_day"}
    waits = trigger("waits", wait_for_completion=True, conf={"day": "{{ ds }}"}, **same_day)
    waits >> trigger("twice", **same_day)
    waits >> trigger("twice_skips", skip_when_already_exists=True, **same_day)
    trigger("old_form", python_callable=order, wait_for_completion=True)
    trigger("declined", python_callable=lambda context, request: None)
    trigger(
        "child_fails",
        logical_date="2024-01-02",
        conf='{"fail": true}',
        wait_for_completion=True,
        deferrable=True,
    )
    TriggerDagRunOperator(task_id="nobody", trigger_dag_id="no_such_dag")

    watch("sees_run")
    watch("sees_group", external_task_group_id="group", deferrable=True)
    next_day = {"external_task_id": "group.receive", "execution_delta": timedelta(days=-1)}
    watch("sees_failure", failed_states=["failed"], **next_day)
    watch("skips_on_failure", skipped_states=["failed"], deferrable=True, **next_day)
    watch(
        "sees_both",
        allowed_states=["success", "failed"],
        execution_date_fn=lambda date: [date, date + timedelta(days=1)],
    )
    watch("misspelt", external_task_id="group.recieve", check_existence=True)

DAILY = {"schedule_interval": "@daily", "start_date": START, "end_date": START}

with DAG("outer.section", is_paused_upon_creation=True, **DAILY) as section:

    @task
    def steady(ti, ds, data_interval_end):
        return [ti.try_number, ds, data_interval_end.day, ti.xcom_pull("before", dag_id="outer")]

    @task
    def flaky(ti):
        if ti.try_number == 1:
            raise ValueError("not yet")

    steady() >> flaky()

with DAG("outer", max_active_tasks=1, **DAILY):
    retried = {"retries": 1, "retry_delay": timedelta(0)}

    @task
    def before(text):
        return text

    @task
    def after(ti):
        return ti.xcom_pull("steady", dag_id="outer.section")

    (
        before("{{ END_DATE }}")
        >> SubDagOperator(task_id="section", subdag=section, **retried)
        >> after()
    )

with DAG("slow_child", schedule_interval=None, start_date=START):
    FileSensor(task_id="hold", filepath="{{ dag_run.conf['flag'] }}", poke_interval=0.1)

with DAG("impatient", schedule_interval=None, start_date=START):
    TriggerDagRunOperator(
        task_id="start",
        trigger_dag_id="slow_child",
        conf={"flag": "{{ dag_run.conf['flag'] }}"},
        wait_for_completion=True,
        execution_timeout=timedelta(seconds=2),
        retries=50,
        retry_delay=timedelta(0),
    )
