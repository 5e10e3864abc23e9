"""Sends `logging`, warnings and `print` to one stream, in the order in which they happen."""

from __future__ import annotations

import io
import logging
import sys
import time
from typing import TextIO

from flowctl.config import settings

FORMAT = "[%(asctime)s] {%(filename)s:%(lineno)d} %(levelname)s - %(message)s"


class Formatter(logging.Formatter):
    """Times in UTC, to the millisecond."""

    converter = staticmethod(time.gmtime)
    default_time_format = "%Y-%m-%dT%H:%M:%S"
    default_msec_format = "%s.%03d+0000"


class _ToStdout(logging.StreamHandler[TextIO]):
    def __init__(self) -> None:
        logging.Handler.__init__(self)

    @property
    def stream(self) -> TextIO:  # type: ignore[override]
        return sys.stdout


def _unbuffered(descriptor: int) -> TextIO:
    raw = io.FileIO(descriptor, "w", closefd=False)
    return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)


def set_up_logging() -> None:
    """Nothing is buffered, so a kill loses no output and a child's stays in its place."""
    sys.stdout.flush()
    sys.stdout, sys.stderr = _unbuffered(1), _unbuffered(2)
    handler = _ToStdout()
    handler.setFormatter(Formatter(FORMAT))
    level = settings.current().get("logging", "logging_level").upper()
    logging.basicConfig(level=level, handlers=[handler], force=True)
    logging.getLogger("alembic").setLevel(logging.WARNING)  # it makes a trial's database
    logging.captureWarnings(True)
