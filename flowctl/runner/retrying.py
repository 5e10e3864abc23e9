"""Repeats work that nobody else would do if it were dropped."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from flowctl.spec.errors import FlowctlError

T = TypeVar("T")

log = logging.getLogger(__name__)


async def until_done(work: Callable[[], Awaitable[T]]) -> T:
    """Only for work that holds no user's value, so that a fault cannot be its own."""
    said = None
    while True:
        try:
            return await work()
        except Exception as error:
            if str(error) != said:
                said, expected = str(error), isinstance(error, FlowctlError)
                log.error("The runner tries again after a fault: %s", said, exc_info=not expected)
            await asyncio.sleep(1)
