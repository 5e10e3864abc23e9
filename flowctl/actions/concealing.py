"""Hides secrets in values that are stored as their tasks need them: conf, XComs and extras."""

from __future__ import annotations

import functools
import json

from flowctl.models.database import Conn
from flowctl.models.secrets import key_check, known
from flowctl.rules import masking


class Concealer:
    """Knows every secret, present and kept. It reads them when first needed: make one per reply."""

    def __init__(self, conn: Conn) -> None:
        self._conn = conn

    @functools.cached_property
    def _known(self) -> masking.Masker:
        return known.masker(self._conn)

    @functools.cached_property
    def _lacks_key(self) -> bool:
        """Then any text may be a stored secret."""
        try:
            key_check.verify(self._conn)
        except key_check.WrongKey:
            return key_check.protects_anything(self._conn)
        return False

    def json(
        self, text: str, name: str | None = None, conf: str = "{}", spans: str | None = None
    ) -> str:
        """JSON text that stands under `name`, in a run that was triggered with `conf`.

        `spans` are an XCom's `secret_spans`.
        """
        if masking.is_sensitive(name):
            return json.dumps(masking.MASK)
        if text in ("{}", "[]", "null"):
            return text
        masker = masking.Masker(self._known)
        masker.add([*masking.secrets_in([text, conf]), *masking.secrets_at(text, spans)])
        return masker.json(text, hidden=self._lacks_key)

    def spans(self, text: str, also: list[str]) -> str | None:
        """The `secret_spans` for an XCom's new value."""
        masker = masking.Masker(self._known)
        masker.add(also)
        return masker.spans(text)
