"""Waiting for a run or for tasks of another DAG, and clearing across DAGs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from flowctl.authoring import link
from flowctl.authoring.callables import determine_kwargs
from flowctl.authoring.context import Context
from flowctl.authoring.exceptions import AirflowException, AirflowSkipException
from flowctl.authoring.scope import warn
from flowctl.authoring.sensor import StatelessSensor, is_deferrable
from flowctl.authoring.state_queries import tasks_in_group
from flowctl.authoring.timezone import plain_utc
from flowctl.operators.empty import EmptyOperator
from flowctl.operators.links import ExternalDagLink
from flowctl.operators.polling import PollingTrigger
from flowctl.operators.temporal import as_moment, run_date
from flowctl.spec.dag import TaskSpec
from flowctl.spec.errors import suggestion
from flowctl.spec.requests import FindRuns, FindTasks, GetDag
from flowctl.spec.states import RunState, TaskState

States = Collection[str | None]

_DEFAULT_RECURSION_DEPTH = 10
_ABSENT = "absent"  # stands for the state of a task that a run lacks
_SAME_DATE = "{{ logical_date.isoformat() }}"


class AirflowExternalTaskSensorException(AirflowException): ...


class DuplicateStateError(AirflowExternalTaskSensorException): ...


class ExternalDagNotFoundError(AirflowExternalTaskSensorException): ...


class ExternalDagDeletedError(ExternalDagNotFoundError): ...


class ExternalTaskNotFoundError(AirflowExternalTaskSensorException): ...


class ExternalTaskGroupNotFoundError(AirflowExternalTaskSensorException): ...


class ExternalDagFailedError(AirflowExternalTaskSensorException): ...


class ExternalTaskFailedError(AirflowExternalTaskSensorException): ...


class ExternalTaskGroupFailedError(AirflowExternalTaskSensorException): ...


class Finding(NamedTuple):
    status: str | None  # "success", "failed" or "skipped"; None while it must go on waiting
    detail: str  # what was seen, to follow the name of the thing watched


class WorkflowTrigger(PollingTrigger):
    """Fires when the runs, or their tasks, are all allowed, or when any has failed or skipped."""

    def __init__(
        self,
        external_dag_id: str,
        run_ids: list[str] | None = None,
        execution_dates: list[datetime] | None = None,
        logical_dates: list[datetime] | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        failed_states: States | None = None,
        skipped_states: States | None = None,
        allowed_states: States | None = None,
        poke_interval: float = 2.0,
        soft_fail: bool = False,
    ) -> None:
        super().__init__(poke_interval)
        self.external_dag_id = external_dag_id
        self.run_ids = run_ids
        dates = sorted({plain_utc(date) for date in logical_dates or execution_dates or ()})
        self.logical_dates = self.execution_dates = dates
        self.external_task_ids = list(external_task_ids or ())
        self.external_task_group_id = external_task_group_id
        self.failed_states = _names(failed_states)
        self.skipped_states = _names(skipped_states)
        self.allowed_states = _names(allowed_states) or ["success"]
        self.soft_fail = soft_fail

    def check(self) -> dict[str, str] | None:
        status, detail = self.look()
        return {"status": status, "detail": detail} if status else None

    def look(self) -> Finding:
        wanted = self.run_ids or self.logical_dates
        if not wanted:
            return Finding("success", "")
        dates = None if self.run_ids else self.logical_dates
        dag_id = self.external_dag_id
        runs = link.ask(FindRuns(dag_id=dag_id, run_ids=self.run_ids, logical_dates=dates))
        states: list[str | None] = [run.state for run in runs]
        if runs and (self.external_task_ids or self.external_task_group_id):
            states = self._task_states([run.run_id for run in runs])
        for status, among in (("failed", self.failed_states), ("skipped", self.skipped_states)):
            if seen := [state for state in states if state in among]:
                return Finding(status, f"found {seen[0]}")
        if len(runs) < len(set(wanted)):
            return Finding(None, "no such run exists yet")
        if pending := [state for state in states if state not in self.allowed_states]:
            state = pending[0] or "not started"
            return Finding(
                None, "that run has no such task" if state == _ABSENT else f"now {state}"
            )
        return Finding("success", "")

    def _task_states(self, run_ids: list[str]) -> list[str | None]:
        dag_id, task_ids = self.external_dag_id, self.external_task_ids
        if self.external_task_group_id:
            task_ids = tasks_in_group(dag_id, self.external_task_group_id)
        found = link.ask(FindTasks(dag_id=dag_id, run_ids=run_ids, task_ids=task_ids))
        if TaskState.REMOVED not in (*self.allowed_states, *self.failed_states):
            found = [task for task in found if task.state != TaskState.REMOVED]
        # An older run may lack a newer member of a group, but never a task that was named.
        present = {(task.run_id, task.task_id) for task in found}
        whole = {task.run_id for task in found} == set(run_ids) and all(
            (run_id, task_id) in present for run_id in run_ids for task_id in self.external_task_ids
        )
        return [task.state for task in found] + ([] if whole else [_ABSENT])


def _names(states: Iterable[str | None] | None) -> list[str | None]:
    return [state and str(state) for state in states or ()]


class ExternalTaskSensor(StatelessSensor):
    """Watches the run with this run's logical date, less `execution_delta`.

    `execution_date_fn` may give any other date, or a list of them.
    """

    template_fields: Sequence[str] = (
        "external_dag_id",
        "external_task_id",
        "external_task_ids",
        "external_task_group_id",
    )
    ui_color = "#4db7db"
    operator_extra_links = (ExternalDagLink(),)

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        allowed_states: Iterable[str] | None = None,
        skipped_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        execution_delta: timedelta | None = None,
        execution_date_fn: Callable[..., Any] | None = None,
        check_existence: bool = False,
        poll_interval: float | None = None,
        deferrable: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if sum(map(bool, (external_task_id, external_task_ids, external_task_group_id))) > 1:
            raise ValueError(
                "Give only one of external_task_id, external_task_ids and external_task_group_id."
            )
        if execution_delta is not None and execution_date_fn is not None:
            raise ValueError("Give execution_delta or execution_date_fn, not both.")
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        one = external_task_ids if isinstance(external_task_ids, str) else external_task_id
        self.external_task_ids = [one] if one else external_task_ids
        self.external_task_group_id = external_task_group_id
        self.allowed_states = _names(allowed_states) or ["success"]
        self.skipped_states = _names(skipped_states)
        self.failed_states = _names(failed_states)
        self._check_states()
        self.execution_delta = execution_delta
        self.execution_date_fn = execution_date_fn
        self.check_existence = check_existence
        self.poll_interval = poll_interval
        self.deferrable = is_deferrable(deferrable)
        self._dates: Sequence[datetime] = ()
        self._detail = ""

    def _check_states(self) -> None:
        states = [*self.allowed_states, *self.skipped_states, *self.failed_states]
        if len(set(states)) < len(states):
            raise DuplicateStateError(
                "A state may be in only one of allowed_states, skipped_states and failed_states."
            )
        of_tasks = bool(self.external_task_ids or self.external_task_group_id)
        known = [str(state) for state in (TaskState if of_tasks else RunState)]
        for state in states:
            if state not in known and not (of_tasks and state is None):
                kind = "task" if of_tasks else "run"
                raise ValueError(f"{state!r} is not a {kind}'s state. Use {', '.join(known)}.")

    def _get_dttm_filter(self, context: Context) -> Sequence[datetime]:
        date = run_date(context)
        if self.execution_date_fn is None:
            return [date - (self.execution_delta or timedelta())]
        offered = context.copy()
        offered["context"] = context
        for name in ("logical_date", "execution_date"):
            offered.pop(name, None)
        function = self.execution_date_fn
        found = function(date, **determine_kwargs(function, [date], offered))
        dates = found if isinstance(found, list | tuple | set) else [found]
        return [as_moment("The result of execution_date_fn", each) for each in dates]

    def _watcher(self, context: Context) -> WorkflowTrigger:
        if self.check_existence:
            self._check_for_existence()
        self._dates = self._get_dttm_filter(context)
        return WorkflowTrigger(
            self.external_dag_id,
            logical_dates=list(self._dates),
            external_task_ids=self.external_task_ids,
            external_task_group_id=self.external_task_group_id,
            failed_states=self.failed_states,
            skipped_states=self.skipped_states,
            allowed_states=self.allowed_states,
            poke_interval=self.poll_interval or min(self.poke_interval, 2.0),
        )

    def _check_for_existence(self) -> None:
        dag = link.ask(GetDag(dag_id=self.external_dag_id))
        if dag is None:
            raise ExternalDagNotFoundError(f"There is no DAG {self.external_dag_id!r}.")
        known = [task.task_id for task in dag.tasks]
        for task_id in self.external_task_ids or ():
            if task_id not in known:
                raise ExternalTaskNotFoundError(
                    f"DAG {dag.dag_id} has no task {task_id!r}.{suggestion(task_id, known)}"
                )
        group_id = self.external_task_group_id
        if group_id and not tasks_in_group(dag.dag_id, group_id):
            raise ExternalTaskGroupNotFoundError(f"DAG {dag.dag_id} has no group {group_id!r}.")

    def waiting_for(self, context: Context) -> str:
        part = ""
        if self.external_task_ids:
            part = f"task {', '.join(self.external_task_ids)} in "
        elif self.external_task_group_id:
            part = f"group {self.external_task_group_id} in "
        wanted = self._dates or self._get_dttm_filter(context)
        dates = ", ".join(date.isoformat() for date in wanted[:3])
        more = f" and {len(wanted) - 3} more" if len(wanted) > 3 else ""
        detail = f" ({self._detail})" if self._detail else ""
        return f"{part}the run of DAG {self.external_dag_id} at {dates}{more}{detail}"

    def poke(self, context: Context) -> bool:
        return self._accept(self._watcher(context).look(), context)

    def execute(self, context: Context) -> Any:
        if not self.deferrable:
            return super().execute(context)
        return self._defer_until(self._watcher(context), context)

    def execute_complete(self, context: Context, event: Any = None) -> None:
        self._accept(Finding(event["status"], event.get("detail", "")), context)

    def _accept(self, finding: Finding, context: Context) -> bool:
        self._detail = finding.detail
        if finding.status in ("success", None):
            return finding.status is not None
        message = f"Stopped waiting for {self.waiting_for(context)}."
        if finding.status == "skipped" or self.soft_fail:
            raise AirflowSkipException(message)
        if self.external_task_ids:
            raise ExternalTaskFailedError(message)
        if self.external_task_group_id:
            raise ExternalTaskGroupFailedError(message)
        raise ExternalDagFailedError(message)


class ExternalTaskMarker(EmptyOperator):
    """Clearing this task with its downstream tasks also clears a task of another DAG."""

    template_fields: Sequence[str] = ("external_dag_id", "external_task_id", "logical_date")
    ui_color = "#4db7db"
    operator_extra_links = (ExternalDagLink(),)

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str,
        logical_date: str | datetime | None = None,
        execution_date: str | datetime | None = None,  # Airflow 2's name
        recursion_depth: int = _DEFAULT_RECURSION_DEPTH,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        date = logical_date or execution_date or _SAME_DATE
        if not isinstance(date, str | datetime):
            raise TypeError(f"logical_date must be a datetime or text, not {date!r}.")
        if recursion_depth != _DEFAULT_RECURSION_DEPTH:
            warn("recursion_depth has no effect: a clear follows each marker once.")
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.logical_date = date if isinstance(date, str) else date.isoformat()
        self.recursion_depth = recursion_depth

    def describe(self, spec: TaskSpec) -> None:
        super().describe(spec)
        spec.clears = (self.external_dag_id, self.external_task_id, self.logical_date)
        if any("{" in text and text != _SAME_DATE for text in spec.clears):
            spec.is_empty = False  # a clear reads what its attempt rendered
