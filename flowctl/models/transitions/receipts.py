"""Makes a change to a run happen once, however often its request is repeated."""

from __future__ import annotations

from collections.abc import Callable

import sqlalchemy as sa

from flowctl.models.database import Conn
from flowctl.models.schema.tables import receipt


def once(conn: Conn, token: str, change: Callable[[], int]) -> int:
    """Carry out `change`, unless that was committed under `token`. Both give the run's key."""
    this = receipt.c.token == token
    if run_pk := conn.scalar(sa.select(receipt.c.run_pk).where(this)):
        return int(run_pk)
    # First, so that a repeat which overtakes its original waits here for that commit.
    conn.execute(receipt.insert().values(token=token))
    run_pk = change()
    conn.execute(receipt.update().where(this).values(run_pk=run_pk))
    return run_pk
