"""The outbox in a test run, which calls callbacks itself and has no other consumer."""

from __future__ import annotations

from flowctl.alerts import callbacks, subjects
from flowctl.models.database import Conn
from flowctl.models.transitions import outbox
from flowctl.rules.subscriptions import CALLBACK
from flowctl.spec.jobs import CallbackJob


def take_callback(conn: Conn) -> CallbackJob | None:
    """Remove the next callback that is due, and return it."""
    while due := outbox.due(conn):
        first = due[0]
        outbox.remove(conn, first.id)
        if first.consumer == CALLBACK and (subject := subjects.of(conn, first.event)):
            return callbacks.job_for(first.event, subject)
    return None
