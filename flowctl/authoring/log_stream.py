"""Where flowctl writes a task's log, whatever the task has made of `sys.stdout`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

_stream: TextIO | None = None


def current() -> TextIO:
    """In a process that is not flowctl's, as under `dag.test()`, it is `sys.stdout`."""
    return _stream or sys.stdout


def use(stream: TextIO | None) -> None:
    global _stream
    _stream = stream


@contextmanager
def redirected(stream: TextIO) -> Iterator[None]:
    before = _stream
    use(stream)
    try:
        yield
    finally:
        use(before)
