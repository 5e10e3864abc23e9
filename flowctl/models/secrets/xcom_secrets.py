"""The places of secrets in stored XComs."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.database import Conn
from flowctl.models.schema.tables import xcom
from flowctl.rules.masking import Masker, secrets_at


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
