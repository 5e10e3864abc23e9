"""What a DAG can say about its runs, past and to come, and how it makes a trial one."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, cast

from flowctl.authoring import link, scope, secrets_files, timezone
from flowctl.authoring.dag_run import DagRun
from flowctl.authoring.notset import NOTSET
from flowctl.authoring.timetables import DataInterval, TimeRestriction, Timetable
from flowctl.spec import requests
from flowctl.spec.records import ConnectionInfo
from flowctl.spec.states import RunState, RunType

if TYPE_CHECKING:
    from flowctl.authoring.dag import DAG


# Methods with which Airflow's DAG writes to the database, and what to use in their place.
_INSTEAD = {
    "create_dagrun": "dag.test(), TriggerDagRunOperator or `flowctl dags trigger`",
    "run": "dag.test() or `flowctl backfill`",
    "clear": "`flowctl tasks clear`; dag.test() starts from an empty database",
    "set_dag_runs_state": "DagRun.set_state()",
    "sync_to_db": "nothing: the scheduler stores a DAG when its file changes",
    "get_task_instances": "DagRun.get_task_instances()",
}


class Runs:
    dag_id: str
    timetable: Timetable
    _calendar: Timetable  # the timetable as written; a sub-DAG's runs do not follow it

    if not TYPE_CHECKING:  # or a type checker would accept any attribute

        def __getattr__(self, name):
            hint = f" Use {_INSTEAD[name]}." if name in _INSTEAD else ""
            raise AttributeError(f"a DAG has no attribute {name!r}.{hint}")

    def following_schedule(self, dttm: datetime) -> datetime | None:
        """The first tick after `dttm`."""
        moment = timezone.coerce_datetime(dttm)
        if step := getattr(self._calendar, "_get_next", None):
            return cast(datetime, step(moment))
        info = self._calendar.next_dagrun_info(
            last_automated_data_interval=DataInterval(moment, moment),
            restriction=TimeRestriction(earliest=None, latest=None, catchup=True),
        )
        return None if info is None else info.logical_date

    def previous_schedule(self, dttm: datetime) -> datetime | None:
        """The last tick before `dttm`, for a cron or timedelta schedule."""
        step = getattr(self._calendar, "_get_prev", None)
        return cast(datetime, step(timezone.coerce_datetime(dttm))) if step else None

    def _find_runs(self, **filters: Any) -> list[DagRun]:
        runs = link.ask(requests.FindRuns(dag_id=self.dag_id, **filters))
        return [DagRun.of(run, cast("DAG", self)) for run in runs]

    def get_dagrun(
        self, execution_date: datetime | None = None, run_id: str | None = None, session: Any = None
    ) -> DagRun | None:
        if not (execution_date or run_id):
            raise TypeError("get_dagrun() needs an execution_date or a run_id.")
        dates = [timezone.plain_utc(execution_date)] if execution_date else None
        runs = self._find_runs(run_ids=[run_id] if run_id else None, logical_dates=dates, limit=1)
        return runs[0] if runs else None

    def get_last_dagrun(
        self, session: Any = None, include_externally_triggered: bool = False
    ) -> DagRun | None:
        if include_externally_triggered:
            return next(iter(self._find_runs(limit=1)), None)
        return next((run for run in self._find_runs() if run.run_type != RunType.MANUAL), None)

    def get_latest_execution_date(self, session: Any = None) -> datetime | None:
        run = self.get_last_dagrun(include_externally_triggered=True)
        return None if run is None else run.logical_date

    @property
    def latest_execution_date(self) -> datetime | None:
        return self.get_latest_execution_date()

    def get_active_runs(self) -> list[datetime | None]:
        """The logical date of each running run."""
        return [run.logical_date for run in self._find_runs(states=[RunState.RUNNING])]

    def test(
        self,
        run_after: datetime | None = None,
        logical_date: datetime | None = NOTSET,
        run_conf: Mapping[str, Any] | None = None,
        conn_file_path: str | None = None,
        variable_file_path: str | None = None,
        use_executor: bool = False,
        mark_success_pattern: Any = None,
        *,
        execution_date: datetime | None = None,
        session: Any = None,
    ) -> DagRun:
        """Run the DAG once, here and now, on a throwaway database, and return the run."""
        from flowctl.app import trial

        dag = cast("DAG", self)
        dag.validate()
        if logical_date is NOTSET:
            # In Airflow 2 the first argument is the logical date.
            first = run_after if dag.dialect.runs_need_logical_date else None
            logical_date = execution_date or first or timezone.utcnow()
        with scope.keeping_dialect():
            scope.use_dialect(dag.dialect)
            run = trial.test_dag(
                dag,
                logical_date=timezone.plain_utc(logical_date) if logical_date else None,
                run_after=timezone.plain_utc(run_after) if run_after else None,
                conf=dict(run_conf or {}),
                variables=_variables(variable_file_path) if variable_file_path else {},
                connections=_connections(conn_file_path) if conn_file_path else [],
                mark_success_pattern=getattr(mark_success_pattern, "pattern", mark_success_pattern),
            )
        return DagRun.of(run, dag)

    def cli(self) -> None:
        """For `if __name__ == "__main__"`: `python my_dag.py dags test [DATE]`, `tasks list`."""
        match sys.argv[1:]:
            case ["tasks", "list"] | ["list_tasks"]:
                print(*sorted(cast("DAG", self).task_dict), sep="\n")
            case ["dags", "test", *date] | ["test", *date] if len(date) < 2:
                run = self.test(logical_date=timezone.parse(date[0]) if date else NOTSET)
                sys.exit(run.state != RunState.SUCCESS)
            case _:
                sys.exit(f"Usage: python {sys.argv[0]} dags test [DATE] | tasks list")


def _variables(path: str) -> dict[str, str]:
    values = secrets_files.load_variables(path).items()
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in values}


def _connections(path: str) -> list[ConnectionInfo]:
    backend = secrets_files.LocalFilesystemBackend(connections_file_path=path)
    found = map(backend.get_connection, secrets_files.load_variables(path))
    return [connection._info() for connection in found if connection]
