"""The process of a scheduler's own runner, which does nothing until it is told its term.

It loads no database code here, so a new scheduler can start it first and the two load side by side.
"""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from contextlib import suppress

from flowctl.posix import presence


class RunnerProcess:
    def __init__(self) -> None:
        self.id, lock = presence.announce()
        self.link, theirs = socket.socketpair()
        passed = lock, theirs.fileno()
        try:
            # A session of its own keeps Ctrl-C from it and from the tasks.
            self.popen = subprocess.Popen(
                [sys.executable, "-P", "-m", "flowctl.app.runner", self.id, *map(str, passed)],
                bufsize=0,
                pass_fds=passed,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
        except BaseException:
            self.link.close()
            presence.withdraw(self.id)
            raise
        finally:
            theirs.close()
            os.close(lock)

    def begin(self, term: int, flags: list[str]) -> None:
        assert self.popen.stdin
        with suppress(BrokenPipeError), self.popen.stdin as orders:  # the link shows it gone
            orders.write(" ".join([str(term), *flags]).encode())

    def dismiss(self) -> None:
        """For one that has not begun."""
        with self.popen, self.link:
            self.popen.kill()
        presence.withdraw(self.id)
