"""Which DAGs are busy and which are in trouble, for the home page."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.queries.filters import Column
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.tasks import HAS_FAILED
from flowctl.models.schema.tables import dag, dag_run, task_instance
from flowctl.models.transitions.backfills import WAS_CANCELLED
from flowctl.spec.states import ACTIVE_RUN_STATES, RunState

_run, _ti = dag_run.c, task_instance.c


def _last_ended(order: Column) -> Column:
    """The key of the last run to have ended, if it failed. A cancelled one tells nothing."""
    if_failed = sa.case((_run.state == RunState.FAILED, _run.id))
    ended = sa.select(if_failed).where(
        _run.dag_pk == dag.c.id, _run.end_date.is_not(None), ~WAS_CANCELLED
    )
    return ended.order_by(order.desc()).limit(1).scalar_subquery()


_FAILED_LAST = sa.select(
    dag.c.id, sa.func.coalesce(_last_ended(_run.end_date), _last_ended(_run.sort_date))
).where(~dag.c.is_stale)
_FAILING_NOW = (
    sa.select(_run.dag_pk, _run.id)
    .where(
        _run.state == RunState.RUNNING,
        sa.exists().where(_ti.run_pk == _run.id, HAS_FAILED),
    )
    .order_by(_run.id)
)


def failing(reader: Reader) -> dict[int, int]:
    """For each DAG in trouble, the key of the run that shows it.

    That is a run under way with a failed task, or else a failed run that no other has ended
    after, or that is the latest by date.
    """
    rows = (*reader.shared_rows(_FAILED_LAST), *reader.shared_rows(_FAILING_NOW))
    return {dag_pk: run_pk for dag_pk, run_pk in rows if run_pk}


def running(reader: Reader) -> set[int]:
    """The keys of the DAGs that have a run under way."""
    return set(reader.column(sa.select(_run.dag_pk).where(_run.state.in_(ACTIVE_RUN_STATES))))
