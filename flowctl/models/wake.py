"""Wakes the scheduler after a commit. A lost wake-up costs only the wait for its next poll."""

from __future__ import annotations

import hashlib
import socket
import sys
from contextlib import suppress

CHANNEL = "flowctl"
POSTED = "flowctl_posted"  # in `conn.info`, once the transaction has an inbox row


def address(database: str) -> str:
    """Linux names a socket without a file, and so without a limit on the home's path."""
    name = f"flowctl-{hashlib.sha256(database.encode()).hexdigest()[:24]}"
    return f"\0{name}" if sys.platform == "linux" else f"/tmp/{name}"


def send(database: str) -> None:
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"!", socket.MSG_DONTWAIT, address(database))
