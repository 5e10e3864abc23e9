"""A run as user code sees it: a copy of its row, and ways to ask about others."""

from __future__ import annotations

import json
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any

from flowctl.authoring import link
from flowctl.authoring.datetimes import timezone
from flowctl.authoring.exceptions import AirflowException
from flowctl.authoring.logging_mixin import LoggingMixin
from flowctl.authoring.runtime.run_facts import RunFactsMixin
from flowctl.authoring.session.stored import Stored, joins_session
from flowctl.authoring.testing.runs import ScheduleByHandMixin
from flowctl.spec.records import RunInfo
from flowctl.spec.requests import FindRuns, FindTasks, MarkRun
from flowctl.spec.states import RunState, RunType, TaskState

if TYPE_CHECKING:
    from flowctl.authoring.definition.dag import DAG
    from flowctl.authoring.runtime.task_instance import TaskInstance


_MOST_RUNS = 1_000_000


class VersionRunType(StrEnum):
    """The types that only one Airflow version has."""

    DATASET_TRIGGERED = "dataset_triggered"
    OPERATOR_TRIGGERED = "operator_triggered"


BY_HAND = (RunType.MANUAL, VersionRunType.OPERATOR_TRIGGERED)


def _type_of(info: RunInfo, dag: DAG | None = None) -> RunType | VersionRunType:
    """In the words of its DAG's Airflow version."""
    if info.by_operator and dag and dag.dialect.operator_run_type:
        return VersionRunType.OPERATOR_TRIGGERED
    old = VersionRunType.DATASET_TRIGGERED
    return old if info.run_id.startswith(f"{old}__") else info.run_type


def _several(given: Any) -> list[Any] | None:
    if given is None:
        return None
    return [given] if isinstance(given, str | datetime) else list(given)


