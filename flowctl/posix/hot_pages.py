"""Has a waiting fork copy ahead the pages that its job will write. It takes Linux 6.13.

A fork gets its own copy of a page when it first writes to it, and counting a reference is a write.
That is most of a small task's time. So the first forks to finish note which pages they wrote, and
later ones ask the kernel for those before their job arrives. What the pages hold does not change.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import re
import sys
from contextlib import suppress

from flowctl.posix import own_memory

_MOST_PAGES = 1024  # all that one system call takes
_SAMPLES = 2  # a page counts only if each of them wrote it
_POPULATE_WRITE = 23
# In `pagemap`, this top byte of an entry means present, and mapped by this process alone.
_OWN = re.compile(b"\x81")
_ENTRY, _TOP_BYTE = 8, 7 if sys.byteorder == "little" else 0

_Size = ctypes.c_size_t
if _advise := getattr(ctypes.CDLL(None), "process_madvise", None):
    _advise.argtypes = ctypes.c_int, ctypes.c_void_p, _Size, ctypes.c_int, ctypes.c_uint


class _Notes(ctypes.Structure):
    """`spans` has the start and the length of each page."""

    _fields_ = (("samples", _Size), ("count", _Size), ("spans", _Size * (2 * _MOST_PAGES)))


class HotPages:
    """Make it in a process that will do nothing but fork. Its children share what it holds."""

    def __init__(self) -> None:
        self._notes = _Notes.from_buffer(mmap.mmap(-1, ctypes.sizeof(_Notes)))
        self._spans = own_memory.spans() if _advise else []

    def copy(self) -> None:
        notes = self._notes
        if _advise and notes.samples >= _SAMPLES:  # or else a sample would have the last one's
            try:
                own = os.pidfd_open(os.getpid())
            except OSError:
                return
            _advise(own, notes.spans, notes.count, _POPULATE_WRITE, 0)
            os.close(own)

    def note(self) -> None:
        """In a child that has done its job. If two do it at once, the guess is only worse."""
        notes = self._notes
        if notes.samples >= _SAMPLES or not self._spans:
            return
        with suppress(OSError):
            pages = self._written()
            if notes.count:
                pages &= set(notes.spans[: 2 * notes.count : 2])
            spans = [n for page in sorted(pages)[-_MOST_PAGES:] for n in (page, mmap.PAGESIZE)]
            notes.spans[: len(spans)], notes.count = spans, len(spans) // 2
        notes.samples += 1

    def _written(self) -> set[int]:
        """Among those that every child starts with."""
        pages: set[int] = set()
        with open("/proc/self/pagemap", "rb", buffering=0) as file:
            for span in self._spans:
                first, end = span.start // mmap.PAGESIZE, span.stop // mmap.PAGESIZE
                entries = os.pread(file.fileno(), (end - first) * _ENTRY, first * _ENTRY)
                found = _OWN.finditer(entries[_TOP_BYTE::_ENTRY])
                pages.update((first + each.start()) * mmap.PAGESIZE for each in found)
        return pages
