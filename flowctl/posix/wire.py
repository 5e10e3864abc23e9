"""Messages over a stream socket: a length, a serial number, and MessagePack."""

from __future__ import annotations

import functools
import operator
import signal
import socket
import struct
from collections import deque
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec

from flowctl.spec import hosting, jobs, progress, requests, watchers
from flowctl.spec.jobs import Message

_HEADER = struct.Struct("!IQ")
_ONE_WRITE = 32_000  # a local socket takes this much whole


def _plain(value: object) -> object:
    """Users' values are often subclasses, such as pendulum's dates."""
    if isinstance(value, datetime):
        # By its base class, since freezegun puts a subclass in the place of the name.
        plain: Any = next(kind for kind in type(value).__mro__ if kind.__module__ == "datetime")
        return plain.combine(plain.date(value), plain.timetz(value))
    for kind in (str, int, float):
        if isinstance(value, kind):
            return str.__str__(value) if kind is str else kind(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent to flowctl")


_KINDS = {
    kind
    for module in (hosting, jobs, progress, requests, watchers)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Message)
} - {Message, requests.Request}
_encoder = msgspec.msgpack.Encoder(enc_hook=_plain)
_decoder = msgspec.msgpack.Decoder(functools.reduce(operator.or_, _KINDS))


def _scrubbed(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {_scrubbed(key): _scrubbed(part) for key, part in value.items()}
    return [*map(_scrubbed, value)] if isinstance(value, list | tuple) else value


def encode(value: object) -> bytes:
    try:
        return _encoder.encode(value)
    except UnicodeEncodeError:  # a lone surrogate, as in the name of an undecodable file
        parts = msgspec.to_builtins(value, builtin_types=[datetime], enc_hook=_plain)
        return _encoder.encode(_scrubbed(parts))


def decode(data: bytes | bytearray) -> Message:
    message: Message = _decoder.decode(data)
    return message


def frame(message: Message, serial: int = 0) -> bytes:
    body = encode(message)
    return _HEADER.pack(len(body), serial) + body


class Frames:
    """Collects bytes, and gives back whole messages."""

    def __init__(self) -> None:
        self.data = bytearray()

    def pop_header(self, least: int) -> tuple[int, int] | None:
        """The next message's size and serial, if it is that large. Its body is the caller's."""
        if len(self.data) < _HEADER.size or _HEADER.unpack_from(self.data)[0] < least:
            return None
        size, serial = _HEADER.unpack_from(self.data)
        del self.data[: _HEADER.size]
        return size, serial

    def pop(self) -> tuple[Message, int] | None:
        if len(self.data) < _HEADER.size:
            return None
        size, serial = _HEADER.unpack_from(self.data)
        end = _HEADER.size + size
        if len(self.data) < end:
            return None
        body = self.data[_HEADER.size : end]
        del self.data[:end]
        return decode(body), serial


class Wire:
    """The blocking end."""

    def __init__(self, sock: socket.socket) -> None:
        self.socket = sock
        self.frames = Frames()
        self.descriptors: deque[int] = deque()

    def send(self, message: Message, serial: int = 0) -> None:
        data = frame(message, serial)
        if len(data) <= _ONE_WRITE:
            self.socket.sendall(data)
            return
        # A timeout raised in the middle would leave half a message on the socket.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGALRM, signal.SIGTERM))
        try:
            self.socket.sendall(data)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def send_all(self, messages: Iterable[Message]) -> None:
        """In one write, so that the reader wakes once."""
        if data := b"".join(map(frame, messages)):
            self.socket.sendall(data)

    def fill(self) -> bool:
        """Wait for more bytes. False once the other end has closed."""
        try:
            data, descriptors, _, _ = socket.recv_fds(self.socket, 65536, 2 * hosting.MOST_FORKS)
        except ConnectionError:
            return False
        self.frames.data += data
        self.descriptors += descriptors
        return bool(data)

    def receive(self) -> tuple[Message, int] | None:
        while (found := self.frames.pop()) is None:
            if not self.fill():
                return None
        return found
