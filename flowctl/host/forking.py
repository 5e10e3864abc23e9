"""Forks children for the runner, reports how they end, and takes them along if the runner dies."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps each call in slow enum lookups
import gc
import os
import resource
import select
import signal
import sys

from flowctl.posix import prctl
from flowctl.posix.wire import Wire
from flowctl.spec.hosting import Exited, Forked

_HANDLED = (int(signal.SIGCHLD), int(signal.SIGTERM), int(signal.SIGHUP))


def usage(*parts: resource.struct_rusage) -> tuple[float, int]:
    """CPU seconds, and peak memory in bytes."""
    unit = 1 if sys.platform == "darwin" else 1024
    return sum(p.ru_utime + p.ru_stime for p in parts), unit * max(p.ru_maxrss for p in parts)


class Forker:
    """The parent's side of each fork: makes the child, and reaps it."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._children: set[int] = set()
        self._wake_read, self._wake_write = os.pipe()
        os.set_blocking(self._wake_write, False)
        self._poll = select.poll()
        self._poll.register(self._wake_read, select.POLLIN)
        self._poll.register(wire.socket, select.POLLIN)
        # A SIGTERM to a whole service is for the tasks: their endings must still be reported.
        self._handlers = [_signal.signal(number, lambda *_: None) for number in _HANDLED]
        signal.set_wakeup_fd(self._wake_write, warn_on_full_buffer=False)
        gc.freeze()  # a collection in a child would copy every page

    def wait(self) -> None:
        """Report children's ends until the runner sends something."""
        while True:
            ready = [descriptor for descriptor, _ in self._poll.poll()]
            if self._wake_read in ready:
                os.read(self._wake_read, 4096)
                self._reap()
            if ready != [self._wake_read]:
                return

    def _reap(self) -> None:
        while self._children and (ended := os.wait4(-1, os.WNOHANG))[0]:
            pid, status, used = ended
            if pid in self._children:
                self._children.remove(pid)
                self._wire.send(Exited(pid, os.waitstatus_to_exitcode(status), *usage(used)))

    def fork(self) -> Wire | None:
        """Fork on the descriptors that the runner sent. Only the child gets a wire back."""
        link, output = self._wire.descriptors.popleft(), self._wire.descriptors.popleft()
        parent = os.getpid()
        try:
            pid = os.fork()
        except OSError as error:
            self._wire.send(Forked(None, str(error), error.errno))
        else:
            if not pid:
                return self._become_child(parent, link, output)
            self._children.add(pid)
            self._wire.send(Forked(pid))
        os.close(link)
        os.close(output)
        return None

    def _become_child(self, parent: int, link: int, output: int) -> Wire:
        os.setsid()
        prctl.die_with_parent()
        prctl.adopt_orphans()
        if os.getppid() != parent:
            os._exit(1)
        _signal.set_wakeup_fd(-1)
        for number, handler in zip(_HANDLED, self._handlers, strict=True):
            _signal.signal(number, handler)
        os.dup2(output, 1)
        os.dup2(output, 2)
        for descriptor in (
            output,
            self._wake_read,
            self._wake_write,
            *self._wire.descriptors,
        ):
            os.close(descriptor)
        self._wire.descriptors.clear()
        self._wire.frames.data.clear()
        # The same number keeps the socket object, and its page, as they are.
        os.dup2(link, self._wire.socket.fileno(), inheritable=False)
        os.close(link)
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
        return self._wire

    def abandon(self) -> None:
        if self._children:
            from flowctl.posix import process_tree

            process_tree.stop(self._children)
