from datetime import timedelta

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.hitl import (
    ApprovalOperator,
    HITLBranchOperator,
    HITLEntryOperator,
    HITLOperator,
)
from airflow.sdk import DAG, Param

SOON = {"subject": "Anyone?", "response_timeout": timedelta(seconds=0.1)}

with DAG("people", schedule=None, params={"of_the_dag": 1}):
    ApprovalOperator(task_id="yes", subject="Ship {{ run_id }}?") >> EmptyOperator(task_id="ship")
    ApprovalOperator(task_id="no", subject="Drop it?") >> EmptyOperator(task_id="drop")
    HITLEntryOperator(
        task_id="form", subject="How many?", params={"rows": Param(type="integer"), "unit": "kg"}
    )
    HITLBranchOperator(
        task_id="way", options=["Left", "right"], options_mapping={"Left": "left"}, subject="Where?"
    ) >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")]
    HITLOperator(task_id="by_default", options=["a", "b"], defaults="b", **SOON)
    ApprovalOperator(task_id="unanswered", **SOON)
    ApprovalOperator(task_id="strict", defaults="Reject", fail_on_reject=True, **SOON)
