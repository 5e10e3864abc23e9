"""Celery's own worker, on a thread. Each thread of its pool stands for one of a worker's slots."""

from __future__ import annotations

import asyncio
import logging
import os
import threading
from contextlib import suppress
from typing import Any

from celery.app.trace import setup_worker_optimizations
from celery.utils.nodenames import default_nodename, host_format
from celery.worker import consumer, state
from kombu.connection import Connection

from flowctl.executors.celery import TASK, application, broker_queue
from flowctl.runner.worker import Worker

log = logging.getLogger(__name__)


class _Persistent(consumer.Consumer):  # type: ignore[misc]
    """Whatever goes wrong with the broker, it connects again."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.connection_errors += (Exception,)

    def on_connection_error_after_connected(self, exc: Exception) -> None:
        # Closing a link to a dead Redis raises if any message was unacknowledged.
        with suppress(Exception):
            super().on_connection_error_after_connected(exc)

    def ensure_connected(self, conn: Connection) -> Connection:
        """Tries every second. Celery's own pauses grow to half a minute."""
        faults: list[Exception] = []

        def report(error: Exception, _pause: float) -> None:
            if not faults:
                faults.append(error)
                log.error("The broker cannot be used, so no new task arrives: %s", error)

        conn.ensure_connection(
            report, interval_start=1, interval_step=0, interval_max=1, callback=state.maybe_shutdown
        )
        self.first_connection_attempt = False
        if faults:
            log.info("The broker is back.")
        return conn


class Consumer:
    def __init__(self, queues: list[str], concurrency: int, name: str | None) -> None:
        self.status = 0
        self._app = application()
        self._name = host_format(default_nodename(name or f"flowctl-{os.getpid()}@%h"))
        self._options = {
            "hostname": self._name,
            "queues": [*map(broker_queue, queues)],
            "concurrency": concurrency,
            "pool_cls": "threads",
            "consumer_cls": _Persistent,
            "without_mingle": True,
            "without_gossip": True,
        }

    def start(self, worker: Worker) -> None:
        loop = asyncio.get_running_loop()

        def take(attempt_id: int) -> None:
            asyncio.run_coroutine_threadsafe(worker.take(attempt_id), loop).result()

        def consume() -> None:
            try:
                self._controller.start()
            finally:  # also after a fault of Celery's, or a shutdown from Flower
                self.status = 1 if self._controller.exitcode else 0
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(worker.close)

        # Celery reports a lost acknowledgement as critical. Here it costs one idle delivery.
        logging.getLogger("celery.worker.request").addFilter(
            lambda record: not str(record.msg).startswith("Couldn't ack")
        )
        self._app.task(take, name=TASK, shared=False)
        setup_worker_optimizations(self._app, self._name)  # also makes it every thread's app
        self._controller = self._app.WorkController(**self._options)
        self.thread = threading.Thread(target=consume, name="celery", daemon=True)
        self.thread.start()

    def stop(self) -> None:
        state.should_stop = 0
        if hub := self._controller.hub:
            hub.call_soon(lambda: None)  # wakes its loop
