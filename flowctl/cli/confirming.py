"""Holds a command to what it showed when it asked."""

from __future__ import annotations

from collections.abc import Callable

from flowctl.actions import Database
from flowctl.actions.confirming import guards
from flowctl.cli import session
from flowctl.models.queries.reader import Reader


def database(facts: Callable[[Reader], object], yes: bool) -> Database:
    """Call this before the preview. The change is then refused if `facts` differ by that time.

    With --yes nobody reads the preview, so the command acts on what it finds.
    """
    db = session.database()
    return db if yes else guards.unchanged(db, session.actor(), facts)
