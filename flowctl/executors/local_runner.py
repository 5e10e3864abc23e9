"""The scheduler's handle on its own runner, a separate process that may outlive it."""

from __future__ import annotations

import os
import select
import socket
import subprocess
import sys
from contextlib import suppress

from flowctl.models.database import Database
from flowctl.models.transitions import services
from flowctl.posix import presence
from flowctl.posix.wire import Wire
from flowctl.spec.jobs import Message


class LocalRunner:
    def __init__(self, db: Database, term: int, *, watch: bool, logs_in_database: bool) -> None:
        self.id, lock = presence.announce()
        self.gone = False
        mine, theirs = socket.socketpair()
        self._wire = Wire(mine)
        self._poll = select.poll()
        self._poll.register(mine, select.POLLIN)
        passed = lock, theirs.fileno()
        switches = {"--watch": watch, "--logs-in-database": logs_in_database}
        flags = [flag for flag, is_on in switches.items() if is_on]
        arguments = [self.id, *map(str, (term, *passed)), *flags]
        try:
            # A session of its own keeps Ctrl-C from it and from the tasks.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "flowctl.app.runner", *arguments],
                pass_fds=passed,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
            self.pid = self._process.pid
            db.transact(lambda conn: services.register(conn, self.id, self.pid))
        except BaseException:
            mine.close()
            presence.withdraw(self.id)
            raise
        finally:
            theirs.close()
            os.close(lock)

    def fileno(self) -> int:
        return self._wire.socket.fileno()

    def send(self, message: Message) -> None:
        with suppress(ConnectionError):  # `hear` will find it gone
            self._wire.send(message)

    def hear(self) -> list[Message]:
        """All that it has said, with no wait."""
        while not self.gone and self._poll.poll(0):
            self.gone = not self._wire.fill()
        return [message for message, _ in iter(self._wire.frames.pop, None)]

    def leave(self, patience: float | None) -> bool:
        """Let it finish what it holds. Returns whether it did so within `patience` seconds."""
        self._wire.socket.close()
        try:
            self._process.wait(patience)
        except subprocess.TimeoutExpired:
            return False
        return True
