"""Hides secrets in values that are stored as their tasks need them: conf, XComs and extras."""

from __future__ import annotations

import functools
import json
from contextlib import suppress

from flowctl.models import connections, listings, variables
from flowctl.models.database import Conn
from flowctl.rules import masking
from flowctl.runner.desk import standing_secrets
from flowctl.spec.errors import Invalid


class Concealer:
    """Knows every configured secret. It reads them when first needed, so make one per reply."""

    def __init__(self, conn: Conn) -> None:
        self._conn = conn

    @functools.cached_property
    def _stored(self) -> masking.Masker:
        found = list(standing_secrets())
        with suppress(Invalid):  # sealed with a key that this machine lacks
            for info in connections.every(self._conn):
                found += masking.connection_secrets(info)
            keys = [row.key for row in listings.VARIABLES.rows(self._conn)]
            for key, value in variables.values(self._conn, keys).items():
                found += masking.secrets_in(value, key)
        masker = masking.Masker()
        masker.add(found)
        return masker

    def json(self, text: str, name: str | None = None, conf: str = "{}") -> str:
        """JSON text that stands under `name`, in a run that was triggered with `conf`."""
        if masking.is_sensitive(name):
            return json.dumps(masking.MASK)
        if text in ("{}", "[]", "null"):
            return text
        masker = masking.Masker(self._stored)
        masker.add(masking.secrets_in([text, conf]))
        try:
            return masker.json(text)
        except RecursionError:
            return json.dumps("(nested too deeply to show)")
