"""The scheduler's handle on its own runner, a separate process that may outlive it."""

from __future__ import annotations

import select
import subprocess
from contextlib import suppress

from flowctl.executors.runner_process import RunnerProcess
from flowctl.models.database import Database
from flowctl.models.transitions import services
from flowctl.posix.wire import Wire
from flowctl.spec.jobs import Message


class LocalRunner:
    def __init__(
        self,
        db: Database,
        process: RunnerProcess,
        term: int,
        *,
        watch: bool,
        logs_in_database: bool,
    ) -> None:
        self.id, self.pid, self._process = process.id, process.popen.pid, process.popen
        self.gone = False
        self._wire = Wire(process.link)
        self._poll = select.poll()
        self._poll.register(process.link, select.POLLIN)
        try:
            db.transact(lambda conn: services.register(conn, self.id, self.pid))
        except BaseException:
            process.dismiss()
            raise
        switches = {"--watch": watch, "--logs-in-database": logs_in_database}
        process.begin(term, [flag for flag, is_on in switches.items() if is_on])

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
