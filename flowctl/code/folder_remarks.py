"""Tells the service log, once each, what `discovery` has to say about the dags folder."""

from __future__ import annotations

import logging
import time
from collections.abc import Set

from flowctl.config import discovery

log = logging.getLogger(__name__)

_LOOK_EVERY = 10.0


class FolderRemarks:
    def __init__(self) -> None:
        self._said: set[discovery.Remark] = set()
        self._files: Set[str] | None = None
        self._next_look = 0.0

    def log_new(self, files: Set[str]) -> None:
        """It walks the folder again, so it looks only now and then, or when the `files` change."""
        if files == self._files and time.monotonic() < self._next_look:
            return
        found = discovery.all_remarks()
        for remark in found:
            if remark not in self._said:
                log.log(logging.ERROR if remark.is_error else logging.WARNING, "%s", remark.text)
        self._said, self._files = set(found), files
        self._next_look = time.monotonic() + _LOOK_EVERY
