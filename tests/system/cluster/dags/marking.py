"""How tasks tell a test what they did, without going through flowctl."""

import contextlib
import fcntl
import os
import time
from pathlib import Path

BOARD = Path(os.environ["TEST_BOARD"])


def mark(word, ti, pid=None):
    with (BOARD / "marks").open("a") as file:
        file.write(f"{word} {ti.run_id} {ti.task_id}:{ti.map_index} {pid or os.getpid()}\n")


@contextlib.contextmanager
def alone(ti):
    """The kernel frees the lock only when its holder is dead, so no overlap goes unseen."""
    with (BOARD / f"{ti.run_id}.{ti.task_id}.{ti.map_index}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            mark("overlap", ti)
        mark("start", ti)
        yield
        mark("end", ti)


def wait_at_gate(ti):
    while not (BOARD / f"{ti.run_id}.gate").exists():
        time.sleep(0.02)
