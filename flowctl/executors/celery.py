"""The Celery executor, and the Celery application that it shares with workers and Flower."""

from __future__ import annotations

import json
import ssl
from contextlib import suppress
from typing import Any

from celery import Celery
from kombu.connection import Connection
from kombu.messaging import Producer

from flowctl.config import settings
from flowctl.executors.base import RunnerHandle
from flowctl.executors.remote import RemoteExecutor
from flowctl.spec.errors import Invalid

TASK = "flowctl.run_attempt"

# Without these a broker that drops packets would hold a publisher for ever.
_REDIS = {"socket_timeout": 10, "socket_connect_timeout": 5, "health_check_interval": 10}
# The scheduler sends again what a dead worker never claimed, so Redis need keep no copy. If one
# is wanted, Celery's own names would be shared with every other program on the same Redis.
_UNACKED = {"ack_emulation": False} | {
    f"{name}_key": f"flowctl.{name}" for name in ("unacked", "unacked_index", "unacked_mutex")
}
_AMQP = {"read_timeout": 10, "write_timeout": 10}
_TRANSPORTS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("redis", "rediss", "redis+socket", "sentinel"), _REDIS | _UNACKED),
    **dict.fromkeys(("amqp", "amqps", "pyamqp"), _AMQP),
}
# Left alone, Celery checks no certificate on Redis, and no host name on RabbitMQ.
_VERIFIED: dict[str, dict[str, Any]] = {
    "rediss": {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True},
    "amqps": {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": None},
}


def broker_queue(queue: str) -> str:
    """A queue's name in the broker. A live Airflow there has a `default` queue too."""
    return f"{queue}.flowctl"


def _transport_options() -> dict[str, Any]:
    options = {}
    for (section, key), (value, _) in settings.current().given.items():
        if section == "celery_broker_transport_options":
            options[key] = value
            with suppress(ValueError):
                options[key] = json.loads(value)
    return options


def application() -> Celery:
    """It connects to nothing yet."""
    url = settings.current().get("celery", "broker_url")
    scheme = url.partition("://")[0]
    wrong = Invalid(
        "[celery] broker_url must be a Redis or RabbitMQ URL, such as redis://host:6379/0 or "
        "amqp://user:password@host:5672/. Percent-encode any punctuation in a password."
    )
    if scheme not in _TRANSPORTS or scheme == url:
        raise wrong
    app = Celery("flowctl", backend="disabled", fixups=[], set_as_current=False)
    app.conf.update(
        # Not broker_url, which the CELERY_BROKER_URL of some other program would override.
        broker_read_url=url,
        broker_write_url=url,
        broker_use_ssl=dict(_VERIFIED.get(scheme, {})),
        broker_transport_options=_TRANSPORTS[scheme] | _transport_options(),
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,  # RabbitMQ closes the channel of a long task
        accept_content=["json"],
        task_serializer="json",
        task_acks_late=True,
        task_ignore_result=True,
        task_default_queue=broker_queue(settings.current().get("operators", "default_queue")),
        # So that neither program's Flower or `celery control` reaches the other's workers.
        control_exchange="flowctl",
        event_exchange="flowctl.events",
        event_queue_prefix="flowctl.events",
        worker_prefetch_multiplier=1,
    )
    try:
        app.connection_for_write().release()
    except (ValueError, TypeError):  # its text could quote a part of the password
        raise wrong from None
    return app


class CeleryExecutor(RemoteExecutor):
    """Publishes each attempt's id on its task's queue."""

    patience = 2.0

    @classmethod
    def check(cls) -> None:
        application()

    def __init__(self, runner: RunnerHandle) -> None:
        self._app = application()
        self._link: Connection | None = None
        self._producer: Producer | None = None
        super().__init__(runner)

    def _connected(self) -> Producer:
        if self._producer is None:
            self._link = self._app.connection_for_write()
            self._link.ensure_connection(max_retries=0)
            self._producer = self._app.amqp.Producer(self._link, auto_declare=False)
        return self._producer

    def send(self, attempt_id: int, queue: str) -> None:
        self._app.send_task(
            TASK,
            [attempt_id],
            queue=broker_queue(queue),
            producer=self._connected(),
            retry=False,
            ignore_result=True,
        )

    def backlog(self, queue: str) -> int:
        # Declaring it also brings back a queue that the broker has forgotten.
        bound = self._app.amqp.queues[broker_queue(queue)](self._connected().channel)
        bound.declare()
        return int(bound.queue_declare().message_count)

    def disconnect(self) -> None:
        link, self._link, self._producer = self._link, None, None
        if link:
            link.collect(socket_timeout=1)
