"""What a DAG file's top level depended on."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from datetime import datetime

from flowctl.spec.dag import Data

Stamp = tuple[int, int, int] | None


def stamp(path: str) -> Stamp:
    """Changes when the file does. None if there is no such file."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    # The change time moves even when an editor or rsync puts the old modification time back.
    return found.st_ctime_ns, found.st_size, found.st_ino


def digest(value: str | None) -> str:
    """Stands for a Variable's value, which may be a secret."""
    return "" if value is None else hashlib.sha256(value.encode(errors="replace")).hexdigest()


class Footprint(Data):
    files: dict[str, Stamp] = {}
    variables: dict[str, str] = {}  # digests of those read from the database
    expires: datetime | None = None
    # The first thing it did whose result cannot be checked later, such as "datetime.now".
    volatile: str | None = None
    libraries: list[str] = []  # well-known modules that it had to import
    seconds: float = 0  # of CPU time

    def files_changed(self) -> bool:
        return any(stamp(path) != seen for path, seen in self.files.items())

    def variables_changed(self, values: Mapping[str, str]) -> bool:
        return any(digest(values.get(key)) != seen for key, seen in self.variables.items())

    def expired(self, now: datetime) -> bool:
        return self.expires is not None and now >= self.expires
