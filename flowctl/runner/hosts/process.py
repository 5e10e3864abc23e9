"""The runner's handle on one host process: its messages, its output, and its children."""

from __future__ import annotations

import asyncio
import os
import signal
import socket
import subprocess
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from flowctl.posix import process_tree, shortage
from flowctl.rules.masking import Masker
from flowctl.runner.hosts import launching
from flowctl.runner.hosts.interpreter import Interpreter
from flowctl.runner.hosts.message_socket import MessageSocket
from flowctl.runner.hosts.output import Output
from flowctl.runner.hosts.spares import Spares
from flowctl.runner.spooling import Spooled, Turn
from flowctl.spec.errors import Invalid
from flowctl.spec.hosting import MOST_FORKS, Exited, Fork, Forked, Retire, TimeLimit
from flowctl.spec.jobs import Message


class Process:
    def __init__(
        self, masker: Masker, interpreter: Interpreter, parent: Process | None = None
    ) -> None:
        """Forks `parent`, or else starts the interpreter.

        While descriptors or processes are short it waits in line, and keeps what it is sent.
        """
        self.masker = masker
        self.pid: int | None = None
        self.exit: Exited | None = None
        self.launch_error: str | None = None
        self.loaded: bool = bool(parent and parent.loaded)  # a top level has run in it
        self.path: str | None = parent.path if parent else None  # of the DAG file that it is for
        self.serial = 0  # of the message that `receive` gave last
        self.shortage: str | None = None  # what it had to wait for, if anything
        self.paused = False
        self.time_limit: float | None = None  # of its top level, if a policy gave one
        self._output = Output(masker)
        self.output = self._output.kept  # masked; what it wrote while it had no sink
        self._loop = asyncio.get_running_loop()
        self._inbox: deque[tuple[Message | Spooled, int]] = deque()
        self._waiter: asyncio.Future[None] | None = None
        self._parent, self._interpreter = parent, interpreter
        self._in_line: set[Process] = set()  # children that it has yet to be asked to fork
        self._unborn: deque[Process] = deque()
        self._children: dict[int, Process] = {}
        self._to_send: list[int] = []  # the descriptors of the last of the unborn
        self._spares: Spares[Process] = Spares()
        self._retiring = False
        self._started: subprocess.Popen[bytes] | None = None
        self.born = asyncio.Event()  # it has a pid, or never will
        # Held until the fork. Kernels have been known to empty a socket that is only in transit.
        self._theirs: socket.socket | None = None
        self._link = MessageSocket(None, self._received, self._hung_up, self._received_large)
        self._queue = launching.queue()
        if parent:
            parent._in_line.add(self)
        self._queue.launch(self._launch)
        self.shortage = self._queue.cause

    # Launching

    def _launch(self) -> None:
        """Raises OSError, and can then be repeated."""
        if self._parent and self._parent.gone:
            self._parent._disown()
        if self.gone:
            return
        if not self._theirs:
            launching.check_descriptors()
            mine, self._theirs = socket.socketpair()
            self._link.attach(mine)
        writer = self._output.new_pipe()
        try:
            if (uid := self._interpreter.uid) is not None:  # so that it can open /dev/stdout
                os.fchown(writer, uid, -1)
            if parent := self._parent:
                descriptors = os.dup(self._theirs.fileno()), writer
                writer = -1  # the link closes it
                parent._in_line.remove(self)
                parent._unborn.append(self)
                parent._ask_for_fork(descriptors)
            else:
                self._start(self._theirs.fileno(), writer)
        finally:
            if writer >= 0:
                os.close(writer)

    def _ask_for_fork(self, descriptors: tuple[int, int]) -> None:
        """Those of one turn of the loop go together, since a host makes them for less that way."""
        if not self._to_send:
            self._loop.call_soon(self._send_forks)
        self._to_send += descriptors
        if len(self._to_send) == 2 * MOST_FORKS:
            self._send_forks()

    def _send_forks(self) -> None:
        descriptors, self._to_send = self._to_send, []
        if descriptors:
            self._link.send(Fork(len(descriptors) // 2), descriptors=descriptors)

    def _start(self, link: int, writer: int) -> None:
        try:
            self._started = self._interpreter.start(link, writer)
            self.pid = self._started.pid
        except OSError as error:
            if shortage.behind(error):
                raise
            self.launch_error = str(error)
        except Invalid as error:
            self.launch_error = str(error)
        self._let_go()

    def _forked(self, reply: Forked) -> None:
        child = self._unborn.popleft()
        if reply.pid and not self._interpreter.has_started(reply.pid):
            child.launch_error = "its host has no such process"
            child._ended(Exited(0, None))
        elif reply.pid:
            child.pid = reply.pid
            child._let_go()
            self._children[reply.pid] = child
        elif (cause := shortage.cause(reply.errno)) and not (child.gone or child._retiring):
            child.shortage = cause
            self._in_line.add(child)
            self._queue.hold(child._launch, cause)
        else:
            child.launch_error = reply.error
            child._ended(Exited(0, None))

    def _let_go(self) -> None:
        if self._theirs:
            self._theirs.close()
        self.born.set()

    def dismiss(self) -> None:
        """Give up a process that has had no job, whether or not it has been launched."""
        self._retiring = True
        if (parent := self._parent) and self in parent._in_line:
            parent._in_line.remove(self)
            self._ended(Exited(0, None))
            parent._leave_if_idle()
        else:
            self.send(Retire())

    @property
    def gone(self) -> bool:
        return self.exit is not None or self._link.closed

    @property
    def busy(self) -> bool:
        """Whether any child other than its spares is alive."""
        return len(self._family()) > sum(not spare.exit for spare in self._spares.ready)

    def _family(self) -> list[Process]:
        return [*self._in_line, *self._unborn, *self._children.values()]

    # Messages

    def send(self, message: Message, serial: int = 0) -> None:
        self._link.send(message, serial)

    async def receive(self, turn: Turn | None = None) -> Message:
        """The next message. Once there are no more, how the process ended.

        A large one waits for `turn`, which ends with the next call if the caller has not ended it.
        """
        if turn:
            turn.end()
        while not self._inbox:
            if self.exit:
                return self.exit
            self._waiter = self._loop.create_future()
            await self._waiter
        if turn and isinstance(self._inbox[0][0], Spooled):
            await turn.take()
        message, self.serial = self._inbox.popleft()
        try:
            return message.load() if isinstance(message, Spooled) else message
        except ValueError:  # user code wrote to the socket, so nothing after this can be read
            self._inbox.clear()
            self._link.close()
            self._hung_up()
            return await self.receive(turn)

    @property
    def is_awaited(self) -> bool:
        """Whether `receive` is waiting, so that the process cannot be waiting for an answer."""
        return bool(self._waiter and not self._waiter.done())

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _received(self, message: Message, serial: int) -> None:
        if isinstance(message, Forked):
            self._forked(message)
        elif isinstance(message, TimeLimit):
            self.time_limit = message.seconds
        elif isinstance(message, Exited):
            if child := self._children.pop(message.pid, None):
                child._ended(message)
            self._leave_if_idle()
        else:
            self._inbox.append((message, serial))
            self._wake()

    def _received_large(self, message: Spooled) -> None:
        self._inbox.append((message, message.serial))
        self._wake()

    def _hung_up(self) -> None:
        if self._parent is None:
            if self._started:
                self._started.kill()
            self._ended(Exited(self.pid or 0, self._started.wait() if self._started else None))

    def _ended(self, how: Exited) -> None:
        self._let_go()
        while self._link.read():  # its last words may still be on their way
            pass
        self._link.close()
        self.drain()
        self.exit, self._parent = how, None
        self._disown()
        self._wake()

    def _disown(self) -> None:
        """Children die with their parent, and nobody is left to say how."""
        orphans = self._family()
        said = self.output.decode(errors="replace").strip()[-2000:]
        cause = (
            self._interpreter.explain(said) if self._started else said
        ) or "its host process ended"
        for child in (*self._in_line, *self._unborn):
            child.launch_error = self.launch_error or cause
        for children in self._in_line, self._unborn, self._children:
            children.clear()
        for child in orphans:
            child._ended(Exited(child.pid or 0, None))

    # Output

    def pour_into(self, sink: Callable[[bytes], None] | None) -> None:
        """Send its output, from the start, to `sink`. None ends that."""
        self._output.pour_into(sink)

    def drain(self) -> None:
        """Take in all that was written so far, which a pipe's size bounds."""
        self._output.drain()

    # Children and signals

    def child(self) -> Process:
        """A fork of this process: a spare, if there is one."""
        spare = self._spares.take(self._loop.time())
        return spare if spare and not spare.gone else self._fork()

    def take_child(self) -> Process:
        """`child`, for a process that will be asked for more."""
        child = self.child()
        if self.loaded:  # each attempt's log shows what the top level printed
            child.output[:0] = self.output
        # Forking the next spare comes after this child has been given its job.
        self._loop.call_soon(self.restock)
        return child

    def _fork(self) -> Process:
        return Process(Masker(self.masker), self._interpreter, self)

    def restock(self) -> None:
        """Fork spares ahead of need."""
        for _ in range(self._spares.lacking):
            if not (self._retiring or self.gone or self._queue.cause):
                self._spares.ready.append(self._fork())

    def tidy(self) -> None:
        for spare in self._spares.take_surplus(self._loop.time()):
            spare.dismiss()

    def retire(self) -> None:
        """Have it leave once its children have."""
        self._retiring = True
        while self._spares.ready:
            self._spares.ready.pop().dismiss()
        self._leave_if_idle()

    def _leave_if_idle(self) -> None:
        if self._retiring and not self._family():
            self.send(Retire())

    def signal(self, number: int) -> None:
        if self.pid and not self.exit:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)
            self.pause(False)

    def pause(self, paused: bool) -> None:
        """Freeze or thaw it, with the programs that it has started."""
        if self.pid and paused != self.paused:
            self.paused = paused
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGSTOP if paused else signal.SIGCONT)

    async def kill(self) -> None:
        """It and all of its descendants, at once."""
        if self._parent and self in self._parent._in_line:
            self.dismiss()
        await self.born.wait()
        if (pid := self.pid) and not self.exit:
            await launching.in_thread(lambda: process_tree.stop([pid]))

    def close(self) -> None:
        """A host that loses its socket stops its descendants and exits."""
        self._link.close()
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
