"""User code's one way to the platform. A host, or `dag.test()`, supplies the other end."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import Any, cast

import msgspec

from flowctl.config import channel
from flowctl.posix import wire
from flowctl.spec import errors, requests
from flowctl.spec.requests import Reply, Request

Answerer = Callable[[Request[Any]], object]


def _alone(request: Request[Any]) -> object:
    """A file run by plain Python or pytest has no database: only the environment is left."""
    if channel.is_open():
        return _ask_task(request)
    if isinstance(request, requests.Mask | requests.GetVariable | requests.GetConnection):
        return None
    raise errors.Unavailable(
        f"{type(request).__name__} needs flowctl's database. Run this in a task or in dag.test()."
    )


def _ask_task(request: Request[Any]) -> object:
    fields = msgspec.to_builtins(wire.decode(wire.encode(request)))  # for plain dates
    try:
        reply = channel.ask(fields.pop("type"), **fields)
    except channel.Refused as refusal:
        raise getattr(errors, refusal.kind, errors.FlowctlError)(str(refusal)) from None
    if isinstance(request, requests.GetVariable):  # a backend's value need not be text
        return reply
    return msgspec.convert(reply, requests.reply_type(type(request)))


def asks_task() -> bool:
    """Whether this is a task's child process, for which the task does the looking up."""
    return _answerer is _alone and channel.is_open()


_answerer: Answerer = _alone
# When the top level that is being read stops being true; see `expires`.
expiry: datetime | None = None


def connect(answerer: Answerer) -> Answerer:
    """Send requests to `answerer` from now on, and return the one that it replaces."""
    global _answerer
    previous, _answerer = _answerer, answerer
    return previous


def ask(request: Request[Reply]) -> Reply:
    """Safe to call from any thread. Waits through a database outage."""
    return cast(Reply, _answerer(request))


def expires(moment: datetime) -> None:
    """Declare a coarse reading of the clock, such as `days_ago`, that holds until `moment`.

    A function that calls this before it returns does not count as having used the clock.
    """
    global expiry
    expiry = min(moment, expiry or moment)
