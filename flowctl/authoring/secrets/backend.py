"""Where Variables and Connections are looked for before the database: a backend, then the
environment.
"""

from __future__ import annotations

import functools
import json
import logging
import os
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from flowctl.authoring import link
from flowctl.authoring.exceptions import AirflowConfigException, AirflowSecretsBackendAccessDenied
from flowctl.config import settings

if TYPE_CHECKING:
    from flowctl.authoring.secrets.connection import Connection

CONN_ENV_PREFIX = "AIRFLOW_CONN_"
VAR_ENV_PREFIX = "AIRFLOW_VAR_"


class BaseSecretsBackend:
    """Subclasses override `get_conn_value` or `get_connection`, and `get_variable`."""

    @staticmethod
    def build_path(path_prefix: str, secret_id: str, sep: str = "/") -> str:
        return f"{path_prefix}{sep}{secret_id}"

    def get_conn_value(self, conn_id: str) -> str | None:
        """The connection as a URI or as JSON."""
        older = getattr(self, "get_conn_uri", None)
        return older(conn_id) if older else None

    def deserialize_connection(self, conn_id: str, value: str) -> Connection:
        from flowctl.authoring.secrets.connection import Connection

        return Connection.from_text(conn_id, value)

    def get_connection(self, conn_id: str, team_name: str | None = None) -> Connection | None:
        value = self.get_conn_value(conn_id)
        return self.deserialize_connection(conn_id, value) if value else None

    def get_variable(self, key: str) -> str | None:
        return None

    def get_config(self, key: str) -> str | None:
        return None


def from_environment(kind: str, name: str, environ: Mapping[str, str] = os.environ) -> str | None:
    ending = f"_{kind}_{name.upper()}"
    return environ.get(f"FLOWCTL{ending}", environ.get(f"AIRFLOW{ending}"))


class EnvironmentVariablesBackend(BaseSecretsBackend):
    def get_conn_value(self, conn_id: str) -> str | None:
        return from_environment("CONN", conn_id)

    def get_variable(self, key: str) -> str | None:
        return from_environment("VAR", key)


@functools.cache
def _load(path: str, arguments: str) -> Any:
    try:
        kwargs = json.loads(arguments or "{}")
    except json.JSONDecodeError as error:
        raise AirflowConfigException(f"[secrets] backend_kwargs is not JSON: {error}.") from None
    if not isinstance(kwargs, dict):
        raise AirflowConfigException("[secrets] backend_kwargs must be a JSON object.")
    module, _, name = path.rpartition(".")
    try:
        backend = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise AirflowConfigException(f"[secrets] backend {path!r} cannot load: {error}") from error
    return backend(**kwargs)


def get_custom_secret_backend() -> Any:
    given = settings.current()
    path = given.get("secrets", "backend")
    return _load(path, given.get("secrets", "backend_kwargs")) if path else None


def look_up(method: str, name: str) -> Any:
    """The first answer to `get_variable` or `get_connection`; None leaves it to the database."""
    if link.asks_task():
        return None
    if backend := get_custom_secret_backend():
        try:
            if (found := getattr(backend, method)(name)) is not None:
                return found
        except AirflowSecretsBackendAccessDenied:
            raise
        except Exception:  # as in Airflow, an outage of the backend hides only its own secrets
            logging.getLogger(__name__).exception("The secrets backend failed on %r.", name)
    return getattr(EnvironmentVariablesBackend(), method)(name)
