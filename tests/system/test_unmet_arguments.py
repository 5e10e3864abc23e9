"""What decides who may act or who is told works, or is seen not to."""

from tests.support.site import Site

DAGS = """
from datetime import timedelta
from airflow.sdk import DAG, DeadlineAlert, DeadlineReference, SyncCallback, task
from airflow.providers.standard.operators.hitl import ApprovalOperator

late = DeadlineAlert(DeadlineReference.DAGRUN_QUEUED_AT, timedelta(hours=1), SyncCallback(print))
with DAG("release", deadline=late):
    gate = ApprovalOperator(
        task_id="gate", subject="Ship?", assigned_users=[{"id": "1", "name": "a"}], retries=2,
        defaults="Approve", response_timeout=timedelta(0),
    )
    gate >> task(print, task_id="ship")()

with DAG("nightly", schedule="@daily", allowed_run_types=["scheduled"]):
    task(lambda: 7, task_id="load")()
"""


def test_an_assigned_approval_is_refused_and_a_deadline_is_reported(site: Site):
    site.write_dag("release", DAGS)
    site.start_scheduler()
    site.trigger("release")
    site.finished("release")
    assert site.states("release") == {"gate": "failed", "ship": "upstream_failed"}
    gate = site.tasks("release")["gate"]
    assert "assigned_users" in gate.reason
    assert gate.try_number == 1
    site.wait_for(lambda: "DAG 'release': deadline has no effect" in site.output())
    assert "task 'gate' will fail" in site.output()


def test_a_trigger_is_refused_and_a_trial_is_not(site: Site):
    site.write_dag("release", DAGS)
    refusal = site.cli("dags", "trigger", "nightly", check=False)
    assert refusal.returncode and "does not allow manual runs" in refusal.stderr
    assert "succeeded" in site.cli("dags", "test", "nightly").stdout
    assert site.runs("nightly") == []
