"""Finds the line of a log that says why its try failed.

A log may hold other exceptions too: those that the task caught, and those of its callbacks. The
try's recorded reason tells them apart.
"""

from __future__ import annotations

import re

from flowctl.logs.stored import StoredLog
from flowctl.www.drawing import log_text

_READ = 1024 * 1024
_MOST_READS = 8  # back from the end, past what callbacks printed
_OVERLAP = 4096
_COMPARED = 200  # characters, since a long reason is cut short
_VERDICT = b"{flowctl} ERROR - Task failed"


def offset(log: StoredLog, reason: str) -> int | None:
    """In the line of the exception that failed the try, or else in flowctl's own word on it."""
    verdict = None
    for end in range(log.size, max(0, log.size - _MOST_READS * _READ), -_READ):
        start = max(0, end - _READ - _OVERLAP)
        data = log.read(start, end - start)
        is_last_read = verdict is not None
        if verdict is None and (found := data.rfind(_VERDICT)) >= 0:
            verdict, data = start + found, data[:found]
        if (found_at := _exception(data, reason)) is not None:
            return start + found_at
        if is_last_read:
            break
    return verdict


def _exception(data: bytes, reason: str) -> int | None:
    """The last line that ends a traceback as the reason begins."""
    if not (kind := re.match(r"\w+", reason)):
        return None
    name = kind[0].encode()
    # A callback may raise the task's exception again.
    data = data.partition(b"_callback failed: " + reason.rsplit(" (", 1)[0].encode() + b" (")[0]
    # The class may follow its module's name, or the margin of an exception group.
    lines = re.finditer(rb"(?m)^(?:  \| )?(?:[^\s:]{1,300}\.)?(%b(?::.*)?)$" % name, data)
    for line in reversed(list(lines) if name in data else []):
        said = " ".join(log_text.readable(line[1]).split())
        if f"{reason} ".startswith(f"{said} "[:_COMPARED]) or said == f"{kind[0]}:":
            return line.start()
    return None
