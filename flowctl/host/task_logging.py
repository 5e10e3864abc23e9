"""Sends `logging`, warnings and `print` to one stream, in the order in which they happen."""

from __future__ import annotations

import logging
import time
from typing import TextIO

from flowctl.authoring import log_stream
from flowctl.config import settings
from flowctl.posix import streams

FORMAT = "[%(asctime)s] {%(filename)s:%(lineno)d} %(levelname)s - %(message)s"


class Formatter(logging.Formatter):
    """Times in UTC, to the millisecond."""

    converter = staticmethod(time.gmtime)
    default_time_format = "%Y-%m-%dT%H:%M:%S"
    default_msec_format = "%s.%03d+0000"


class _ToLog(logging.StreamHandler[TextIO]):
    def __init__(self) -> None:
        logging.Handler.__init__(self)

    @property
    def stream(self) -> TextIO:  # type: ignore[override]
        return log_stream.current()


def set_up_logging() -> None:
    """Send records to a stream of their own, which a task cannot capture or close by accident."""
    streams.replace_standard()
    log_stream.use(streams.unbuffered(2, "<log>"))
    handler = _ToLog()
    handler.setFormatter(Formatter(FORMAT))
    level = settings.current().get("logging", "logging_level").upper()
    logging.basicConfig(level=level, handlers=[handler], force=True)
    logging.getLogger("alembic").setLevel(logging.WARNING)  # it makes a trial's database
    logging.captureWarnings(True)
