"""Counting what is asked of a database."""

from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from flowctl.models.postgres import pipeline


@contextmanager
def statements(db):
    seen = []

    def note(conn, cursor, statement, *_):
        seen.append(statement)

    sa.event.listen(db.engine, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        sa.event.remove(db.engine, "before_cursor_execute", note)


@contextmanager
def requests():
    """What this process sends to PostgreSQL: an entry for each round trip."""
    seen, send = [], pipeline._Cursor._send

    def note(cursor, *statement):
        try:
            send(cursor, *statement)
        finally:
            seen.append((cursor.query or b"").decode())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline._Cursor, "_send", note)
        yield seen
