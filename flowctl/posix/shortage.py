"""Tells a shortage of descriptors, processes or memory, which passes, from other faults."""

from __future__ import annotations

import errno

_CAUSES = {
    errno.EMFILE: "flowctl has reached its limit of open files (`ulimit -Hn`)",
    errno.ENFILE: "the machine has reached its limit of open files",
    errno.EAGAIN: "the limit on the number of processes is reached",
    errno.ENOMEM: "there is no memory for another process",
}


def cause(number: int | None) -> str | None:
    """What is short, by an error's number. None if it is no shortage."""
    return _CAUSES.get(number or 0)


def behind(error: BaseException) -> str | None:
    return cause(error.errno) if isinstance(error, OSError) else None
