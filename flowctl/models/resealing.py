"""Encrypts every sealed column again, with the newest key."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.database import Conn
from flowctl.models.sealing import seal, unseal
from flowctl.models.tables import connection, task_instance, variable
from flowctl.spec.states import FINISHED_STATES, TaskState

_UNFINISHED = task_instance.c.state.in_(set(TaskState) - FINISHED_STATES)
_SEALED = (
    (variable.c.value, "Variable", sa.true()),
    (connection.c.password, "Connection", sa.true()),
    (connection.c.extra, "Connection", sa.true()),
    (task_instance.c.resume, "The state of the waiting task instance", _UNFINISHED),
)


def reseal(conn: Conn) -> int:
    """Returns how many values there were. Raises if no key opens one of them."""
    count = 0
    for column, kind, wanted in _SEALED:
        [key] = column.table.primary_key
        for name, token in conn.execute(
            sa.select(key, column).where(wanted, column.is_not(None))
        ).all():
            fresh = seal(unseal(token, f"{kind} {name!r}"))
            # A value that was changed meanwhile has the newest key already.
            unchanged = (key == name) & (column == token)
            conn.execute(column.table.update().where(unchanged).values({column: fresh}))
            count += 1
    return count
