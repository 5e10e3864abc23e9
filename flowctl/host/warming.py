"""Does once, before a host forks, what each of its jobs would otherwise do for itself.

In a fresh fork, the first write to each page of memory is a page fault, and those cost a small
task several times what its code does. Filling a cache is such a write.
"""

from __future__ import annotations

import io
import pkgutil
import sys
from datetime import UTC, datetime
from pathlib import Path

from flowctl.authoring import log_stream, scope
from flowctl.authoring.datetimes import timezone
from flowctl.authoring.definition.dag import DAG
from flowctl.authoring.runtime import jinja, macros, serde
from flowctl.authoring.version_signs import SignReader
from flowctl.config import overlay
from flowctl.host.files import pinning, written
from flowctl.host.tasks import attempt, children, impersonation
from flowctl.host.watching import calls, names
from flowctl.operators.python import PythonOperator
from flowctl.spec.dag import TaskSpec
from flowctl.spec.jobs import AttemptJob, DagFile
from flowctl.spec.records import RunInfo, TaskInfo
from flowctl.spec.states import RunType

_NAME = "rehearsal"
_MOMENT = datetime(2000, 1, 1, tzinfo=UTC)
# Python rewrites a function's bytecode during its first calls, which a fork should not have to.
_ROUNDS = 60
_TOP_LEVEL = b"""
from datetime import datetime
from airflow.sdk import DAG
from airflow.providers.standard.operators.python import PythonOperator

with DAG("rehearsal", schedule=None, start_date=datetime(2000, 1, 1)):
    first, second = [PythonOperator(task_id=name, python_callable=str.strip) for name in "ab"]
    first >> second
"""


def warm() -> None:
    _rehearse_reading()
    _rehearse_attempts()


def _rehearse_reading() -> None:
    """Watch a small top level. Describing its DAG would load the user's plugins, so stop there."""
    code = compile(_TOP_LEVEL, _NAME, "exec", dont_inherit=True)
    watch = calls.Calls(lambda *_: None, float("inf"))
    with scope.read(scope.Reading(_NAME, locating=True)):
        sys.setprofile(watch.hook)
        exec(code, {})
        sys.setprofile(None)
        names.first_unknown(watch.ran)
        SignReader().in_text(Path(_NAME), _TOP_LEVEL)


def _rehearse_attempts() -> None:
    moment = timezone.coerce_datetime(_MOMENT).in_timezone(timezone.default_timezone())
    serde.loads(serde.dumps([moment]))
    job, dag = plain_attempt()
    for _ in range(_ROUNDS):
        with children.served():
            pinning.use_snapshot(job.file)
            overlay.name_of(_NAME, [("/", "dags/")])  # as for each file that a task writes
            written.take()
            impersonation.user_of(dag.tasks[0])
            attempt.run(job, dag, lambda _: None)
        with log_stream.redirected(io.StringIO()):
            dag.tasks[0].log.info("%s", serde.dumps({_NAME: [_NAME]}))
    # Jinja builds its lexer, and `strptime` its tables, on first use.
    text = "{% for n in [1] %}{{ macros.ds_add(day | ds, n) }} {{ macros['json'] }}{% endfor %}"
    for _ in range(_ROUNDS // 6):
        jinja.render(dag.get_template_env(), text, False, {"macros": macros, "day": moment})
    # Each failure needs this module, and each hook the pattern that this call compiles.
    pkgutil.resolve_name("flowctl.rules.setting_secrets")


def plain_attempt() -> tuple[AttemptJob, DAG]:
    """An attempt that takes the usual path, and asks for nothing and prints nothing."""
    dag = DAG(_NAME, schedule=None, auto_register=False)
    PythonOperator(task_id=_NAME, python_callable=lambda _: None, op_args=["{{ ds }}"], dag=dag)
    run = RunInfo(
        dag_id=_NAME, run_id=_NAME, run_type=RunType.MANUAL, run_after=_MOMENT, logical_date=_MOMENT
    )
    ti = TaskInfo(dag_id=_NAME, run_id=_NAME, task_id=_NAME, try_number=1, logical_date=_MOMENT)
    file = DagFile(path=_NAME, airflow_version=dag.dialect.version)
    return AttemptJob(attempt_id=0, file=file, run=run, ti=ti, task=TaskSpec(task_id=_NAME)), dag
