"""Notices a DAG file or a helper module that has just been cut short.

What is left often still loads, and a task would then run half of a function and succeed.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from flowctl.config import discovery
from flowctl.rules import file_waits, half_written
from flowctl.spec.footprint import Stamp, stamp


class _Whole(NamedTuple):
    seen: Stamp
    size: int
    ending: bytes

    def is_more_than(self, text: bytes) -> bool:
        return len(text) < self.size and not half_written.ends_with(text, self.ending)


class Sources:
    """Remembers how the Python files that each DAG file loads ended when they were last whole."""

    def __init__(self) -> None:
        self._of_file: dict[str, set[str]] = {}
        self._whole: dict[str, _Whole] = {}

    def learn(self, path: str, files: Iterable[str]) -> None:
        """`files` are those that a load of the DAG file at `path` has read."""
        if not self.doubt(path):  # or else the load may not have reached them all
            self._of_file[path] = {each for each in files if each.endswith(".py")}
            self.doubt(path)  # takes note of the new ones

    def doubt(self, path: str) -> str | None:
        """Why a load of this DAG file cannot be trusted yet, if so."""
        cut = sorted(filter(self._is_cut, self._of_file.get(path, ())))
        if not cut:
            return None
        return f"{discovery.stored_path(cut[0])} has just lost its end, and may be half-written"

    def _is_cut(self, source: str) -> bool:
        seen, whole = stamp(source), self._whole.get(source)
        if not seen or (whole and whole.seen == seen):
            return False
        try:
            text = Path(source).read_bytes()
        except OSError:  # the load will say why
            return False
        if whole and whole.is_more_than(text) and file_waits.has_just_changed(seen):
            return True
        self._whole[source] = _Whole(seen, len(text), half_written.ending(text))
        return False
