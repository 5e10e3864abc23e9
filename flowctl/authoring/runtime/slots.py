"""Lets a task wait in its process without counting against pools and limits."""

from __future__ import annotations

import contextlib
import time

from flowctl.authoring import link
from flowctl.spec.errors import Unavailable
from flowctl.spec.requests import ReleaseSlot


def release_for(seconds: float, reason: str, *, may_leave: bool = False) -> str | None:
    """Sleep, and return once the task has its slots back.

    If too many tasks wait like this, one that `may_leave` its process is told why it must, at once.
    """
    began = time.monotonic()
    with contextlib.suppress(Unavailable):  # called from a user's unit test, it holds none
        if refusal := link.ask(ReleaseSlot(reason=reason, seconds=seconds, may_leave=may_leave)):
            return refusal
    time.sleep(max(0, seconds - (time.monotonic() - began)))  # only a runner waits by itself
    return None
