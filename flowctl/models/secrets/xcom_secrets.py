"""The places of secrets in stored XComs."""

from __future__ import annotations

import json

import sqlalchemy as sa

from flowctl.models.database import Conn
from flowctl.models.schema.tables import task_instance, xcom
from flowctl.rules.masking import Masker, secrets_at
from flowctl.spec.requests import PullElement

_ti = task_instance.c


def of_element(conn: Conn, run_pk: int, wanted: PullElement) -> list[str]:
    """Those of the XCom that an element comes from, read without the rest of its value."""
    place = (_ti.run_pk == run_pk) & (_ti.task_id == wanted.task_id) & (xcom.c.key == wanted.key)
    place &= _ti.map_index == (wanted.index if wanted.mapped else -1)
    query = sa.select(xcom.c.secret_spans).join(task_instance).where(place)
    spans = json.loads(conn.scalar(query) or "[]")
    parts = [sa.func.substr(xcom.c.value, start + 1, end - start) for start, end in spans]
    if not parts:
        return []
    rows = conn.execute(query.add_columns(*parts))
    # The value may have been replaced between the two reads.
    return [
        json.loads(f'"{part}"')
        for row in rows
        if json.loads(row[0] or "[]") == spans
        for part in row[1:]
    ]


def mark(conn: Conn, ti_pk: int, secrets: frozenset[str]) -> None:
    """For secrets that a task made known only after it had pushed them."""
    mine = xcom.c.ti_pk == ti_pk
    for row in conn.execute(sa.select(xcom).where(mine)).all():
        if Masker.of(secrets).spans(row.value):
            masker = Masker.of([*secrets, *secrets_at(row.value, row.secret_spans)])
            unchanged = mine & (xcom.c.key == row.key) & (xcom.c.created_at == row.created_at)
            conn.execute(
                xcom.update().where(unchanged).values(secret_spans=masker.spans(row.value))
            )
