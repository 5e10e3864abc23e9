"""Gives what each trigger prints or logs to its own task's log, though they share one process."""

from __future__ import annotations

import contextlib
import io
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TextIO, cast

from flowctl.authoring import log_stream
from flowctl.spec.jobs import TriggerLog

# The key of the running trigger. Its subtasks and `to_thread` calls inherit it.
owner: ContextVar[int | None] = ContextVar("owner", default=None)


class _Router(io.TextIOBase):
    def __init__(self, send: Callable[[TriggerLog], None], unowned: TextIO) -> None:
        self._send, self._unowned = send, unowned

    def write(self, text: str) -> int:
        key = owner.get()
        if key is None:
            return self._unowned.write(text)
        self._send(TriggerLog(key=key, text=text.encode(errors="backslashreplace").decode()))
        return len(text)

    def fileno(self) -> int:
        return self._unowned.fileno()


@contextlib.contextmanager
def captured(send: Callable[[TriggerLog], None]) -> Iterator[None]:
    with (
        contextlib.redirect_stdout(_Router(send, sys.stdout)),
        contextlib.redirect_stderr(_Router(send, sys.stderr)),
        log_stream.redirected(cast(TextIO, _Router(send, log_stream.current()))),
    ):
        yield
