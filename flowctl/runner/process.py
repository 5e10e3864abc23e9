"""The runner's handle on one host process: its messages, its output, and its children."""

from __future__ import annotations

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from flowctl.config import withheld
from flowctl.posix import family
from flowctl.rules.masking import Masker
from flowctl.runner.channel import Channel
from flowctl.spec.hosting import Exited, Fork, Forked, Retire
from flowctl.spec.jobs import Message

_KEPT_OUTPUT = 256_000
_READ_SIZE = 65536


class Process:
    def __init__(
        self, masker: Masker, parent: Process | None = None, lock: int | None = None
    ) -> None:
        """Forks `parent`, or else starts a new interpreter, which keeps `lock` open."""
        self.masker = masker
        self.pid: int | None = None
        self.exit: Exited | None = None
        self.launch_error: str | None = None
        self.loaded: bool = bool(parent and parent.loaded)  # a top level has run in it
        self.serial = 0  # of the message that `receive` gave last
        self.output = bytearray()  # masked; what it wrote while it had no sink
        self._sink: Callable[[bytes], None] = self._keep
        self._loop = asyncio.get_running_loop()
        self._inbox: deque[tuple[Message, int]] = deque()
        self._waiter: asyncio.Future[None] | None = None
        self._parent = parent
        self._unborn: deque[Process] = deque()
        self._children: dict[int, Process] = {}
        self._spare: Process | None = None
        self._retiring = False
        self._started: subprocess.Popen[bytes] | None = None
        self.born = asyncio.Event()  # it has a pid, or never will

        # Held until the fork. Kernels have been known to empty a socket that is only in transit.
        mine, self._theirs = socket.socketpair()
        self._pipe, writer = os.pipe()
        os.set_blocking(self._pipe, False)
        self._channel = Channel(mine, self._received, self._hung_up)
        self._loop.add_reader(self._pipe, self._read)
        if parent:
            parent._unborn.append(self)
            parent._channel.send(Fork(), descriptors=(os.dup(self._theirs.fileno()), writer))
            if parent.gone:
                parent._disown()
        else:
            self._start(writer, lock)

    def _start(self, writer: int, lock: int | None) -> None:
        passed = [self._theirs.fileno()] + ([] if lock is None else [lock])
        # -P keeps the working folder out of sys.path; -u keeps prints in order with children's.
        command = [sys.executable, "-P", "-u", "-m", "flowctl.host", *map(str, passed)]
        try:
            self._started = withheld.start(
                command,
                pass_fds=passed,
                stdin=subprocess.DEVNULL,
                stdout=writer,
                stderr=writer,
                start_new_session=True,
            )
            self.pid = self._started.pid
        except OSError as error:
            self.launch_error = str(error)
        finally:
            self._let_go()
            os.close(writer)

    def _let_go(self) -> None:
        self._theirs.close()
        self.born.set()

    @property
    def gone(self) -> bool:
        return self.exit is not None or self._channel.closed

    @property
    def busy(self) -> bool:
        """Whether any child other than its spare is alive."""
        return len(self._children) + len(self._unborn) > bool(self._spare and not self._spare.exit)

    # Messages

    def send(self, message: Message, serial: int = 0) -> None:
        self._channel.send(message, serial)

    async def receive(self) -> Message:
        """The next message. Once there are no more, how the process ended."""
        while not self._inbox:
            if self.exit:
                return self.exit
            self._waiter = self._loop.create_future()
            await self._waiter
        message, self.serial = self._inbox.popleft()
        return message

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _received(self, message: Message, serial: int) -> None:
        if isinstance(message, Forked):
            child = self._unborn.popleft()
            child.pid, child.launch_error = message.pid, message.error
            child._let_go()
            if message.pid:
                self._children[message.pid] = child
            else:
                child._ended(Exited(0, None))
        elif isinstance(message, Exited):
            self._children.pop(message.pid)._ended(message)
            self._leave_if_idle()
        else:
            self._inbox.append((message, serial))
            self._wake()

    def _hung_up(self) -> None:
        if self._parent is None:
            if self._started:
                self._started.kill()
            self._ended(Exited(self.pid or 0, self._started.wait() if self._started else None))

    def _ended(self, how: Exited) -> None:
        self._let_go()
        while self._channel.read():  # its last words may still be on their way
            pass
        self._channel.close()
        self.drain()
        self.exit, self._parent = how, None
        self._disown()
        self._wake()

    def _disown(self) -> None:
        """Children die with their parent, and nobody is left to say how."""
        orphans = [*self._unborn, *self._children.values()]
        cause = self.output.decode(errors="replace").strip()[-2000:] or "its host process ended"
        for child in self._unborn:
            child.launch_error = self.launch_error or cause
        self._unborn.clear()
        self._children.clear()
        for child in orphans:
            child._ended(Exited(child.pid or 0, None))

    # Output

    def _keep(self, data: bytes) -> None:
        self.output += data
        del self.output[:-_KEPT_OUTPUT]

    def pour_into(self, sink: Callable[[bytes], None] | None) -> None:
        """Send its output, from the start, to `sink`. None ends that."""
        if sink is None:
            self.drain()
            self._sink(self.masker.flush())
        elif self.output:
            sink(bytes(self.output))
            self.output.clear()
        self._sink = sink or self._keep

    def _read(self) -> bool:
        try:
            data = os.read(self._pipe, _READ_SIZE) if self._pipe >= 0 else None
        except BlockingIOError:
            return False
        if data:
            self._sink(self.masker.feed(data))
        elif data is not None:  # a daemon that a task leaves behind keeps the pipe until it ends
            self._loop.remove_reader(self._pipe)
            os.close(self._pipe)
            self._pipe = -1
        return bool(data)

    def drain(self) -> None:
        """Take in all that was written so far, which a pipe's size bounds."""
        for _ in range(32):
            if not self._read():
                return

    # Children and signals

    def child(self) -> Process:
        """A fork of this process: the spare, if there is one."""
        spare, self._spare = self._spare, None
        return spare if spare and not spare.gone else Process(Masker(self.masker), self)

    def restock(self) -> None:
        """Fork a spare ahead of need."""
        if not (self._spare or self._retiring or self.gone):
            self._spare = self.child()

    def retire(self) -> None:
        """Have it leave once its children have."""
        self._retiring = True
        if spare := self._spare:
            self._spare = None
            spare.send(Retire())
        self._leave_if_idle()

    def _leave_if_idle(self) -> None:
        if self._retiring and not self._children and not self._unborn:
            self.send(Retire())

    def signal(self, number: int) -> None:
        if self.pid and not self.exit:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    async def kill(self) -> None:
        """It and all of its descendants, at once."""
        await self.born.wait()
        if self.pid and not self.exit:
            await asyncio.to_thread(family.stop, [self.pid])

    def close(self) -> None:
        """A host that loses its socket stops its descendants and exits."""
        self._channel.close()
        if self._started:
            with suppress(subprocess.TimeoutExpired):
                self._started.wait(5)

    def fate(self) -> str:
        """How it ended, when it gave no result."""
        if self.launch_error:
            return f"its process could not be started: {self.launch_error}"
        if not self.exit or self.exit.code is None:
            return "its process was lost with the host that had started it"
        if self.exit.code >= 0:
            return f"its process exited with status {self.exit.code} before it had finished"
        number = -self.exit.code
        name = {each.value: each.name for each in signal.Signals}.get(number, f"signal {number}")
        megabytes = (self.exit.peak_memory or 0) / 1e6
        size = f"{megabytes / 1000:.1f} GB" if megabytes >= 1000 else f"{megabytes:.0f} MB"
        return f"killed by {name} at {size}"
