"""Hides secrets in values that are stored as their tasks need them: conf, XComs and extras."""

from __future__ import annotations

import functools
import json
from typing import TYPE_CHECKING

from flowctl.models.queries.reader import Reader
from flowctl.models.secrets import key_check, known
from flowctl.rules import masking

if TYPE_CHECKING:
    from flowctl.models.queries.assets import EventRecord
    from flowctl.models.queries.runs import RunRecord
    from flowctl.models.queries.xcoms import XComWithValue


class Concealer:
    """Knows every secret, present and kept. It reads them when first needed: make one per reply."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    @functools.cached_property
    def _known(self) -> masking.Masker:
        with self._reader.unscoped() as conn:
            return known.masker(conn)

    @functools.cached_property
    def _lacks_key(self) -> bool:
        """Then any text may be a stored secret."""
        with self._reader.unscoped() as conn:
            try:
                key_check.verify(conn)
            except key_check.WrongKey:
                return key_check.protects_anything(conn)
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

    def conf(self, run: RunRecord) -> str:
        return self.json(run.conf, spans=run.secret_spans)

    def extra(self, event: EventRecord) -> str:
        return self.json(event.extra, spans=event.secret_spans)

    def xcom(self, xcom: XComWithValue) -> str:
        return self.json(xcom.value, xcom.key, xcom.conf, xcom.secret_spans)

    def spans(self, text: str, also: list[str]) -> str | None:
        """The `secret_spans` for an XCom's new value."""
        masker = masking.Masker(self._known)
        masker.add(also)
        return masker.spans(text)
