"""Ends the log of a try whose runner is gone, and so could not end it itself."""

from __future__ import annotations

import os
import secrets
from contextlib import suppress

from flowctl.logs import log_files
from flowctl.logs.writer import own_line
from flowctl.models.database import Conn
from flowctl.models.transitions import log_chunks
from flowctl.spec.records import TaskInfo


def note_loss(conn: Conn, ti: TaskInfo, cause: str) -> None:
    """In the database or in the file, wherever readers will look for it."""
    line, path = b"\n" + own_line("ERROR", f"Task failed: {cause}"), log_files.path(ti)
    if log_chunks.sizes(conn, ti.pk, ti.try_number) or not os.path.exists(path):
        log_chunks.add(conn, ti.pk, ti.try_number, secrets.token_hex(16), line)
        return
    with suppress(OSError), open(log_files.open_to_append(path), "ab") as file:
        file.write(line)
