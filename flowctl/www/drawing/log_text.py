"""Shows any part of a log at a cost that does not depend on the log's size.

A log is cut into numbered blocks at the first line break after each multiple of BLOCK. Blocks
stay the same as the log grows, so following it sends only the last one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, tzinfo
from itertools import takewhile

from markupsafe import Markup, escape

from flowctl.logs.stored import StoredLog
from flowctl.rules import wording

BLOCK = 32 * 1024
MOST_BLOCKS = 24  # on one page
_REACH = 4096  # how far a block extends to reach a line break

_COLOURS = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_LONGEST_COLOUR = 43
_LAST_BREAK = re.compile(r"\n(?=(?:</\w+>)*\Z)")
_FRAME = re.compile(r'\s+File "([^"]*)", line \d+')
_OUR_CODE = re.compile(r"/flowctl/(?:authoring|compat|host|operators|rules)/[\w/]+\.py$")
_STAMP = re.compile(r"\[(\d{4}-\d\d-\d\dT[\d:.]+[+-]\d\d:?\d\d)\]")
_GROUP, _END_GROUP = "::group::", "::endgroup::"
_LEVEL = re.compile(r"\b(?:(ERROR|CRITICAL)|WARNING)\b")


def block_of(offset: int) -> int:
    return offset // BLOCK


def _cut(log: StoredLog, number: int) -> int:
    """Where a block begins: after a line break if one is near, and never inside a character.

    Nor inside a colour code, whose halves would show.
    """
    offset = number * BLOCK
    if not 0 < offset < log.size:
        return min(offset, log.size)
    ahead = log.read(offset, _REACH)
    if (found := ahead.find(b"\n")) >= 0:
        return offset + found + 1
    before = log.read(offset - _LONGEST_COLOUR, _LONGEST_COLOUR)
    for colour in _COLOURS.finditer((before + ahead[:_LONGEST_COLOUR]).decode("latin-1")):
        if colour.start() < len(before) < colour.end():
            return offset + colour.end() - len(before)
    return offset + len(list(takewhile(lambda byte: byte & 0xC0 == 0x80, ahead[:3])))


def block(log: StoredLog, number: int, focus: int | None, is_error: bool, zone: tzinfo) -> Markup:
    """`focus` is an offset in the line to pick out. Each line's id holds its offset."""
    start = _cut(log, number)
    data = log.read(start, _cut(log, number + 1) - start)
    lines = dict(lines_of(data, start))
    focused = None
    if focus is not None and 0 <= focus - start < len(data):
        focused = max(offset for offset in lines if offset <= focus)
    html = "".join(_marked_up(lines, focused, "focus error" if is_error else "focus", zone))
    if start + len(data) < log.size and not data.endswith(b"\n"):  # the next block goes on with it
        html = _LAST_BREAK.sub("", html)
    return Markup(html)


def readable(data: bytes) -> str:
    return _COLOURS.sub("", data.decode(errors="replace"))


def lines_of(data: bytes, offset: int) -> Iterator[tuple[int, str]]:
    """The offset and the text of each line, in a part of a log that begins at `offset`."""
    for line in data.removesuffix(b"\n").split(b"\n") if data else ():
        yield offset, readable(line)
        offset += len(line) + 1


def as_shown(line: str, zone: tzinfo) -> tuple[str, str]:
    """A line's time in the viewer's zone, if it begins with one, and the rest of it."""
    if _GROUP in line:
        return "", line.partition(_GROUP)[2]
    if _END_GROUP in line:
        return "", ""
    line = line.rstrip("\r").rpartition("\r")[2]  # a progress bar shows its last state
    if stamp := _STAMP.match(line):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(stamp[1]).astimezone(zone).replace(tzinfo=None)
            return f"[{moment.isoformat(' ', 'milliseconds')}]", line[stamp.end() :]
    return "", line


def _marked_up(lines: dict[int, str], focused: int | None, kind: str, zone: tzinfo) -> list[str]:
    parts: list[str] = []
    groups: list[int] = []  # where in `parts` each group that has not ended begins
    frames: dict[int, str] = {}  # the lines of a run of flowctl's own frames
    for offset, line in lines.items():
        frame = _FRAME.match(line)
        ours = _OUR_CODE.search(frame[1][-200:]) if frame else frames and line.startswith("    ")
        if ours and offset != focused:
            frames[offset] = line
            continue
        parts.append(_folded(frames, zone))
        frames.clear()
        html = _line(offset, line, zone, kind if offset == focused else "")
        if offset == focused:
            for place in groups:
                parts[place] = parts[place].replace("<details", "<details open", 1)
        if _GROUP in line:
            groups.append(len(parts))
            parts.append(f'<details id="fold-{offset}"><summary>{html}</summary>')
        elif _END_GROUP not in line:
            parts.append(html)
        elif groups:
            groups.pop()
            parts.append("</details>")
    return [*parts, _folded(frames, zone), "</details>" * len(groups)]


def _folded(frames: dict[int, str], zone: tzinfo) -> str:
    if not frames:
        return ""
    title = wording.count(sum(1 for line in frames.values() if _FRAME.match(line)), "frame")
    html = "".join(_line(offset, line, zone) for offset, line in frames.items())
    return f'<details id="fold-{min(frames)}"><summary>{title} in flowctl</summary>{html}</details>'


def _line(offset: int, line: str, zone: tzinfo, kind: str = "") -> str:
    stamp, rest = as_shown(line, zone)
    html = str(escape(rest))
    if stamp:
        if level := _LEVEL.search(rest, 0, 80):
            html = f'<span class="{"error" if level[1] else "warning"}">{html}</span>'
        html = f'<span class="stamp">{stamp}</span>{html}'
    classes = f' class="{kind}"' if kind else ""
    return f'<span id="line-{offset}"{classes}>{html}\n</span>'
