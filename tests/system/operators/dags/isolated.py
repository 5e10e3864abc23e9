import sys
from datetime import datetime

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonVirtualenvOperator
from airflow.sdk import DAG, task

WHEEL = "{{ dag_run.conf['wheel'] }}"

with DAG("isolated", schedule=None, params={"size": 3}):

    @task.virtualenv(requirements=[WHEEL], system_site_packages=False, index_urls=[])
    def bare(day: "NeverImported", params=None):  # noqa: F821
        import importlib.util
        import sys

        import tiny

        sees_ours = importlib.util.find_spec("pendulum") is not None
        return [tiny.NAME, sees_ours, day.year, params["size"], sys.prefix]

    def inherits():
        import pendulum
        import tiny

        return [tiny.NAME, pendulum.datetime(2024, 1, 1).year, virtualenv_string_args]  # noqa: F821

    PythonVirtualenvOperator(
        task_id="inherits",
        python_callable=inherits,
        requirements=WHEEL,
        index_urls=[],
        string_args=["a b"],
    )

    @task.external_python(python=sys.executable)
    def external(**context):
        text = """kept
        as written"""
        return [text, context["dag_run"].run_id, "ti" in context]

    @task.external_python(python=sys.executable)
    def raises():
        raise KeyError("absent")

    @task.external_python(python=sys.executable, skip_on_exit_code=7)
    def skips():
        raise SystemExit(7)

    @task.branch_external_python(python=sys.executable)
    def choose():
        return "left"

    @task.virtualenv(requirements=["not-anywhere"], index_urls=[])
    def unbuildable():
        pass

    external(), raises(), skips(), unbuildable()
    choose() >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")]
    bare.expand(day=[datetime(2021, 1, 1), datetime(2022, 1, 1)])
