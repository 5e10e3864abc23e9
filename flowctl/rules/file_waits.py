"""How work waits for a DAG file that is missing or broken, as it is during a deployment."""

from __future__ import annotations

import time

from flowctl.config import settings
from flowctl.rules import half_written
from flowctl.spec.footprint import Stamp

_SHORTEST_PAUSE, _LONGEST_PAUSE = 2.0, 15.0


def limit() -> float:
    return settings.current().seconds("core", "dag_file_wait")


def has_just_changed(seen: Stamp) -> bool:
    """Whether a file may still be being written. It is not doubted for longer than tasks wait."""
    return seen is not None and (
        abs(time.time() - seen[0] / 1e9) < min(half_written.STILL_FOR, limit())
    )


def next_pause(waited: float, most: float) -> float | None:
    """Seconds until the file is tried again, the last time at the limit. None after that."""
    if waited >= most:
        return None
    return min(max(waited, _SHORTEST_PAUSE), _LONGEST_PAUSE, most - waited)


def reason(error: str, most: float) -> str:
    return f"waiting up to {most:g} s for its DAG file to load: {error}"


def verdict(error: str, most: float) -> str:
    return f"{error} (after a wait of {most:g} s, [core] dag_file_wait)" if most else error
