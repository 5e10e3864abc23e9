"""Hides secrets in values that are stored as their tasks need them: conf, XComs and extras."""

from __future__ import annotations

import functools
import json
from contextlib import suppress

from flowctl.config import settings
from flowctl.models import connections, listings, variables
from flowctl.models.database import Conn
from flowctl.rules import masking
from flowctl.spec.errors import Invalid


class Concealer:
    """Knows every stored secret. It reads them when first needed, so make one for a whole reply."""

    def __init__(self, conn: Conn) -> None:
        self._conn = conn
        self._words = settings.current().get("core", "sensitive_var_conn_names").split(",")

    @functools.cached_property
    def _stored(self) -> masking.Masker:
        found: list[str] = []
        with suppress(Invalid):  # sealed with a key that this machine lacks
            for info in connections.every(self._conn):
                found += masking.connection_secrets(info, self._words)
            keys = [row.key for row in listings.VARIABLES.rows(self._conn)]
            for key, value in variables.values(self._conn, keys).items():
                found += masking.secrets_in(value, key, self._words)
        masker = masking.Masker()
        masker.add(found)
        return masker

    def is_sensitive(self, name: str | None) -> bool:
        return masking.is_sensitive(name, self._words)

    def json(self, text: str, name: str | None = None, conf: str = "{}") -> str:
        """JSON text that stands under `name`, in a run that was triggered with `conf`."""
        if self.is_sensitive(name):
            return json.dumps(masking.MASK)
        if text in ("{}", "[]", "null"):
            return text
        masker = masking.Masker(self._stored)
        masker.add(masking.secrets_in([text, conf], None, self._words))
        return masker.json(text)
