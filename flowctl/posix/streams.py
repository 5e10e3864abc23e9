"""Standard streams that hold nothing back and lose nothing.

This file is also copied to interpreters that lack flowctl, so it keeps to Python 3.7.
"""

from __future__ import annotations

import io
import select
import sys
from contextlib import suppress
from typing import Any, TextIO


class _WholeWriter(io.FileIO):
    """Finishes a write that a signal or a non-blocking pipe cuts short, which `-u` does not."""

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        size = rest.nbytes
        while rest.nbytes:
            written: int | None = super().write(rest)
            if written is None:
                select.select((), (self,), ())
            else:
                rest = rest.cast("B")[written:]
        return size

    @property
    def raw(self) -> io.FileIO:
        """As the buffer of a plain program's stream has."""
        return self


def unbuffered(descriptor: int, name: str) -> TextIO:
    raw = _WholeWriter(descriptor, "w", closefd=False)
    raw.name = name
    stream = io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)
    vars(stream)["mode"] = "w"
    return stream


def replace_standard() -> None:
    """Make stdout and stderr unbuffered, so that a kill loses nothing and the order is kept."""
    flush_standard()
    stdout, stderr = unbuffered(1, "<stdout>"), unbuffered(2, "<stderr>")
    vars(sys).update(stdout=stdout, __stdout__=stdout, stderr=stderr, __stderr__=stderr)


def flush_standard() -> None:
    for stream in sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__:
        with suppress(Exception):  # user code may have closed or replaced it
            if stream:
                stream.flush()


def restore_standard(stdout: TextIO, stderr: TextIO) -> None:
    """Go back to these after code that may have replaced, closed or detached them."""
    flush_standard()
    sys.stdout, sys.stderr = stdout, stderr  # a wrapper that is dropped here closes what it wrapped
    if not _is_usable(stdout):
        sys.stdout = unbuffered(1, "<stdout>")
    if not _is_usable(stderr):
        sys.stderr = unbuffered(2, "<stderr>")


def _is_usable(stream: TextIO) -> bool:
    try:
        return not getattr(stream, "closed", False)
    except ValueError:  # detached
        return False
