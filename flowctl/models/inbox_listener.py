"""Lets the scheduler sleep until a commit has posted to its inbox."""

from __future__ import annotations

import socket
from contextlib import ExitStack, suppress
from typing import Any

from flowctl.models import wake
from flowctl.models.database import Database, pipeline_of
from flowctl.spec.errors import Unavailable


class InboxListener:
    """Readable when the inbox may have rows. `poll` is how often to look regardless."""

    def __init__(self, db: Database) -> None:
        self._link: Any = None
        self._bell: socket.socket | None = None
        self.poll = 1.0
        if db.kind == "postgresql":
            with ExitStack() as stack:
                conn = stack.enter_context(db.read())
                pipeline = pipeline_of(conn)
                if pipeline and not pipeline.is_pooled:  # or its notices would go to other clients
                    conn.exec_driver_sql(f"LISTEN {wake.CHANNEL}")
                    self._link = pipeline
                    conn.detach()  # closing it must not hand a listening link back to the pool
                    self._held = stack.pop_all()
                    return
        if db.kind != "sqlite":  # other machines cannot ring the bell
            self.poll = 0.1
        self._held = ExitStack()
        self._bell = self._held.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        self._bell.setblocking(False)
        try:
            self._bell.bind(wake.address(str(db)))
        except OSError:  # a former leader still has the name
            self.poll = 0.1

    def fileno(self) -> int:
        return int((self._bell or self._link).fileno())

    def drain(self) -> None:
        if self._bell:
            with suppress(BlockingIOError):
                while self._bell.recv(16):
                    pass
            return
        try:
            self._link.poll()
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise Unavailable(f"The link to the database was lost: {cause}") from error
        self._link.notifies.clear()

    def close(self) -> None:
        with suppress(Exception):  # the link may be dead already
            self._held.close()
