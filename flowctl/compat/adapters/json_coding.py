"""`airflow.utils.json`: XCom's encoding, for use with the `json` module."""

from __future__ import annotations

import json
from typing import Any

from flowctl.authoring.runtime import serde


class XComEncoder(json.JSONEncoder):
    def default(self, o: object) -> Any:
        return json.loads(serde.dumps(o))

    def encode(self, o: object) -> str:
        return super().encode(self.default(o))


class XComDecoder(json.JSONDecoder):
    def decode(self, s: str, *_: Any) -> Any:
        return serde.loads(s)
