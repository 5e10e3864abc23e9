"""Finds the file objects that may hold unwritten data."""

from __future__ import annotations

import gc
import io
import os
import stat
import sys
import weakref
from contextlib import suppress
from itertools import compress
from typing import Any

_BUFFERED = (io.BufferedWriter, io.BufferedRandom)
# They write or delete a file when they are dropped, and are not streams.
_FILE_OWNERS = {"zipfile": "ZipFile", "tempfile": "_TemporaryFileCloser"}


class Streams:
    """The open streams, for a process that asks often. A search visits every object."""

    def __init__(self) -> None:
        self._table: set[tuple[str, int]] = set()
        self._found: list[weakref.ref[io.IOBase]] = []

    def current(self) -> list[io.IOBase]:
        streams = [each for ref in self._found if (each := ref()) and _is_open(each)]
        before, self._table = self._table, _descriptor_table()
        if not before or self._table - before or len(streams) < len(self._found):
            streams = [each for each in find() if isinstance(each, io.IOBase)]
            self._found = [weakref.ref(each) for each in streams]
        return streams


def _descriptor_table() -> set[tuple[str, int]]:
    """Each descriptor with its inode. Sockets come and go with each task of a trial."""
    table = set()
    for name in os.listdir("/dev/fd"):
        with suppress(OSError):  # that of the listing
            if not stat.S_ISSOCK((found := os.fstat(int(name))).st_mode):
                table.add((name, found.st_ino))
    return table


def find() -> list[Any]:
    """All open files that `gc.freeze` has not hidden, each before the one that it wraps."""
    owners = [
        vars(sys.modules[m]).get(name) for m, name in _FILE_OWNERS.items() if m in sys.modules
    ]
    objects = gc.get_objects()
    base: Any = io.IOBase.__base__  # quicker to test for than the abstract class
    types = list(map(type, objects))
    kinds = {kind for kind in set(types) if issubclass(kind, base) or kind in owners}
    files = filter(_is_open, compress(objects, map(kinds.__contains__, types)) if kinds else ())
    return sorted(files, key=lambda f: (type(f) is not io.TextIOWrapper, type(f) in _BUFFERED))


def _is_open(file: Any) -> bool:
    if not isinstance(file, io.IOBase):
        return True
    return not isinstance(file, io.FileIO) and descriptor(file) is not None


def descriptor(file: io.IOBase) -> int | None:
    try:
        return file.fileno() if file.writable() else None
    except Exception:  # closed, or only in memory
        return None
