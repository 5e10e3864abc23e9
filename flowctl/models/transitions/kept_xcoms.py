"""The XComs of a successful attempt, kept with it when a clear takes them from its task.

A teardown still has to undo what its setup made, and an expansion has to recognise its items when
its list is made again. No other task's XComs are kept.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import msgspec
import sqlalchemy as sa

from flowctl.models.columns import batches
from flowctl.models.database import Conn
from flowctl.models.schema.tables import attempt, xcom
from flowctl.models.transitions import xcoms
from flowctl.spec.records import XCom
from flowctl.spec.states import TaskState

_attempt = attempt.c
_SUCCESSES = sa.select(_attempt.id, _attempt.ti_pk).where(_attempt.state == TaskState.SUCCESS)
_KEEP = attempt.update().where(
    _attempt.id == sa.bindparam("attempt"), _attempt.kept_xcoms.is_(None)
)


def keep(conn: Conn, ti_pks: Iterable[int]) -> None:
    """Call it before these instances lose their XComs. A second clear finds them kept already."""
    columns = xcom.c["ti_pk", "key", "value", "length", "secret_spans"]
    for batch in batches(ti_pks):
        successes = _SUCCESSES.where(_attempt.ti_pk.in_(batch)).order_by(_attempt.id)
        latest = {row.ti_pk: row.id for row in conn.execute(successes)}
        values = defaultdict(list)
        for ti_pk, *fields in conn.execute(sa.select(*columns).where(xcom.c.ti_pk.in_(latest))):
            values[ti_pk].append(XCom(*fields))
        for ti_pk, pk in latest.items():
            text = msgspec.json.encode(values[ti_pk]).decode()
            conn.execute(_KEEP, {"attempt": pk, "kept_xcoms": text})


def before(conn: Conn, ti_pk: int, attempt_pk: int) -> list[XCom]:
    """Those of an instance's last success before this attempt."""
    earlier = _SUCCESSES.add_columns(_attempt.kept_xcoms).where(
        _attempt.ti_pk == ti_pk, _attempt.id != attempt_pk
    )
    row = conn.execute(earlier.order_by(_attempt.id.desc()).limit(1)).first()
    return _decode(row.kept_xcoms) if row and row.kept_xcoms else []


def restore(conn: Conn, attempt_pks: Iterable[int]) -> None:
    """Give these attempts' tasks the XComs that were kept, if any were."""
    kept = sa.select(_attempt.ti_pk, _attempt.kept_xcoms).where(_attempt.kept_xcoms.is_not(None))
    for batch in batches(attempt_pks):
        for ti_pk, text in conn.execute(kept.where(_attempt.id.in_(batch))).all():
            xcoms.put(conn, ti_pk, _decode(text))


def _decode(text: str) -> list[XCom]:
    return msgspec.json.decode(text, type=list[XCom])
