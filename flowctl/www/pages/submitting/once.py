"""A form's one-time key: the first sending spends it, and a repeat gets that one's outcome."""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from flask import g, request, url_for
from markupsafe import Markup

from flowctl.actions.confirming import guards
from flowctl.actions.confirming.guards import Submission
from flowctl.models.queries.reader import Reader
from flowctl.spec.errors import Conflict
from flowctl.www import access
from flowctl.www.pages import live
from flowctl.www.pages.submitting import digests

FIELD = "once"
_HIDDEN = Markup('<input type="hidden" name="{}" value="{}">')
_UNKNOWN = "This was sent already, so it was not done again."


class Outcome(NamedTuple):
    message: str
    address: str
    go: bool = False


def button_fields(shows: object = None) -> Markup:
    """The hidden fields of a form that is only a button.

    A live update has no key, or it would never equal the last. The script then makes its own.
    """
    key = "" if live.is_scripted() else g.setdefault("page_key", secrets.token_hex(16))
    digest = "" if shows is None else _HIDDEN.format(digests.SHOWN, digests.of(shows, salt=""))
    return _HIDDEN.format(FIELD, key) + digest


def sheet_key() -> str:
    """A form keeps its key through previews and refusals, until it is told that that is spent."""
    kept = None if "is_key_spent" in g else request.form.get(FIELD)
    return kept or secrets.token_hex(16)


def _submission() -> Submission | None:
    """The buttons of a page share a key, so it counts for one person at one address."""
    if not (key := request.form.get(FIELD)):
        return None
    typed = {
        name: values
        for name, values in request.form.lists()
        if name not in ("csrf_token", "next") and not name.startswith(digests.SHOWN)
    }
    token = digests.signed([key, access.user().pk, request.full_path])
    return Submission(token, digests.signed(typed))


def first_outcome() -> Outcome | None:
    """How this form was answered before. Refuses one that has been edited since it acted."""
    sent = _submission()
    if not sent or "is_key_spent" in g:
        return None
    if not (first := guards.earlier(access.unguarded_db(), sent.token)):
        return None
    g.is_key_spent = True
    if first.outcome is None:
        return Outcome(_UNKNOWN, url_for("home.dags"))
    outcome = Outcome(*json.loads(first.outcome))
    if first.contents != sent.contents:
        raise Conflict(
            f"This form was sent before, with other values: {outcome.message} "
            "Send it again to act on these too."
        )
    return outcome


@contextmanager
def guarding(check: Callable[[Reader], None]) -> Iterator[None]:
    """Within this, the first commit on `access.db()` spends the key and passes `check`."""
    sent, db = _submission(), access.unguarded_db()
    g.guarded_db = guarded = guards.guarded(db, access.actor(), check, request.path, sent)
    g.outcome = Outcome(_UNKNOWN, url_for("home.dags"))
    try:
        yield
    except Conflict as refusal:
        g.outcome = g.outcome._replace(message=f"This was done only in part. {refusal}")
        raise
    finally:
        del g.guarded_db
        if sent and guarded.has_committed:
            g.is_key_spent = True
            guards.conclude(db, sent.token, json.dumps(g.outcome))


def conclude(outcome: Outcome) -> None:
    """Say what the form that is being carried out is answered."""
    g.outcome = outcome
