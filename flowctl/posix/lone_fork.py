"""Forks a process that has one thread, without the repairs that only other threads call for.

After each fork, `threading` and `logging` forget the threads that are gone and remake the locks
that those may have held. With one thread that changes nothing, at a tenth of a small task's cost.
"""

from __future__ import annotations

import _thread
import importlib
import os
import sys
from collections.abc import Callable

_is_alone = False


def prepare() -> None:
    """Call it before those two are imported. Otherwise they go on with their repairs."""
    if sys.version_info >= (3, 13):  # there, the main thread also gets its new `native_id`
        return
    register = os.register_at_fork

    def guarded(**hooks: Callable[[], object]) -> None:
        register(**{when: _unless_alone(hook) for when, hook in hooks.items()})

    os.register_at_fork = guarded  # type: ignore[assignment]
    try:
        importlib.import_module("logging")  # which imports `threading`
    finally:
        os.register_at_fork = register


def _unless_alone(hook: Callable[[], object]) -> Callable[[], object]:
    return lambda: _is_alone or hook()


def fork() -> int:
    global _is_alone
    _is_alone = not _thread._count()
    try:
        return os.fork()
    finally:
        _is_alone = False
