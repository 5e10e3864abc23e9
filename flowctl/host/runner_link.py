"""The host's end of `authoring.link`: sends a request, and waits for its answer."""

from __future__ import annotations

import fcntl
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import msgspec

from flowctl.posix.wire import Wire
from flowctl.spec import errors
from flowctl.spec.hosting import Answer
from flowctl.spec.jobs import Message
from flowctl.spec.requests import Request, reply_type

_REPLIES = {kind: msgspec.msgpack.Decoder(reply_type(kind)) for kind in Request.__subclasses__()}


class RunnerLink:
    """Lets a job's threads and forks share one socket to the runner."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self.receive: Callable[[], tuple[Message, int] | None] = wire.receive
        self._count = 0
        self._new_locks()
        os.register_at_fork(after_in_child=self._new_locks)

    def _new_locks(self) -> None:
        # Re-entrant, as on_kill runs in a signal handler and may ask for a connection.
        self._asking, self._sending = threading.RLock(), threading.RLock()

    def send(self, message: Message, serial: int = 0) -> None:
        with self._sending:
            self._wire.send(message, serial)

    def exchange(self, message: Message) -> Message:
        with self._asking:
            self._lock_out_forks(fcntl.LOCK_EX)
            try:
                self._count += 1
                serial = os.getpid() << 32 | self._count
                self.send(message, serial)
                # Replies to requests that a timeout interrupted are passed over.
                while received := self.receive():
                    if received[1] == serial:
                        return received[0]
                os._exit(1)  # with the runner gone, nothing that this process does can be recorded
            finally:
                self._lock_out_forks(fcntl.LOCK_UN)

    def _lock_out_forks(self, operation: int) -> None:
        """Lock or unlock the socket, which a task's `multiprocessing` children share."""
        if sys.platform == "linux":
            fcntl.lockf(self._wire.socket, operation)

    def ask(self, request: Request[Any]) -> object:
        answer = self.exchange(request)
        assert isinstance(answer, Answer)
        if answer.error:
            raise getattr(errors, answer.error, errors.FlowctlError)(answer.text)
        return _REPLIES[type(request)].decode(answer.value)
