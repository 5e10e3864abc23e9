"""`tasks test` and `tasks render`: one task, which reads the real database and records nothing."""

from __future__ import annotations

import json
import time
from typing import Any

import msgspec

from flowctl.app.trials import inline
from flowctl.app.trials.command import Order
from flowctl.authoring.definition.dag import DAG
from flowctl.authoring.definition.describe import describe
from flowctl.models.columns import now
from flowctl.models.database import Database
from flowctl.models.secrets import variables
from flowctl.models.store import answers
from flowctl.models.transitions import dags, runs
from flowctl.rules import new_runs
from flowctl.rules.graph import Graph
from flowctl.spec import requests as r
from flowctl.spec.dag import DagSpec
from flowctl.spec.errors import Invalid, NotFound, suggestion
from flowctl.spec.jobs import AttemptJob, DagFile, Parsed, Result
from flowctl.spec.records import RunInfo, StoredXCom, TaskInfo
from flowctl.spec.states import RunState, TaskState


class TaskTrial:
    def __init__(self, db: Database, dag: DAG, order: Order) -> None:
        self._db, self._dag = db, dag
        self._variables: dict[str, str | None] = {}
        self._xcoms: dict[str, StoredXCom] = {}
        self._store = "{}"
        spec = inline.as_sent(Parsed(dags=[describe(dag)])).dags[0]
        graph = Graph(spec)
        if order.task_id not in graph.tasks:
            hint = suggestion(order.task_id, graph.tasks)
            raise NotFound(f"DAG {dag.dag_id!r} has no task {order.task_id!r}.{hint}")
        mapped = order.task_id in graph.lengths
        if mapped != (order.map_index >= 0):
            fix = (
                "is mapped: give --map-index" if mapped else "is not mapped: leave --map-index out"
            )
            raise Invalid(f"Task {order.task_id!r} {fix}.")
        run = self._run(spec, order)
        ti = TaskInfo(run.dag_id, run.run_id, order.task_id, order.map_index, try_number=1)
        ti.state, ti.logical_date, ti.start_date = TaskState.RUNNING, run.logical_date, now()
        file = DagFile(dag.fileloc, spec.airflow_version)
        self.job = AttemptJob(0, file, run, ti, graph.tasks[order.task_id])

    def _run(self, spec: DagSpec, order: Order) -> RunInfo:
        """The real run, if there is one, so that the task finds its upstream XComs."""
        date = order.logical_date or now()
        with self._db.read() as conn:
            if order.run_id:
                found = [
                    runs.run_info(runs.get(conn, dags.get(conn, spec.dag_id).id, order.run_id))
                ]
            else:
                found = runs.find(conn, r.FindRuns(spec.dag_id, logical_dates=[date]))
        conf = json.dumps(json.loads(found[0].conf if found else "{}") | json.loads(order.conf))
        if found:
            return msgspec.structs.replace(found[0], conf=conf)
        request = new_runs.ManualRun(logical_date=date, run_after=date, conf=conf)
        run = new_runs.manual(spec, request, now())
        return msgspec.structs.replace(run, state=RunState.RUNNING, start_date=now())

    def run(self) -> Result:
        results: list[Result] = []
        while True:
            inline.run(self.job, self._dag, results.append, test_mode=True)
            result = results.pop()
            self.job.resume = result.resume
            if result.resume is None:
                return result
            if result.state is TaskState.DEFERRED:
                self.job.resume = inline.resumed(
                    result.resume, inline.await_trigger(result.resume, result)
                )
            elif result.wake_at:
                time.sleep(max(0, (result.wake_at - now()).total_seconds()))

    def answer(self, request: r.Request[Any]) -> object:
        """What the task writes is kept in memory, where only it can read it back."""
        ti = self.job.ti
        match request := inline.as_sent(request):
            case r.SetVariable():
                self._variables[request.key] = request.value
            case r.GetVariable() if request.key in self._variables:
                return self._variables[request.key]
            case r.ListVariables():
                with self._db.read() as conn:
                    stored = dict.fromkeys(variables.keys(conn, request.prefix), "")
                found = (stored | self._variables).items()
                return [k for k, text in found if text is not None and k.startswith(request.prefix)]
            case r.PushXCom(xcom):
                place = ti.run_id, ti.task_id, ti.map_index
                self._xcoms[xcom.key] = StoredXCom(*place, xcom.key, xcom.value, now())
            case r.DeleteXCom():
                self._xcoms.pop(request.key, None)
            case r.PullXComs() if request.key in self._xcoms and request.task_ids in (
                None,
                [ti.task_id],
            ):
                return [self._xcoms[request.key]]
            case r.SetStore():
                self._store = request.value
            case r.GetStore():
                return self._store
            case r.Mask() | r.ReleaseSlot():
                pass
            case _ if isinstance(request, answers.WRITES):
                raise Invalid("`tasks test` records nothing, so it cannot start or change a run.")
            case _:
                with self._db.read() as conn:
                    return answers.read(conn, request, self.job)
        return None
