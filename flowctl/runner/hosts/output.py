"""What a host process prints: read from its pipe, masked, and passed on or kept."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable

from flowctl.rules.masking import Masker

_KEPT = 256_000
_READ_SIZE = 65536


class Output:
    def __init__(self, masker: Masker) -> None:
        self.kept = bytearray()  # what was written while there was no sink
        self._masker = masker
        self._sink: Callable[[bytes], None] = self._keep
        self._loop = asyncio.get_running_loop()
        self._pipe = -1

    def new_pipe(self) -> int:
        """Returns the end to write to."""
        self._close()
        self._pipe, writer = os.pipe()
        os.set_blocking(self._pipe, False)
        self._loop.add_reader(self._pipe, self._read)
        return writer

    def _close(self) -> None:
        if self._pipe >= 0:
            self._loop.remove_reader(self._pipe)
            os.close(self._pipe)
            self._pipe = -1

    def _keep(self, data: bytes) -> None:
        self.kept += data
        del self.kept[:-_KEPT]

    def pour_into(self, sink: Callable[[bytes], None] | None) -> None:
        if sink is None:
            self.drain()
            self._sink(self._masker.flush())
        elif self.kept:
            sink(bytes(self.kept))
            self.kept.clear()
        self._sink = sink or self._keep

    def _read(self) -> bool:
        try:
            data = os.read(self._pipe, _READ_SIZE) if self._pipe >= 0 else b""
        except BlockingIOError:
            return False
        if data:
            self._sink(self._masker.feed(data))
        else:  # a daemon that a task leaves behind keeps the pipe until it ends
            self._close()
        return bool(data)

    def drain(self) -> None:
        for _ in range(32):
            if not self._read():
                return
