"""`dag.test()`: one run, in the caller's process, on a throwaway database."""

from __future__ import annotations

import json
import logging
import sys
from collections.abc import Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, cast

from flowctl.authoring import scope
from flowctl.authoring.datetimes import timezone
from flowctl.authoring.notset import NOTSET
from flowctl.authoring.runtime.dag_run import DagRun
from flowctl.authoring.secrets import local_files
from flowctl.spec import wiring
from flowctl.spec.records import ConnectionInfo
from flowctl.spec.states import RunState

if TYPE_CHECKING:
    from flowctl.authoring.definition.dag import DAG


class TrialMixin:
    """The methods of a DAG that try it out."""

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
        dag = cast("DAG", self)
        dag.validate()
        # A script shows its tasks' logs. This does nothing where logging is set up, as in pytest.
        logging.basicConfig(stream=sys.stdout, level="INFO", format="%(levelname)s - %(message)s")
        logging.getLogger("alembic").setLevel(logging.WARNING)
        if logical_date is NOTSET:
            # In Airflow 2 the first argument is the logical date.
            first = run_after if dag.dialect.runs_need_logical_date else None
            logical_date = execution_date or first or timezone.utcnow()
        with scope.keeping_dialect():
            scope.use_dialect(dag.dialect)
            run = wiring.test_dag(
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
    values = local_files.load_variables(path).items()
    return {key: value if isinstance(value, str) else json.dumps(value) for key, value in values}


def _connections(path: str) -> list[ConnectionInfo]:
    backend = local_files.LocalFilesystemBackend(connections_file_path=path)
    found = map(backend.get_connection, local_files.load_variables(path))
    return [connection._info() for connection in found if connection]
