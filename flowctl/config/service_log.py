"""The log of a service: lines for people, or JSON lines."""

from __future__ import annotations

import json
import logging
import sys
from datetime import UTC, datetime

from flowctl.config import settings
from flowctl.spec.errors import Invalid


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        text = super().format(record)
        if not self._as_json:
            return f"[{time}] {record.levelname} {text}"
        fields = {"time": time, "level": record.levelname, "logger": record.name, "message": text}
        return json.dumps(fields | getattr(record, "fields", {}))


def set_up(level: str | None = None) -> None:
    """`level` overrides the setting, for a command whose own output matters more."""
    config = settings.current()
    level = level or config.get("logging", "logging_level").upper()
    if level not in logging.getLevelNamesMapping():
        raise Invalid(
            f"[logging] logging_level must be DEBUG, INFO, WARNING or ERROR, not {level}."
        )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(config.switch("logging", "json_logs")))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("flowctl").setLevel(level)
