"""A runner's own word on which of its attempts may have begun, for whoever finds it dead.

It is the only proof that an attempt never started. That a file is missing proves nothing.
"""

from __future__ import annotations

from array import array
from collections.abc import Collection

from flowctl.posix import presence


class Starts:
    def __init__(self, lock: int) -> None:
        self._lock = lock
        self._begun: set[int] = set()

    def add(self, attempt_pk: int) -> None:
        """Before the attempt's process is given its job."""
        self._begun.add(attempt_pk)
        presence.leave_note(self._lock, array("q", self._begun).tobytes())

    def forget(self, attempt_pk: int) -> None:
        """Once the attempt is no longer live in the database."""
        self._begun.discard(attempt_pk)


def never_begun(runner_id: str, attempt_pks: Collection[int]) -> set[int]:
    """Those of a dead runner's attempts that it is known not to have started."""
    note = presence.last_note(runner_id)
    return set() if note is None else set(attempt_pks) - set(array("q", note))
