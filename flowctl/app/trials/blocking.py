"""Lets a trial, which has no event loop, use the dispatcher and the store that services use."""

from __future__ import annotations

from collections.abc import Coroutine
from typing import Any, TypeVar, cast

from flowctl.models.async_database import BlockingDatabase
from flowctl.models.database import Database
from flowctl.models.store.sql_store import SqlStore
from flowctl.posix import wire
from flowctl.rules.masking import Masker
from flowctl.runner import dispatch
from flowctl.runner.dispatch import Caller
from flowctl.spec.jobs import Message
from flowctl.spec.requests import Request
from flowctl.spec.store import HostStore

T = TypeVar("T")
M = TypeVar("M", bound=Message)


def run_now(work: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that never suspends.

    `asyncio.run` would not do: user code may ask from within a loop of its own, and other tasks
    run inside a sensor's request.
    """
    try:
        work.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise RuntimeError("A trial cannot wait for an event loop.")


def store_on(db: Database) -> SqlStore:
    """A store whose operations suit `run_now`."""
    return SqlStore(BlockingDatabase(db))


def as_sent(message: M) -> M:
    """With the plain values that crossing a socket would leave."""
    return cast(M, wire.decode(wire.encode(message)))


def reply(store: HostStore, request: Request[Any], caller: Caller, masker: Masker) -> object:
    return run_now(dispatch.reply(store, as_sent(request), caller, masker))
