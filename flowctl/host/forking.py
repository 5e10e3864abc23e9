"""Forks children for the runner, reports how they end, and takes them along if the runner dies."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps each call in slow enum lookups
import gc
import os
import resource
import select
import signal
import sys
from collections.abc import Mapping, Sequence

from flowctl.posix import lone_fork, prctl, sched_policy
from flowctl.posix.hot_pages import HotPages
from flowctl.posix.wire import Wire
from flowctl.spec.hosting import Exited, Forked

_HANDLED = (int(signal.SIGCHLD), int(signal.SIGTERM), int(signal.SIGHUP))
_MEMORY_UNIT = 1 if sys.platform == "darwin" else 1024


def usage(*parts: resource.struct_rusage) -> tuple[float, int]:
    """CPU seconds, and peak memory in bytes."""
    seconds, peak = 0.0, 0
    for part in parts:
        seconds += part.ru_utime + part.ru_stime
        peak = max(peak, part.ru_maxrss)
    return seconds, peak * _MEMORY_UNIT


def _fill_type_caches() -> None:
    """An abstract class forgets which types are not of its kind whenever one is registered."""
    for kind in str, bytes, int, float, bool, type(None), tuple, list, dict:
        for abstract in Mapping, Sequence, os.PathLike:
            issubclass(kind, abstract)


class Forker:
    """The parent's side of each fork: makes the child, and reaps it."""

    def __init__(self, wire: Wire, hot_pages: HotPages | None) -> None:
        self._wire, self._hot_pages = wire, hot_pages
        # A spare is asked for just as a task starts, which must not be put aside for it.
        self._gives_way = sched_policy.give_way()
        self._children: set[int] = set()
        self._wake_read, self._wake_write = os.pipe()
        os.set_blocking(self._wake_write, False)
        self._poll = select.poll()
        self._poll.register(self._wake_read, select.POLLIN)
        self._poll.register(wire.socket, select.POLLIN)
        # A SIGTERM to a whole service is for the tasks: their endings must still be reported.
        self._handlers = [_signal.signal(number, lambda *_: None) for number in _HANDLED]
        signal.set_wakeup_fd(self._wake_write, warn_on_full_buffer=False)
        _fill_type_caches()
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
        exits = []
        while self._children and (ended := os.wait4(-1, os.WNOHANG))[0]:
            pid, status, used = ended
            if pid in self._children:
                self._children.remove(pid)
                exits.append(Exited(pid, os.waitstatus_to_exitcode(status), *usage(used)))
        self._wire.send_all(exits)

    def fork(self, count: int) -> bool:
        """Fork on the descriptors that the runner sent. Returns whether this is a child.

        After each fork, every page that this process writes is copied. So little lies between two.
        """
        descriptors, parent = self._wire.descriptors, os.getpid()
        outcomes: list[int | OSError] = []
        for _ in range(count):
            link, output = descriptors.popleft(), descriptors.popleft()
            try:
                if not (pid := lone_fork.fork()):
                    break
                outcomes.append(pid)
            except OSError as error:
                outcomes.append(error)
            os.close(link)
            os.close(output)
        else:
            self._wire.send_all([self._note(each) for each in outcomes])
            return False
        self._become_child(parent, link, output)
        return True

    def _note(self, outcome: int | OSError) -> Forked:
        if isinstance(outcome, OSError):
            return Forked(None, str(outcome), outcome.errno)
        self._children.add(outcome)
        return Forked(outcome)

    def _become_child(self, parent: int, link: int, output: int) -> None:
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
        if self._hot_pages:
            self._hot_pages.copy()
        if self._gives_way:
            sched_policy.stop_giving_way()

    def abandon(self) -> None:
        if self._children:
            from flowctl.posix import process_tree

            process_tree.stop(self._children)
