"""Attempts under a real scheduler."""

import json
import re
from pathlib import Path

import pytest

from tests.support.site import Site

OLD_STYLE = """
    from datetime import datetime
    from airflow import DAG
    from airflow.models import DagRun, TaskInstance
    from airflow.operators.python_operator import PythonOperator

    def push(ti, ds):
        ti.xcom_push("day", ds)

    def look(ti, dag, dag_run, execution_date, **context):
        pusher = TaskInstance(dag.get_task("push"), execution_date)
        try:
            pusher.xcom_push("day", "forged")
        except Exception as error:
            refusal = str(error)
        before = ti.get_previous_ti()
        return {
            "days": [context[key] for key in ("prev_ds", "ds", "next_ds")],
            "last success": str(context["prev_execution_date_success"]),
            "by key": ti.xcom_pull(key="day"),
            "pusher": pusher.current_state(),
            "done": [each.task_id for each in dag_run.get_task_instances(state="success")],
            "runs": [run.state for run in DagRun.find(dag_id=dag.dag_id)],
            "before": before and before.xcom_pull("push", key="day"),
            "url": ti.log_url,
            "refusal": refusal,
        }

    with DAG("old", start_date=datetime(2024, 1, 1), end_date=datetime(2024, 1, 2),
             schedule_interval="@daily", max_active_runs=1):
        PythonOperator(task_id="push", python_callable=push) >> PythonOperator(
            task_id="look", python_callable=look, provide_context=True)
"""


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    env = {"AIRFLOW_VAR_DB_PASSWORD": "in-the-environment", "FLOWCTL_VAR_COLOUR": "red"}
    limits = {"core__max_xcom_mb": 1, "core__max_map_length": 10}
    with Site(tmp_path_factory.mktemp("attempts"), env=env, **limits) as site:
        site.write_dag("cases", Path(__file__).with_name("live_dags.py").read_text())
        site.write_dag("old", OLD_STYLE)
        site.start_scheduler()
        site.trigger("logs", conf={"password": "in-the-conf"})
        for dag_id in ("endings", "outputs", "logs", "deferrals"):
            site.finished(dag_id)
        yield site


def wait_for_notes(site, name, expected):
    path = site.home / f"{name}.notes"
    site.wait_for(lambda: path.exists() and path.read_text().count("\n") >= len(expected))
    assert path.read_text().splitlines() == expected


@pytest.mark.parametrize(
    ("dag_id", "task", "state", "tries", "reason"),
    [
        ("endings", "error", "failed", 2, r"ValueError: no rows \(cases.py:\d+\)"),
        ("endings", "final", "failed", 1, "AirflowFailException: give up"),
        ("endings", "skip", "skipped", 1, "^nothing to do"),
        ("endings", "exit", "failed", 1, "sys.exit: 3"),
        ("endings", "slow", "failed", 1, "execution_timeout"),
        ("endings", "stopped", "failed", 1, "SIGTERM"),
        ("endings", "policy_retries", "failed", 2, "TypeError"),
        ("endings", "policy_fails", "failed", 1, "retry policy: bad input"),
        ("outputs", "object", "failed", 1, "builtins.object cannot be stored"),
        ("outputs", "large", "failed", 1, r"is 2.0 MB, and \[core\] max_xcom_mb is 1"),
        ("outputs", "long", "failed", 1, r"11 items; \[core\] max_map_length is 10"),
        ("outputs", "text", "failed", 1, "a list or a dict, not a str"),
        ("outputs", "not_a_dict", "failed", 1, "must return a dict, not a list"),
        ("deferrals", "absent", "failed", 1, "trigger failed.*Variable absent does not exist"),
        ("deferrals", "never", "failed", 1, "TaskDeferralTimeout"),
    ],
)
def test_endings_and_their_reasons(live, dag_id, task, state, tries, reason):
    row = live.tasks(dag_id)[task]
    assert (row.state, row.try_number) == (state, tries)
    assert re.search(reason, row.reason), row.reason


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("error", ["retry up_for_retry ValueError", "failure failed ValueError"]),
        ("skip", ["skipped skipped NoneType"]),
        ("called", ["success success NoneType"]),
        ("slow", ["on_kill", "failure failed AirflowTaskTimeout"]),
        ("stopped", ["on_kill", "failure failed AirflowException"]),
        ("dag", ["task_failure failed failed"]),
    ],
)
def test_callbacks(live, name, expected):
    wait_for_notes(live, name, expected)


def test_a_callback_that_raises_is_logged_and_changes_nothing(live):
    live.wait_for(lambda: "ZeroDivisionError" in live.log("endings", "called"))
    assert live.states("endings")["called"] == "success"


def test_a_policy_reschedules_within_its_bound_and_uses_no_try(live):
    assert live.tasks("endings")["policy_waits"].try_number == 1
    assert live.log("endings", "policy_waits").count("Traceback") == 3


def test_a_process_that_the_task_forks_does_not_report_for_it(live):
    assert live.xcom("endings", "forks") == 7


def test_what_tasks_leave_behind(live):
    tasks = live.tasks("outputs")
    assert live.xcom("outputs", "describe") == "Order(lines=(1, 2))"
    assert live.xcom("outputs", "stored") == "j1"
    assert tasks["labelled[0]"].map_label == "number 4"
    links = live.attempts("outputs", "linked")[-1].links
    assert json.loads(links) == {"Report": "https://example.com/r1"}


def test_airflow_3s_questions_about_states(live):
    assert live.xcom("outputs", "counts") == [{"order": "success", "labelled_0": "success"}, 2, 1]


def test_the_log_is_in_order(live):
    order = r"one two\n.*INFO - three\n.*cases.py:\d+} WARNING - four 4 a=1 b='%'\nfive\n"
    assert re.search(order, live.log("logs", "in_order"))


def test_no_secret_is_stored_even_where_text_is_cut_short(live):
    log = live.log("logs", "secrets")
    assert "*** *** {'api_key': '***', 'password': '***'} {'password': '***'} ***" in log
    stored = str([live.tasks("logs")["secrets"], live.attempts("logs", "secrets")])
    assert "xxx***" in stored
    assert not re.search("in-the-|by-req", stored)


def test_a_trigger_in_the_dag_file_resumes_its_task_and_shares_its_log(live):
    assert live.xcom("deferrals", "colour") == "['red', (1,), 1]"
    assert "watching with ***" in live.log("deferrals", "colour")


def test_a_trigger_may_end_its_task(live):
    assert live.states("deferrals")["ends"] == "success"
    assert live.xcom("deferrals", "ends", "by") == "trigger"


def test_airflow_2s_context_and_objects(live):
    second = "scheduled__2024-01-02T00:00:00+00:00"
    assert live.finished("old", second).state == "success"
    assert live.xcom("old", "look") == {
        "days": ["2024-01-01", "2024-01-02", "2024-01-03"],
        "last success": "2024-01-01 00:00:00+00:00",
        "by key": "2024-01-02",
        "pusher": "success",
        "done": ["push"],
        "runs": ["success", "running"],
        "before": "2024-01-01",
        "url": "http://localhost:8080/dags/old/runs/"
        "scheduled__2024-01-02T00%3A00%3A00%2B00%3A00/tasks/look?map_index=-1",
        "refusal": "A task may write only its own XComs, and task_id 'push' is not its own.",
    }
