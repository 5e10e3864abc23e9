"""Keeps the polls of open pages from crowding out clicks, the API and the workers."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

ARRIVED = "flowctl.poll_arrived"  # in the environ of a poll
PLACES = 6  # the most threads of one process that polls may hold
_LONGEST_WAIT = 0.5  # seconds, for a turn. The poll in front may be waiting for a remote log.
_LATER = [("Retry-After", "2"), ("Cache-Control", "no-store")]


class PollQueue:
    """Serves polls one at a time, and tells those that find no place to come back later.

    A poll is a request with an `X-Cursor`. Any other goes straight on to `rest`.
    """

    def __init__(self, rest: WSGIApplication) -> None:
        self._rest = rest
        self._places, self._turn = threading.Semaphore(PLACES), threading.Lock()
        self._is_crowded = False

    def __call__(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if "HTTP_X_CURSOR" not in environ or environ["REQUEST_METHOD"] != "GET":
            return self._rest(environ, start)
        if not self._places.acquire(blocking=False):
            self._is_crowded = True
            start("204 No Content", _LATER.copy())
            return []
        environ[ARRIVED] = time.monotonic()  # those that wait together share their costly reads
        with ExitStack() as held:
            held.callback(self._places.release)
            if self._turn.acquire(timeout=_LONGEST_WAIT):
                held.callback(self._turn.release)
            began = time.thread_time()
            reply = self._rest(environ, start)
            if self._is_crowded:  # polls then get half of the process's time
                self._is_crowded = False
                time.sleep(time.thread_time() - began)
            return reply
