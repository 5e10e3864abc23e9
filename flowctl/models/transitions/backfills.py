"""Backfills. Each is a row, and the runs that name it."""

from __future__ import annotations

from collections import Counter
from typing import Any

import msgspec
import sqlalchemy as sa

from flowctl.models.columns import now
from flowctl.models.database import Conn
from flowctl.models.schema.tables import backfill, dag, dag_run
from flowctl.models.secrets import kept_secrets
from flowctl.models.transitions import inbox
from flowctl.spec.states import ACTIVE_RUN_STATES, RunState

CANCELLED = "cancelled"  # the outcome of a run that was given up with its backfill
_REASON = "backfill {} was cancelled by {}"
# Such a run is stored as failed, as in Airflow, though nothing in it went wrong.
WAS_CANCELLED = sa.and_(
    dag_run.c.state == RunState.FAILED,
    sa.func.coalesce(dag_run.c.reason, "").like(_REASON.format("%", "%")),
)
OUTCOME = sa.case((WAS_CANCELLED, CANCELLED), else_=dag_run.c.state).label("outcome")


class Tally(msgspec.Struct):
    """What a backfill did, kept since its runs may be cleared, deleted or taken by another."""

    ended: dict[str, int]  # by outcome
    active: list[int]  # the runs whose outcome is still to be read from their rows


def cancel_reason(pk: int, by: str) -> str:
    return _REASON.format(pk, by)


def uncounted(pk: int, stored: str | None) -> tuple[Counter[str], sa.Subquery]:
    """The outcomes in a backfill's `tally`, and the `id` and `outcome` of its other runs."""
    runs = sa.select(dag_run.c.id, OUTCOME).where(dag_run.c.backfill_pk == pk)
    if stored is None:
        return Counter(), runs.subquery()
    tally = msgspec.json.decode(stored, type=Tally)
    return Counter(tally.ended), runs.where(dag_run.c.id.in_(tally.active)).subquery()


def settle(conn: Conn, pk: int) -> None:
    """Keep the outcomes so far of a backfill that starts no more runs."""
    this = backfill.c.id == pk
    ended, runs = uncounted(pk, conn.scalar(sa.select(backfill.c.tally).where(this)))
    rows = conn.execute(sa.select(runs)).all()
    ended.update(row.outcome for row in rows if row.outcome not in ACTIVE_RUN_STATES)
    tally = Tally(dict(ended), [row.id for row in rows if row.outcome in ACTIVE_RUN_STATES])
    conn.execute(backfill.update().where(this).values(tally=msgspec.json.encode(tally).decode()))


def lock_dag(conn: Conn, dag_pk: int) -> None:
    """Two backfills of a DAG are never planned at once."""
    conn.execute(sa.select(dag.c.id).where(dag.c.id == dag_pk).with_for_update(key_share=True))


def create(conn: Conn, dag_pk: int, **values: Any) -> int:
    kept_secrets.keep_standing_in(conn, values["conf"])
    made = conn.execute(backfill.insert(), values | {"dag_pk": dag_pk, "created_at": now()})
    inbox.post(conn, "dag", [dag_pk])
    return int(made.inserted_primary_key[0])  # type: ignore[index]


def update(conn: Conn, pk: int, dag_pk: int, **values: Any) -> None:
    conn.execute(backfill.update().where(backfill.c.id == pk).values(values))
    inbox.post(conn, "dag", [dag_pk])


def adopt(conn: Conn, run_pk: int, **values: Any) -> None:
    """Set the columns that make an existing run part of a backfill. Clear the run next."""
    conn.execute(dag_run.update().where(dag_run.c.id == run_pk).values(values))
