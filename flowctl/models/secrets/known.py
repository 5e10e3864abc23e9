"""Every secret that this machine can know of."""

from __future__ import annotations

import functools

from flowctl.models.database import Conn
from flowctl.models.secrets import connections, kept_secrets, variables
from flowctl.rules.masking import Masker
from flowctl.rules.setting_secrets import standing_secrets

_masker = functools.lru_cache(maxsize=1)(Masker.of)


def masker(conn: Conn) -> Masker:
    """For those of the settings, Variables and connections, present and kept. Do not add to it."""
    found = [*standing_secrets(), *kept_secrets.every(conn)]
    found += [*connections.secrets(conn), *variables.secrets(conn)]
    return _masker(frozenset(found))


def spans_in(conn: Conn, text: str, secrets: list[str] | None = None) -> str | None:
    """Where a conf or an extra holds secrets, so that the logs of its readers can hide them.

    A task's runner names the `secrets` that the task knew, which takes no key and no search.
    """
    if text == "{}":
        return None
    return (masker(conn) if secrets is None else Masker.of(secrets)).spans(text)
