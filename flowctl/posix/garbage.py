"""Keeps the garbage collector from going over and over what a process holds on purpose."""

from __future__ import annotations

import gc

_USUAL = 700  # Python's own number of new objects between collections


def allow_for(triggers: int) -> None:
    """Collect less often as more are watched, or taking in 100,000 is mostly collecting."""
    gc.set_threshold(max(_USUAL, triggers // 2))
