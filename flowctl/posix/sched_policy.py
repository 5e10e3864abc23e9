"""Linux's switch for whether a process that wakes takes the CPU from one that is at work."""

import os
import sys

if sys.platform == "linux":
    _NO_PRIORITY = os.sched_param(0)


def give_way() -> bool:
    """Keep its share of the CPU, but wait for a turn. False if it has a policy that must stay."""
    is_usual = sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER
    return is_usual and _use(os.SCHED_BATCH)


def stop_giving_way() -> None:
    _use(os.SCHED_OTHER)


def _use(policy: int) -> bool:
    try:
        os.sched_setscheduler(0, policy, _NO_PRIORITY)
    except OSError:  # a sandbox may forbid it
        return False
    return True
