"""Publishes the changes that alert rules tell of. With no rule for one, nothing is written.

Each function returns whether it has published.
"""

from __future__ import annotations

from collections.abc import Collection

import sqlalchemy as sa

from flowctl.models.database import Conn, Row
from flowctl.models.postgres.marks import often
from flowctl.models.schema.alert_tables import alert, alert_rule
from flowctl.models.schema.tables import dag, dag_run
from flowctl.models.schema.tables import outbox as rows
from flowctl.models.transitions import outbox
from flowctl.rules.subscriptions import ALERT_EVENT
from flowctl.spec.alerts import AlertEvent, Trouble
from flowctl.spec.events import Event
from flowctl.spec.states import RunState

_OURS = rows.c.consumer == ALERT_EVENT
_PENDING = sa.select(rows).where(_OURS).order_by(rows.c.id)


def _has_rule(*events: AlertEvent) -> sa.Exists:
    return sa.exists().where(sa.or_(*(alert_rule.c.events.contains(f'"{e}"') for e in events)))


_ANY_RULE = often(sa.select(alert_rule.c.id).limit(1))
_WANTED = {event: sa.select(_has_rule(event)) for event in AlertEvent}
_FAILURE_WANTED = sa.select(_has_rule(AlertEvent.FAILED, AlertEvent.RECOVERED))
_DAG_ID = sa.select(dag.c.dag_id).join(dag_run).where(dag_run.c.id == sa.bindparam("run"))
_IS_FAILING = sa.exists().where(
    alert.c.open_as == Trouble.FAILING,
    alert.c.dag_id == _DAG_ID.scalar_subquery(),
)
_MAY_BE_FAILING = sa.exists().where(_OURS, rows.c.kind == "failure")
_SUCCESS_WANTED = sa.select(_has_rule(AlertEvent.RECOVERED) & (_IS_FAILING | _MAY_BE_FAILING))


def _publish(conn: Conn, event: Event, *names: str) -> bool:
    return outbox.publish(conn, event, {ALERT_EVENT: list(names)})


def run_ended(conn: Conn, run_pk: int, state: RunState, reason: str | None) -> bool:
    if state == RunState.FAILED:
        wanted, event = _FAILURE_WANTED, Event("failure", reason or "", run_pk)
    else:
        wanted, event = _SUCCESS_WANTED, Event("success", reason or "", run_pk)
    return bool(conn.scalar(wanted, {"run": run_pk})) and _publish(conn, event)


def approval_needed(conn: Conn, run_pk: int, ti_pk: int, try_number: int, subject: str) -> bool:
    event = Event("approval", subject, run_pk, ti_pk, try_number)
    return bool(conn.scalar(_WANTED[AlertEvent.APPROVAL])) and _publish(conn, event)


def lost(conn: Conn, key: str, text: str) -> bool:
    """`key` names the process, so that two who notice its silence tell of it once."""
    event = Event("lost", text, None)
    return bool(conn.scalar(_WANTED[AlertEvent.LOST])) and _publish(conn, event, key)


def file_broke(conn: Conn) -> bool:
    return bool(conn.scalar(_WANTED[AlertEvent.BROKEN])) and check_now(conn)


def check_now(conn: Conn) -> bool:
    """Have every rule checked, with no wait for the next round."""
    return _publish(conn, Event("check", "", None))


def has_rules(conn: Conn) -> bool:
    return conn.scalar(_ANY_RULE) is not None


def pending(conn: Conn, limit: int) -> list[Row]:
    """Oldest first."""
    return list(conn.execute(_PENDING.limit(limit)))


def settle(conn: Conn, pks: Collection[int]) -> bool:
    """False if another process has taken some of them."""
    return conn.execute(rows.delete().where(rows.c.id.in_(pks))).rowcount == len(pks)
