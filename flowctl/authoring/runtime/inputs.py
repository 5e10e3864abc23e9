"""Pulls XComs for a task, and holds it back while a task that makes them is being run again."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from flowctl.authoring import link
from flowctl.authoring.exceptions import AirflowException
from flowctl.authoring.runtime import slots
from flowctl.spec.jobs import AttemptJob, Result, Resume
from flowctl.spec.requests import Request, Withheld
from flowctl.spec.states import TaskState

T = TypeVar("T")

_preparing = ContextVar("preparing", default=False)


class NotReady(BaseException):
    """The attempt must give up its process, and begin again later. It has done nothing yet."""

    def result(self, job: AttemptJob) -> Result:
        """The same try goes on from where this attempt would have."""
        now = datetime.now(UTC)
        waited = (now - (job.ti.start_date or now)).total_seconds()
        return Result(
            state=TaskState.UP_FOR_RESCHEDULE,
            reason=str(self),
            resume=job.resume or Resume(kind="reschedule", count=0),
            wake_at=now + timedelta(seconds=_pause(waited)),
        )


@contextmanager
def preparing() -> Iterator[None]:
    """While a task's arguments are worked out, a pull that must wait raises `NotReady`."""
    token = _preparing.set(True)
    try:
        yield
    finally:
        _preparing.reset(token)


def _pause(waited: float) -> float:
    """Seconds until it is worth asking again."""
    return min(max(waited / 10, 0.5), 30)


def pull(request: Request[T | Withheld]) -> T:
    started = time.monotonic()
    while isinstance(reply := link.ask(request), Withheld):
        if _preparing.get() and reply.kind != "gone":
            raise NotReady(reply.reason)
        if reply.kind != "pending":
            raise AirflowException(reply.reason)
        # The other task may need this one's slots.
        slots.release_for(_pause(time.monotonic() - started), reply.reason)
    return reply
