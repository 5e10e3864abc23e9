"""Stores alert rules, what they find, and the messages that they owe."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from flowctl.models.columns import batches, now
from flowctl.models.database import Conn
from flowctl.models.schema.alert_tables import alert, alert_message, alert_rule
from flowctl.models.schema.tables import outbox as owed
from flowctl.models.secrets import key_check, sealing
from flowctl.models.transitions import alert_events, outbox
from flowctl.rules.alerts.grouping import Group, short_digest
from flowctl.rules.subscriptions import ALERT
from flowctl.spec.alerts import AlertEvent, Finding, Terms, Trouble
from flowctl.spec.events import Event

UNTOLD = 0  # in place of a message's key
_alert, _message = alert.c, alert_message.c


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def create(conn: Conn, address: str, events: list[AlertEvent], terms: Terms, **values: Any) -> None:
    values |= {"events": json.dumps(events), "terms": _json(terms), "created_at": now()}
    sealed = sealing.seal_with(key_check.key(conn), address)
    conn.execute(alert_rule.insert(), values | {"address": sealed})
    alert_events.check_now(conn)


def address(conn: Conn, rule_pk: int) -> str:
    sealed = conn.scalar(sa.select(alert_rule.c.address).where(alert_rule.c.id == rule_pk))
    return sealing.unseal(sealed or "", "The rule's address")


def silence(conn: Conn, rule_pk: int, until: datetime | None) -> None:
    conn.execute(alert_rule.update().where(alert_rule.c.id == rule_pk).values(silenced_until=until))
    alert_events.check_now(conn)


def delete(conn: Conn, rule_pk: int) -> None:
    """With the messages that it still owes."""
    lock(conn, [rule_pk])
    mine = sa.select(_message.outbox_pk).where(_message.rule_pk == rule_pk)
    conn.execute(owed.delete().where(owed.c.id.in_(mine)))
    conn.execute(alert_rule.delete().where(alert_rule.c.id == rule_pk))


def lock(conn: Conn, rule_pks: Collection[int]) -> set[int]:
    """One process at a time adds to a rule's alerts. Returns those that still exist."""
    query = sa.select(alert_rule.c.id).order_by(alert_rule.c.id).with_for_update()
    batched = (query.where(alert_rule.c.id.in_(batch)) for batch in batches(sorted(rule_pks)))
    return {pk for each in batched for pk in conn.scalars(each)}


def add(conn: Conn, rule_pk: int, findings: Iterable[Finding], *, told: bool = True) -> int:
    """To a locked rule. Returns how many it did not have."""
    new = {short_digest(each.key): each for each in findings}
    for batch in batches(list(new)):
        known = sa.select(_alert.key).where(_alert.rule_pk == rule_pk, _alert.key.in_(batch))
        for key in conn.scalars(known).all():
            del new[key]
    shared = {"rule_pk": rule_pk, "found_at": now(), "message_pk": None if told else UNTOLD}
    rows = [
        {
            "event": each.event,
            "key": key,
            "open_as": each.trouble,
            "dag_id": each.dag_id,
            "details": _json(each.details),
            "occurred_at": each.occurred_at,
            **shared,
        }
        for key, each in new.items()
    ]
    if rows:
        conn.execute(alert.insert(), rows)
    return len(rows)


def open_keys(conn: Conn, trouble: Trouble) -> dict[int, dict[str, datetime]]:
    """By rule, the digest of each open alert's key, and when it occurred."""
    found: dict[int, dict[str, datetime]] = defaultdict(dict)
    query = sa.select(*_alert["rule_pk", "key", "occurred_at"]).where(_alert.open_as == trouble)
    for rule_pk, key, occurred_at in conn.execute(query):
        found[rule_pk][key] = occurred_at
    return found


def close(conn: Conn, rule_pk: int, ended: Mapping[str, datetime]) -> None:
    """`ended` is as from `open_keys`, so that one which another process has opened anew stays."""
    this = _alert.key == sa.bindparam("digest"), _alert.occurred_at == sa.bindparam("moment")
    closing = alert.update().where(_alert.rule_pk == rule_pk, *this).values(key=None, open_as=None)
    lock(conn, [rule_pk])
    conn.execute(closing, [{"digest": key, "moment": moment} for key, moment in ended.items()])


def close_failure(conn: Conn, rule_pk: int, dag_id: str) -> bool:
    """Returns whether the rule knew the DAG to be failing."""
    failing = (_alert.open_as == Trouble.FAILING) & (_alert.dag_id == dag_id)
    own = _alert.rule_pk + 0 == rule_pk  # or SQLite passes over all of the rule's alerts
    closing = alert.update().where(failing, own).values(open_as=None)
    return bool(conn.execute(closing).rowcount)


def assign(conn: Conn, alert_pks: Iterable[int], message_pk: int) -> None:
    for batch in batches(alert_pks):
        conn.execute(alert.update().where(_alert.id.in_(batch)).values(message_pk=message_pk))


def post(conn: Conn, rule_pk: int, name: str, group: Group, *, silenced: bool) -> None:
    """Give a locked rule's alerts their message. `name` is the rule's."""
    values = {"rule_pk": rule_pk, "event": group.event, "cause": group.cause, "created_at": now()}
    if silenced:
        values |= {"outcome": "silenced", "ended_at": now()}
    else:
        outbox.publish(conn, Event("message", group.event, None), {ALERT: [name]})
        mine = owed.c.run_pk.is_(None), owed.c.consumer == ALERT
        newest = sa.select(sa.func.max(owed.c.id)).where(owed.c.recipients == json.dumps([name]))
        values["outbox_pk"] = conn.scalar(newest.where(*mine))
    made = conn.execute(alert_message.insert(), values).inserted_primary_key
    assert made
    assign(conn, (member.pk for member in group.members), made[0])


def told_since(conn: Conn, rule_pk: int, since: datetime) -> dict[str, datetime]:
    """When each cause was last told. After a recovery, a failure is news again."""
    query = sa.select(*_message["event", "cause", "created_at"]).order_by(_message.id)
    mine = _message.rule_pk == rule_pk, _message.outbox_pk.is_not(None)
    told: dict[str, Sequence[Any]] = {}
    for event, cause, moment in conn.execute(query.where(*mine, _message.created_at > since)):
        if event == AlertEvent.RECOVERED:
            told = {key: each for key, each in told.items() if each[0] != AlertEvent.FAILED}
        told[cause] = event, moment
    return {cause: moment for cause, (_, moment) in told.items()}


def record_try(conn: Conn, message_pk: int, outcome: str | None, error: str | None) -> None:
    """With no outcome, it will be tried again."""
    values = {"outcome": outcome, "ended_at": outcome and now(), "error": error}
    this = alert_message.update().where(_message.id == message_pk, _message.outcome.is_(None))
    conn.execute(this.values(values).values(tries=_message.tries + 1))


def purge(conn: Conn, before: datetime) -> None:
    """What is still owed, or still open, stays."""
    is_owed = sa.exists().where(owed.c.id == _message.outbox_pk)
    conn.execute(alert_message.delete().where(_message.created_at < before, ~is_owed))
    has_message = sa.exists().where(_message.id == _alert.message_pk)
    done = _alert.open_as.is_(None), _alert.message_pk.is_not(None), ~has_message
    conn.execute(alert.delete().where(_alert.found_at < before, *done))
