"""Stores the masked output of a try: in its file and, on a worker, in the database too."""

from __future__ import annotations

import asyncio
import errno
import logging
import os
import secrets
from contextlib import suppress
from datetime import UTC, datetime

from flowctl.config import settings
from flowctl.logs import log_files
from flowctl.posix import shortage
from flowctl.spec.errors import FlowctlError
from flowctl.spec.records import TaskInfo
from flowctl.spec.store import LogChunk, Store

log = logging.getLogger(__name__)

_FULL = (errno.ENOSPC, errno.EDQUOT)
_MOST_UNWRITTEN = 16_000_000
_CHUNK = 1_000_000
_MOST_HANDED_OUT = 64_000
_CHUNK_EVERY = 0.5


def own_line(level: str, text: str) -> bytes:
    """A line that flowctl adds to a task's output."""
    moment = datetime.now(UTC).isoformat(timespec="milliseconds")
    return f"[{moment}] {{flowctl}} {level} - {text}\n".encode(errors="replace")


def _keeps_no_logs() -> bool:
    switch = settings.current().switch
    return switch("logging", "remote_logging") and switch("logging", "delete_local_logs")


class LogWriter:
    def __init__(self, ti: TaskInfo, store: Store | None = None) -> None:
        """With `store`, chunks go to the database as well."""
        self._ti, self._store = ti, store
        self._file: int | None = None
        self._unwritten = bytearray()  # held while the disk is full
        self._mid_line = False
        self._stored = 0  # the offset in the file up to which the database has it
        self._storing: asyncio.Task[None] | None = None
        self._is_sending = False
        self._handed_out: LogChunk | None = None
        self._hurry = asyncio.Event() if store else None

    async def open(self) -> None:
        """Waits for room on a disk, or for a descriptor. Raises OSError for any other fault."""
        path, warned = log_files.path(self._ti), False
        while self._file is None:
            try:
                self._file = log_files.open_to_append(path)
            except OSError as error:
                cause = "the disk is full" if error.errno in _FULL else shortage.behind(error)
                if not cause:
                    raise
                if not warned:
                    log.error("Task %s waits, since %s: %s", self._ti.task_id, cause, error)
                warned = True
                await asyncio.sleep(1)
        if self._store:
            self._stored = os.fstat(self._file).st_size

    def write(self, data: bytes) -> None:
        if not data or self._file is None:
            return
        self._mid_line = not data.endswith(b"\n")
        if len(self._unwritten) < _MOST_UNWRITTEN:
            self._unwritten += data
        self._flush(self._file)

    def _flush(self, file: int) -> None:
        try:
            while self._unwritten:
                del self._unwritten[: os.write(file, self._unwritten)]
        except OSError:
            pass  # kept for the next write, or for `close`
        if self._store and not self._storing:
            self._storing = asyncio.create_task(self._copy(self._store, file))

    def note(self, level: str, text: str) -> None:
        """A line of flowctl's own."""
        self.write((b"\n" if self._mid_line else b"") + own_line(level, text))

    async def _copy(self, store: Store, file: int) -> None:
        """From the file, so that a slow database costs no memory."""
        assert self._hurry
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHUNK_EVERY):
                    await self._hurry.wait()
            self._is_sending = True
            if chunk := self._handed_out:
                await store.append_log(chunk)
                self._handed_out = None
            while chunk := self._next_chunk(file):
                await store.append_log(chunk)
                self._stored += len(chunk.data)
        except (OSError, FlowctlError) as error:  # its run has been deleted
            log.warning("A log was not stored whole: %s", error)
        finally:
            self._storing, self._is_sending = None, False

    def _next_chunk(self, file: int) -> LogChunk | None:
        if not (data := os.pread(file, min(_CHUNK, self._left(file)), self._stored)):
            return None
        return LogChunk(self._ti.pk, self._ti.try_number, secrets.token_hex(16), data)

    def _left(self, file: int) -> int:
        return max(0, os.fstat(file).st_size - self._stored)  # it may have been cut short

    def hand_out_end(self) -> LogChunk | None:
        """All that the database lacks, if that is little, for a caller that is about to commit.

        Unless it says that the `end_is_stored`, the chunk is also sent as any other is.
        """
        if self._file is None or not self._storing or self._is_sending or self._handed_out:
            return None
        with suppress(OSError):
            if self._left(self._file) <= _MOST_HANDED_OUT and (end := self._next_chunk(self._file)):
                self._handed_out, self._stored = end, self._stored + len(end.data)
        return self._handed_out

    def end_is_stored(self) -> None:
        self._handed_out = None

    async def sync(self) -> None:
        """Wait until readers can see all that was written."""
        if self._hurry and self._storing:
            self._hurry.set()
            await self._storing
            self._hurry.clear()

    async def close(self) -> None:
        if self._file is None:
            return
        if self._unwritten:
            log.error("The disk is full: the log of %s waits for room.", self._ti.task_id)
            for _ in range(600):
                await asyncio.sleep(1)
                self._flush(self._file)
                if not self._unwritten:
                    break
        await self.sync()
        is_sent = self._store and not self._handed_out
        if is_sent and self._stored == os.fstat(self._file).st_size and _keeps_no_logs():
            with suppress(OSError):  # the database has it until it is uploaded
                log_files.remove_try(self._ti)
        os.close(self._file)
        self._file = None
