"""Searches a log for text as the page shows it: without colour codes, and with local times."""

from __future__ import annotations

import re
import time
from datetime import UTC, tzinfo
from typing import NamedTuple

from markupsafe import Markup

from flowctl.logs.stored import StoredLog
from flowctl.www.drawing import log_text

MOST_HITS = 200
LONGEST_SEARCH = 200  # characters
_SECONDS = 2.0
_READ = 1024 * 1024
_OVERLAP = 4096  # between the parts of a line that is longer than one read
_CONTEXT = 200  # characters on each side of a hit
# Text that could begin within a line's time, which is stored in another zone and form.
_IN_A_STAMP = re.compile(r"\[?[\d :.-]*(\].*)?")


class Hit(NamedTuple):
    offset: int
    html: Markup


def search(
    log: StoredLog, text: str, offset: int = 0, zone: tzinfo = UTC
) -> tuple[list[Hit], int | None]:
    """Lines that hold the text, in any letter case, and the offset to go on from if it stopped."""
    pattern = re.compile(re.escape(text[:LONGEST_SEARCH]), re.IGNORECASE)
    needs_times = bool(_IN_A_STAMP.fullmatch(text))

    def may_hold(stored: str) -> bool:
        """Spares most of a log the work of being shown."""
        return needs_times or bool(pattern.search(stored))

    deadline = time.monotonic() + _SECONDS
    hits: list[Hit] = []
    while offset < log.size and (data := log.read(offset, _READ + _OVERLAP)):
        if time.monotonic() > deadline:
            return hits, offset
        step, before = len(data), len(hits)
        if offset + step < log.size:
            whole_lines = data.rfind(b"\n") + 1
            data, step = (data[:whole_lines], whole_lines) if whole_lines else (data, _READ)
        lines = log_text.lines_of(data, offset) if may_hold(log_text.readable(data)) else ()
        for start, line in lines:
            if may_hold(line) and (found := pattern.search("".join(log_text.as_shown(line, zone)))):
                if len(hits) == MOST_HITS:
                    return hits, start
                hits.append(_hit(start, found))
        offset += len(data) if len(hits) > before else step
    return hits, None


def _hit(line_offset: int, found: re.Match[str]) -> Hit:
    line, (start, end) = found.string, found.span()
    skipped = max(0, start - _CONTEXT)  # a long line is opened near the hit
    html = Markup("{}<mark>{}</mark>{}").format(
        line[skipped:start], found[0], line[end : end + _CONTEXT]
    )
    return Hit(line_offset + len(line[:skipped].encode()), html)
