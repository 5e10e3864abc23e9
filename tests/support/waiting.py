"""Waiting for something to happen, with no fixed sleep."""

import time


def wait_for(condition, *, explain=lambda: "", patience=90):
    """The first true value of `condition()`."""
    deadline, pause = time.monotonic() + patience, 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"it never happened\n{explain()}")
        time.sleep(pause)
        pause = min(0.1, pause * 1.3)
    return value
