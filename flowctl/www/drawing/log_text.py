"""Shows any part of a log at a cost that does not depend on the log's size.

A log is cut into numbered blocks at the first line break after each multiple of BLOCK. Blocks
stay the same as the log grows, so following it sends only the last one.
"""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from itertools import takewhile
from typing import NamedTuple

from markupsafe import Markup, escape

from flowctl.logs.stored import StoredLog

BLOCK = 32 * 1024
MOST_BLOCKS = 24  # on one page
MOST_HITS = 200
LONGEST_SEARCH = 200  # characters
_SEARCH_SECONDS = 2.0
_READ = 4 * 1024 * 1024
_NEAR_THE_END = 1024 * 1024
_REACH = 4096  # how far a block, or a hit, extends to reach a line break

_TRACEBACK = b"Traceback (most recent call last):"
# The exception is the first line after a traceback's indented ones.
_EXCEPTION = re.compile(rb"\n(?=\S)")
_COLOURS = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_LONGEST_COLOUR = 43
_LAST_BREAK = re.compile(r"\n(?=(?:</\w+>)*\Z)")
_FRAME = re.compile(r'\s+File "([^"]*)", line \d+')
_OUR_CODE = re.compile(r"/flowctl/(?:authoring|compat|host|operators|rules)/[\w/]+\.py$")
_STAMP = re.compile(r"\[(\d{4}-\d\d-\d\dT[\d:.]+[+-]\d\d:?\d\d)\]")
_LEVEL = re.compile(r"\b(?:(ERROR|CRITICAL)|WARNING)\b")


class Hit(NamedTuple):
    offset: int
    html: Markup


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


def exception_at(log: StoredLog) -> int | None:
    """The offset of the line that ends the last traceback, if that is near the end."""
    start = max(0, log.size - _NEAR_THE_END)
    tail = log.read(start, _NEAR_THE_END)
    found = tail.rfind(_TRACEBACK)
    line = _EXCEPTION.search(tail, found) if found >= 0 else None
    return start + line.end() if line else None


def block(log: StoredLog, number: int, focus: int | None, is_error: bool, zone: tzinfo) -> Markup:
    """`focus` is an offset in the line to pick out."""
    start = _cut(log, number)
    data = log.read(start, _cut(log, number + 1) - start)
    focused = None
    if focus is not None and 0 <= focus - start < len(data):
        focused = data.count(b"\n", 0, focus - start)
    lines = _readable(data).removesuffix("\n").split("\n") if data else []
    html = "".join(_marked_up(lines, focused, is_error, zone))
    if start + len(data) < log.size and not data.endswith(b"\n"):  # the next block goes on with it
        html = _LAST_BREAK.sub("", html)
    return Markup(html)


def _readable(data: bytes) -> str:
    return _COLOURS.sub("", data.decode(errors="replace"))


def _marked_up(
    lines: list[str], focused: int | None, is_error: bool, zone: tzinfo
) -> Iterator[str]:
    frames: list[str] = []  # the lines of a run of flowctl's own frames
    groups = 0
    for number, line in enumerate(lines):
        frame = _FRAME.match(line)
        ours = _OUR_CODE.search(frame[1][-200:]) if frame else frames and line.startswith("    ")
        if ours and number != focused:
            frames.append(line)
            continue
        yield _folded(frames)
        frames.clear()
        if number == focused:
            yield f'<span class="focus{" error" * is_error}">{escape(line)}\n</span>'
        elif "::group::" in line:
            groups += 1
            yield f"<details><summary>{escape(line.partition('::group::')[2])}</summary>"
        elif "::endgroup::" in line:
            yield "</details>" * bool(groups)
            groups = max(0, groups - 1)
        else:
            yield _line(line, zone)
    yield _folded(frames) + "</details>" * groups


def _folded(frames: list[str]) -> str:
    if not frames:
        return ""
    count = sum(1 for line in frames if _FRAME.match(line))
    text = escape("\n".join(frames))
    title = f"{count} frame{'s' * (count > 1)} in flowctl"
    return f"<details><summary>{title}</summary>{text}</details>"


def _line(line: str, zone: tzinfo) -> str:
    line = line.rstrip("\r").rpartition("\r")[2]  # a progress bar shows its last state
    stamp, rest = _stamped(line, zone)
    if stamp and (level := _LEVEL.search(rest, 0, 80)):
        return f'{stamp}<span class="{"error" if level[1] else "warning"}">{escape(rest)}</span>\n'
    return f"{stamp}{escape(rest)}\n"


def _stamped(line: str, zone: tzinfo) -> tuple[Markup, str]:
    """A line's time in the viewer's zone, if it begins with one, and the rest of it."""
    if stamp := _STAMP.match(line):
        with suppress(ValueError, OverflowError):
            moment = f"{datetime.fromisoformat(stamp[1]).astimezone(zone):%F %T.%f}"[:-3]
            return Markup(f'<span class="stamp">[{moment}]</span>'), line[stamp.end() :]
    return Markup(), line


def search(
    log: StoredLog, text: str, offset: int = 0, zone: tzinfo = UTC
) -> tuple[list[Hit], int | None]:
    """Lines that hold the text, in any letter case, and the offset to go on from if it stopped."""
    pattern = re.compile(b"".join(map(_either_case, text[:LONGEST_SEARCH])))
    deadline = time.monotonic() + _SEARCH_SECONDS
    hits: list[Hit] = []
    while offset < log.size:
        if time.monotonic() > deadline:
            return hits, offset
        data = log.read(offset, _READ + _REACH)
        lowered, place = data.lower(), 0
        while (found := pattern.search(lowered, place)) and found.start() < _READ:
            if len(hits) == MOST_HITS:
                return hits, offset + place
            before = data[max(0, found.start() - 200) : found.start()].rpartition(b"\n")[2]
            after = data[found.end() : found.end() + 200].partition(b"\n")[0]
            head, *rest = map(_readable, (before, data[found.start() : found.end()], after))
            html = Markup("{}{}<mark>{}</mark>{}").format(*_stamped(head, zone), *rest)
            hits.append(Hit(offset + found.start(), html))
            place = found.end() + len(after)
        offset += max(_READ, place)
    return hits, None


def _either_case(letter: str) -> bytes:
    """The text is never a pattern. `bytes.lower` folds only ASCII, so others need both forms."""
    forms = {
        re.escape(form.encode(errors="replace").lower()) for form in (letter, letter.swapcase())
    }
    return forms.pop() if len(forms) == 1 else b"(?:%b)" % b"|".join(forms)
