"""This process's private memory, as Linux shows it. Elsewhere there is none."""

from __future__ import annotations

import ctypes
import re
from contextlib import suppress
from pathlib import Path

_PRIVATE = re.compile(rb"^(\w+)-(\w+) rw-p ", re.MULTILINE)
_HUGE_PAGE, _COLLAPSE = 2**21, 25


def spans() -> list[range]:
    """The addresses of each part that can be written."""
    with suppress(OSError):
        found = _PRIVATE.findall(Path("/proc/self/maps").read_bytes())
        return [range(int(start, 16), int(end, 16)) for start, end in found]
    return []


def gather() -> None:
    """Move it to huge pages where the kernel can, which makes each later fork and exit cheaper.

    The pages are copied, so do it only in a process that shares none yet.
    """
    for span in spans():
        start, end = span.start + -span.start % _HUGE_PAGE, span.stop - span.stop % _HUGE_PAGE
        if start < end:
            ctypes.CDLL(None).madvise(
                ctypes.c_void_p(start), ctypes.c_size_t(end - start), _COLLAPSE
            )
