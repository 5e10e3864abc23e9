"""The event loop's end of a socket that carries messages. Sending never blocks."""

from __future__ import annotations

import asyncio
import os
import socket
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from flowctl.posix.wire import Frames, frame
from flowctl.spec.jobs import Message


class Channel:
    def __init__(
        self,
        sock: socket.socket,
        on_message: Callable[[Message, int], None],
        on_close: Callable[[], None],
    ) -> None:
        self._socket, self._on_message, self._on_close = sock, on_message, on_close
        self._loop = asyncio.get_running_loop()
        self._frames = Frames()
        self._unsent: deque[tuple[memoryview, Sequence[int]]] = deque()
        self._blocked = self.closed = False
        sock.setblocking(False)
        self._loop.add_reader(sock.fileno(), self.read)

    def read(self) -> bool:
        """Take in what has arrived. Returns whether there may be more."""
        try:
            data = b"" if self.closed else self._socket.recv(65536)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        self._frames.data += data
        try:
            while found := self._frames.pop():
                self._on_message(*found)
        except ValueError:  # user code wrote to the socket, so nothing after this can be read
            data = b""
        if not data and not self.closed:
            self.close()
            self._on_close()
        return bool(data)

    def send(self, message: Message, serial: int = 0, descriptors: Sequence[int] = ()) -> None:
        """The descriptors are closed here once they are on their way."""
        self._unsent.append((memoryview(frame(message, serial)), descriptors))
        if self.closed:
            self._discard()
        elif not self._blocked:
            self._write()

    def _write(self) -> None:
        while self._unsent:
            data, descriptors = self._unsent[0]
            try:
                if descriptors:
                    sent = socket.send_fds(self._socket, [data], descriptors)
                else:
                    sent = self._socket.send(data)
            except BlockingIOError:
                break
            except OSError:  # a message is lost, so see to it that the reader finds it closed
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
                self._discard()
                break
            self._drop_first()
            if sent < len(data):
                self._unsent.appendleft((data[sent:], ()))
        if self._unsent and not self._blocked:
            self._loop.add_writer(self._socket.fileno(), self._write)
        elif self._blocked and not self._unsent:
            self._loop.remove_writer(self._socket.fileno())
        self._blocked = bool(self._unsent)

    def _drop_first(self) -> None:
        for descriptor in self._unsent.popleft()[1]:
            os.close(descriptor)

    def _discard(self) -> None:
        while self._unsent:
            self._drop_first()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._loop.remove_reader(self._socket.fileno())
            if self._blocked:
                self._loop.remove_writer(self._socket.fileno())
            self._socket.close()
            self._discard()
