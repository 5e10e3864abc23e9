"""Does ahead of time what would otherwise delay an attempt.

In a fresh fork, the first write to each page of memory is a page fault, and those cost a small
task several times what its code does.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime

from flowctl.authoring.datetimes import timezone
from flowctl.authoring.definition.dag import DAG
from flowctl.authoring.runtime import jinja, macros, serde
from flowctl.operators.python import PythonOperator
from flowctl.spec.dag import TaskSpec
from flowctl.spec.jobs import AttemptJob, DagFile
from flowctl.spec.records import RunInfo, TaskInfo
from flowctl.spec.states import RunType

_NAME = "rehearsal"
_MOMENT = datetime(2000, 1, 1, tzinfo=UTC)
# Python rewrites a function's bytecode during its first calls, which a fork should not have to.
_ROUNDS = 60


def stand_in() -> tuple[AttemptJob, DAG]:
    """An attempt that takes the usual path, and asks for nothing and prints nothing."""
    dag = DAG(_NAME, schedule=None, auto_register=False)
    PythonOperator(task_id=_NAME, python_callable=lambda _: None, op_args=["{{ ds }}"], dag=dag)
    run = RunInfo(
        dag_id=_NAME, run_id=_NAME, run_type=RunType.MANUAL, run_after=_MOMENT, logical_date=_MOMENT
    )
    ti = TaskInfo(dag_id=_NAME, run_id=_NAME, task_id=_NAME, try_number=1, logical_date=_MOMENT)
    file = DagFile(path=_NAME, airflow_version=dag.dialect.version)
    return AttemptJob(attempt_id=0, file=file, run=run, ti=ti, task=TaskSpec(task_id=_NAME)), dag


def warm(rehearse: Callable[[], None]) -> None:
    moment = timezone.coerce_datetime(_MOMENT).in_timezone(timezone.default_timezone())
    serde.loads(serde.dumps([moment]))
    for _ in range(_ROUNDS):
        rehearse()
    # Jinja builds its lexer, and `strptime` its tables, on first use.
    text = "{% for n in [1] %}{{ macros.ds_add(day | ds, n) }} {{ macros['json'] }}{% endfor %}"
    for _ in range(_ROUNDS // 6):
        jinja.render(jinja.environment(None, False), text, False, {"macros": macros, "day": moment})
