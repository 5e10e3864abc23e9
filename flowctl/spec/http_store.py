"""The Store over HTTP: `POST /execution/OPERATION`, with a worker's token and MessagePack."""

from __future__ import annotations

import functools
from typing import Any, get_type_hints

from flowctl.spec import errors
from flowctl.spec.dag import Data
from flowctl.spec.store import Store

PREFIX = "/execution/"
# A reply of any other type is a proxy's. The number is raised when the two ends no longer agree.
MEDIA_TYPE = "application/vnd.flowctl.store.2+msgpack"
GREET = "greet"
OPERATIONS = frozenset(name for name in dir(Store) if not name.startswith("_"))
LEASE_OPERATIONS = (GREET, "renew")  # at both ends they have threads of their own


class TokenRefused(errors.FlowctlError):
    """The token is not, or is no longer, a worker's."""


class Greeting(Data):
    hostname: str


class Terms(Data):
    """What a worker learns before it begins."""

    lease: float
    session_timeout: float
    most_bytes: int  # of one message
    queues: list[str] | None = None  # the only ones that its token may take from
    attempt_id: int | None = None  # the only one
    is_alive_there: bool = False  # a worker with this token on that host renews its lease


class Refusal(Data):
    """The body of each reply but a 200."""

    kind: str
    text: str


STATUSES: dict[type[errors.FlowctlError], int] = {
    TokenRefused: 401,
    errors.NotForTeam: 400,
    errors.Invalid: 400,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Unavailable: 503,
    errors.DatabaseFault: 500,
    errors.FlowctlError: 500,
}


@functools.cache
def types_of(operation: str) -> tuple[Any, Any]:
    """That of its message, and that of its reply."""
    if operation == GREET:
        return Greeting, Terms
    hints = get_type_hints(getattr(Store, operation))
    return hints["message"], hints["return"]


def too_large(size: int, most: int) -> errors.Invalid:
    return errors.Invalid(
        f"The value is too large for the web server: sending it takes {size / 2**20:.1f} MB, and "
        f"the limit is {most // 2**20} MB, which grows with [core] max_xcom_mb there."
    )
