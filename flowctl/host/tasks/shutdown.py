"""Does what Python does when a program ends, for a process that leaves by `os._exit`.

Tearing the interpreter down would cost more than most tasks do. So this takes only the steps that
a program can notice, in Python's order, through the private functions that Python itself calls.
"""

from __future__ import annotations

import atexit
import gc
import io
import logging
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NoReturn

from flowctl.config import settings
from flowctl.host.tasks import failures, open_files
from flowctl.posix import streams

log = logging.getLogger("airflow.task")

_threading: Any = threading
_logging: Any = logging
_finalize: Any = weakref.finalize
_REFUSES_NEW_WORK = {
    "concurrent.futures.thread": "_shutdown",
    "concurrent.futures.process": "_global_shutdown",
}

_inherited_handlers: list[object] = []
_streams = open_files.Streams()


def limit() -> float:
    return settings.current().seconds("core", "killed_task_cleanup_time")


def disown() -> None:
    """Leave all that exists by now out of the clean-up, since every fork shares it."""
    atexit._clear()
    for info in _finalize._registry.values():
        info.atexit = False
    _finalize._registered_with_atexit = True  # `clean_up` calls them
    _inherited_handlers[:] = _logging._handlerList
    gc.freeze()


def finalizers() -> int:
    """How many are to be called at the exit."""
    return sum(info.atexit for info in list(_finalize._registry.values()))


def has_work() -> bool:
    """Whether there is anything to wait for, call or close. Most tasks leave nothing."""
    workers = sys.modules.get("multiprocessing.util")
    return bool(
        atexit._ncallbacks()
        or threading.active_count() > 1
        or _logging._handlerList != _inherited_handlers
        or finalizers()
        or (workers and (workers._finalizer_registry or workers.process._children))
        or open_files.find()
    )


def finish_work() -> None:
    """Wait for threads and workers, and call `atexit` handlers. A callback can still run after."""
    flush()  # in case the wait is cut short
    for stop_executors in reversed(_threading._threading_atexits):
        stop_executors()
    _threading._shutdown()  # it does nothing a second time
    join_threads(spared=())
    atexit._run_exitfuncs()
    _end_workers()
    flush()
    _threading._SHUTTING_DOWN = False
    for name, flag in _REFUSES_NEW_WORK.items():
        if module := sys.modules.get(name):
            setattr(module, flag, False)


def _end_workers() -> None:
    if workers := sys.modules.get("multiprocessing.util"):
        workers._exit_function()
        vars(workers)["_exiting"] = False
    # Its helper process ignores SIGTERM, and ends when this pipe is closed.
    module = sys.modules.get("multiprocessing.resource_tracker")
    if module and (tracker := module._resource_tracker)._fd is not None:
        os.close(tracker._fd)
        tracker._fd = None


def clean_up() -> None:
    """Call finalizers, and close log handlers and files. No user code may follow."""
    _finalize._exitfunc()
    logging.shutdown()
    for file in open_files.find():
        is_output = isinstance(file, io.IOBase) and open_files.descriptor(file) in (1, 2)
        _attempt(file.flush if is_output else file.close)


def flush() -> None:
    streams.flush_standard()
    for handler in list(_logging._handlerList):
        with suppress(Exception):  # as in `logging.shutdown`
            handler().flush()
    for file in _streams.current():
        _attempt(file.flush)


def end_with(leave: Callable[[], NoReturn]) -> NoReturn:
    """Take every step, then call `leave`. If they take too long, another thread calls it."""
    once = threading.Lock()

    def give_up() -> None:
        with once:
            log.warning("Its exit was cut short after %g s (killed_task_cleanup_time)", limit())
            leave()

    if has_work():
        timer = threading.Timer(limit(), give_up)
        timer.daemon = True
        timer.start()
        finish_work()
        clean_up()
    with once:
        streams.flush_standard()
        leave()


def threads_of_open_executors() -> list[threading.Thread]:
    """The threads of pools that have not been shut down, which never end by themselves."""
    found = list(getattr(sys.modules.get("concurrent.futures.process"), "_threads_wakeups", ()))
    for thread in list(
        getattr(sys.modules.get("concurrent.futures.thread"), "_threads_queues", ())
    ):
        executor = thread._args[0]() if hasattr(thread, "_args") else None
        if executor and not executor._shutdown:
            found.append(thread)
    return found


def join_threads(spared: Collection[threading.Thread], deadline: float | None = None) -> None:
    spared = {*spared, threading.current_thread(), threading.main_thread()}
    while waiting := [t for t in threading.enumerate() if not t.daemon and t not in spared]:
        if deadline is not None and time.monotonic() > deadline:
            log.warning("The thread %s is still running after %g s", waiting[0].name, limit())
            return
        waiting[0].join(deadline and max(0, deadline - time.monotonic()))


def _attempt(step: Callable[[], object]) -> None:
    try:
        step()
    except ValueError:  # what it writes to is closed already
        pass
    except Exception as error:
        failures.report(error)