class DagRun(ScheduleByHandMixin, LoggingMixin, RunFactsMixin, metaclass=Stored):
    __tablename__ = "dag_run"

    pk = 0
    dag: DAG | None = None
    end_date: datetime | None = None
    triggering_user_name: str | None = None
    clear_number = 0
    partition_key: str | None = None
    partition_date: datetime | None = None

    def __init__(
        self,
        dag_id: str = "",
        run_id: str = "",
        *,
        logical_date: datetime | None = None,
        execution_date: datetime | None = None,
        run_after: datetime | None = None,
        data_interval: tuple[datetime | None, datetime | None] | None = None,
        queued_at: datetime | None = None,
        start_date: datetime | None = None,
        conf: dict[str, Any] | None = None,
        state: RunState = RunState.QUEUED,
        run_type: str = RunType.MANUAL,
        external_trigger: bool | None = None,
        data_interval_start: datetime | None = None,
        data_interval_end: datetime | None = None,
        partition_key: str | None = None,
        partition_date: datetime | None = None,
        **_bookkeeping: Any,  # Airflow's own, such as `creating_job_id`
    ) -> None:
        """Making one stores nothing."""
        self.dag_id, self.run_id, self.state, self.run_type = dag_id, run_id, state, run_type
        self.logical_date = logical_date or execution_date
        self.run_after = run_after or self.logical_date
        interval = data_interval or (data_interval_start, data_interval_end)
        self.data_interval_start, self.data_interval_end = interval
        self.queued_at, self.start_date = queued_at, start_date
        self.partition_key, self.partition_date = partition_key, partition_date
        self.conf = conf or {}
        by_hand = run_type in BY_HAND
        self.external_trigger = by_hand if external_trigger is None else external_trigger

    @classmethod
    def of(cls, info: RunInfo, dag: DAG | None = None) -> DagRun:
        run = cls(
            info.dag_id,
            info.run_id,
            logical_date=info.logical_date,
            run_after=info.run_after,
            data_interval=(info.data_interval_start, info.data_interval_end),
            queued_at=info.queued_at,
            start_date=info.start_date,
            conf=None if info.conf == "{}" else json.loads(info.conf),
            state=info.state,
            run_type=_type_of(info, dag),
            partition_key=info.partition_key,
            partition_date=info.partition_date,
        )
        run.pk, run.dag, run.end_date = info.pk, dag, info.end_date
        run.triggering_user_name, run.clear_number = info.triggering_user_name, info.clear_number
        if dag and dag.dialect.absent_conf_is_none and not (run.conf or run.external_trigger):
            run.conf = None  # type: ignore[assignment]
        return run

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} @ {self.logical_date}: {self.run_id}, state:{self.state}>"

    @property
    def id(self) -> int:
        return self.pk

    @property
    def execution_date(self) -> datetime | None:
        return self.logical_date

    @property
    def is_backfill(self) -> bool:
        return self.run_type == RunType.BACKFILL

    @cached_property
    def consumed_asset_events(self) -> list[Any]:
        from flowctl.authoring.runtime.asset_events import TriggeringEvents

        return [event for each in TriggeringEvents(self.pk, False).values() for event in each]

    @property
    def consumed_dataset_events(self) -> list[Any]:
        return self.consumed_asset_events

    def get_dag(self) -> DAG:
        if self.dag is None:
            raise AirflowException(f"The DAG {self.dag_id!r} is not loaded in this process.")
        return self.dag

    @staticmethod
    def _get_partial_task_ids(dag: DAG | None) -> None:
        """OpenLineage asks which of a DAG's tasks a run has. None means all."""

    def get_state(self) -> RunState:
        return self.state

    def set_state(self, state: str) -> None:
        link.ask(MarkRun(pk=self.pk, state=RunState(state)))
        self.state = RunState(state)

    def refresh_from_db(self, session: Any = None) -> None:
        for info in link.ask(FindRuns(dag_id=self.dag_id, run_ids=[self.run_id])):
            vars(self).update(vars(DagRun.of(info, self.dag)))

    def _instances(self, task_ids: list[str] | None) -> list[TaskInstance]:
        from flowctl.authoring.runtime.task_instance import TaskInstance

        tasks = self.dag.task_dict if self.dag else {}
        rows = link.ask(FindTasks(dag_id=self.dag_id, run_ids=[self.run_id], task_ids=task_ids))
        return [TaskInstance.of(row, tasks.get(row.task_id), self) for row in rows]

    @joins_session
    def get_task_instances(
        self, state: str | Iterable[TaskState | None] | None = None, session: Any = None
    ) -> list[TaskInstance]:
        states = _several(state)
        return [ti for ti in self._instances(None) if not states or ti.state in states]

    @property
    def task_instances(self) -> list[TaskInstance]:
        return self._instances(None)

    @joins_session
    def get_task_instance(
        self, task_id: str, session: Any = None, *, map_index: int = -1
    ) -> TaskInstance | None:
        """In a loop, that of the latest iteration."""
        found = (ti for ti in self._instances([task_id]) if ti.map_index == map_index)
        return max(found, key=lambda ti: ti.iteration, default=None)

    @joins_session
    def get_previous_dagrun(self, state: str | None = None, session: Any = None) -> DagRun | None:
        before = self.logical_date or self.run_after
        request = FindRuns(
            dag_id=self.dag_id,
            states=[RunState(state)] if state else None,
            before=before and timezone.plain_utc(before),
            limit=1,
        )
        return next((DagRun.of(info, self.dag) for info in link.ask(request)), None)

    def get_previous_scheduled_dagrun(self, session: Any = None) -> DagRun | None:
        run = self.get_previous_dagrun()
        while run and run.run_type in BY_HAND:
            run = run.get_previous_dagrun()
        return run

    @classmethod
    @joins_session
    def find(
        cls,
        dag_id: str | Iterable[str] | None = None,
        run_id: str | Iterable[str] | None = None,
        execution_date: datetime | Iterable[datetime] | None = None,
        state: str | None = None,
        external_trigger: bool | None = None,
        no_backfills: bool = False,
        run_type: str | None = None,
        session: Any = None,
        execution_start_date: datetime | None = None,
        execution_end_date: datetime | None = None,
        *,
        logical_date: datetime | Iterable[datetime] | None = None,
        logical_start_date: datetime | None = None,
        logical_end_date: datetime | None = None,
    ) -> list[DagRun]:
        """The runs that match, oldest first."""
        dates = _several(logical_date or execution_date)
        since, until = logical_start_date or execution_start_date, logical_end_date
        until = until or execution_end_date
        runs = [
            cls.of(info)
            for each in _several(dag_id) or [None]
            for info in link.ask(
                FindRuns(
                    dag_id=each,
                    run_ids=_several(run_id),
                    logical_dates=dates and [timezone.plain_utc(date) for date in dates],
                    states=[RunState(state)] if state else None,
                    since=since and timezone.plain_utc(since),
                    before=until and timezone.plain_utc(until) + datetime.resolution,
                    limit=_MOST_RUNS,
                )
            )
            if run_type in (None, _type_of(info))
            and external_trigger in (None, info.run_type == RunType.MANUAL)
            and not (no_backfills and info.run_type == RunType.BACKFILL)
        ]
        return sorted(runs, key=lambda run: run.logical_date or run.run_after or datetime.min)

    @staticmethod
    def get_latest_runs(session: Any = None) -> list[DagRun]:
        from flowctl.authoring.session import helpers

        return list(helpers.latest_runs(session=session))

    @staticmethod
    def generate_run_id(
        run_type: str,
        execution_date: datetime | None = None,
        *,
        logical_date: datetime | None = None,
        run_after: datetime | None = None,
    ) -> str:
        moment = logical_date or execution_date or run_after or timezone.utcnow()
        return f"{run_type}__{moment.isoformat()}"
