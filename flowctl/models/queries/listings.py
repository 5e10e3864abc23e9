"""The lists that the commands, the pages and the API show. Each default order follows an index."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa

from flowctl.models.columns import batches
from flowctl.models.database import Conn, Row
from flowctl.models.queries.paging import Condition, Like, Listing, Where, condition
from flowctl.models.schema import tables
from flowctl.models.schema.tables import dag, dag_file, dag_run, dag_tag, dag_version, task_instance
from flowctl.models.transitions import runs
from flowctl.spec.states import TaskState

BUNDLE = "dags-folder"  # Airflow's name for the one place that DAG files come from


def of_dag(column: sa.Column[int], wanted: Any) -> Condition:
    """Tests a row's own `dag_pk`, so that an index on it gives the rows in order."""
    if isinstance(wanted, list | tuple) and len(wanted) == 1:
        wanted = wanted[0]
    named = dag.alias()
    found = sa.select(named.c.id).where(condition(named.c.dag_id, wanted))
    return column == found.scalar_subquery() if isinstance(wanted, str) else column.in_(found)


def _tagged(wanted: Any) -> Condition:
    return dag.c.id.in_(sa.select(dag_tag.c.dag_pk).where(condition(dag_tag.c.name, wanted)))


def _owned_by(owners: Iterable[str], _: Where) -> Condition:
    return sa.or_(sa.false(), *(Like(owner).test(dag.c.owners) for owner in owners))


def _found_by(text: str, _: Where) -> Condition:
    return Like(text).test(dag.c.dag_id) | Like(text).test(dag.c.display_name) | _tagged(Like(text))


def _of_last_run(column: sa.Column[Any]) -> sa.ColumnElement[Any]:
    mine = sa.select(column).where(dag_run.c.dag_pk == dag.c.id)
    return mine.order_by(dag_run.c.sort_date.desc()).limit(1).scalar_subquery()


DAGS = Listing(
    sa.select(
        dag,
        dag_version.c.number.label("version_number"),
        dag_file.c.error.label("import_error"),
        *dag_file.c["parsed_at", "parse_seconds"],
    )
    .outerjoin(dag_version, dag_version.c.id == dag.c.version_pk)
    .outerjoin(dag_file, dag_file.c.path == dag.c.path),
    order=["dag_id"],
    derived={
        "last_run_state": _of_last_run(dag_run.c.state),
        "last_run_start_date": _of_last_run(dag_run.c.start_date),
    },
    filters={
        "tags": lambda tags, _: _tagged(tags),
        "all_tags": lambda tags, _: sa.and_(sa.true(), *map(_tagged, tags)),
        "owners": _owned_by,
        "search": _found_by,
    },
)

FILES = Listing(
    sa.select(*(column for column in dag_file.c if column.name != "footprint")),
    order=["path"],
    derived={"failed": dag_file.c.error.is_not(None)},
)

VERSIONS = Listing(
    sa.select(*dag_version.c["id", "dag_pk", "number", "created_at"], dag.c.dag_id).join(dag),
    order=["-id"],
)

RUNS = Listing(
    runs.RUNS,
    order=["-id"],  # in one DAG, order by "-sort_date"
    filters={"dag_id": lambda wanted, _: of_dag(dag_run.c.dag_pk, wanted)},
)


def _tasks_of_dag(wanted: Any, where: Where) -> Condition:
    """A run's few tasks are found through the run, and a DAG's many through their own index."""
    through_run = where.keys() & {"run_id", "run_pk", "logical_date", "sort_date", "run_after"}
    return of_dag((dag_run if through_run else task_instance).c.dag_pk, wanted)


TASKS = Listing(
    runs.TASKS.add_columns(
        *dag_run.c["run_after", "sort_date", "version_pk"], dag_run.c.state.label("run_state")
    ),
    order=["-id"],
    filters={"dag_id": _tasks_of_dag},
)

ATTEMPTS = Listing(sa.select(tables.attempt), order=["id"])

# These two hold no secret. `actions.variables` and `actions.connections` open the sealed fields.
VARIABLES = Listing(sa.select(*tables.variable.c["key", "description"]), order=["key"])
CONNECTIONS = Listing(
    sa.select(*(c for c in tables.connection.c if c.name not in ("password", "extra"))),
    order=["conn_id"],
)


def failed_tasks(conn: Conn, run_pks: Iterable[int]) -> list[Row]:
    # Written so that no database takes the index on state, which spans all of history.
    failed = sa.func.coalesce(task_instance.c.state, "") == TaskState.FAILED
    query = TASKS.select.where(failed).order_by(task_instance.c.id)
    return [
        task
        for batch in batches(run_pks)
        for task in conn.execute(query.where(task_instance.c.run_pk.in_(batch)))
    ]


def tags(conn: Conn, dag_pks: Iterable[int]) -> dict[int, list[str]]:
    """A DAG with no tags gives an empty list."""
    found = defaultdict(list)
    for batch in batches(dag_pks):
        query = sa.select(dag_tag).where(dag_tag.c.dag_pk.in_(batch)).order_by(dag_tag.c.name)
        for row in conn.execute(query):
            found[row.dag_pk].append(row.name)
    return found
