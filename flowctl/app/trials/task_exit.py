"""The exit of a task that shares its process with the other tasks of a trial.

Only what the task itself began is finished before the next starts. What the top level or a library
has set up must serve the other tasks too, and is left for the end of the process.
"""

from __future__ import annotations

import atexit
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from flowctl.host.tasks import callbacks, failures, shutdown
from flowctl.posix import streams


class TaskExit:
    def __enter__(self) -> Self:
        self._earlier = threading.enumerate()
        self._streams = sys.stdout, sys.stderr
        self._handlers: list[tuple[Callable[..., Any], Callable[[], Any]]] = []
        self._real: dict[str, Any] = {"register": atexit.register, "unregister": atexit.unregister}
        vars(atexit).update(register=self._register, unregister=self._unregister)
        return self

    def __exit__(self, *_: object) -> None:
        vars(atexit).update(self._real)
        self._call_handlers()  # those of its callback
        streams.restore_standard(*self._streams)

    def _register(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        is_ours = vars(atexit)["register"] == self._register  # a module may have kept this function
        if is_ours and failures.is_the_users(sys._getframe(1).f_code.co_filename):
            self._handlers.append((function, partial(function, *args, **kwargs)))
            return function
        return self._real["register"](function, *args, **kwargs)

    def _unregister(self, function: Callable[..., Any]) -> None:
        self._handlers = [each for each in self._handlers if each[0] != function]
        self._real["unregister"](function)

    def finish(self) -> None:
        spared = [*self._earlier, *shutdown.threads_of_open_executors()]
        shutdown.join_threads(spared, time.monotonic() + shutdown.limit())
        self._call_handlers()
        shutdown.flush()

    def _call_handlers(self) -> None:
        while self._handlers:
            callbacks.call_each(self._handlers.pop()[1], "an atexit handler")
