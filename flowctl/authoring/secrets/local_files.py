"""Airflow's backend for Variables and Connections kept in JSON, YAML or `.env` files."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from flowctl.authoring.exceptions import (
    AirflowFileParseException,
    AirflowUnsupportedFileTypeException,
)
from flowctl.authoring.secrets.backend_classes import BaseSecretsBackend
from flowctl.authoring.secrets.connection import Connection
from flowctl.rules import connections


def _env_entries(text: str, path: str) -> dict[str, str]:
    entries = {}
    for number, line in enumerate(text.splitlines(), start=1):
        name, separator, value = line.strip().partition("=")
        if name and not name.startswith("#"):
            if not separator or name in entries:
                raise AirflowFileParseException(f"{path}:{number}: expected a new NAME=value.")
            entries[name] = value
    return entries


def load_variables(file_path: str) -> dict[str, Any]:
    path = Path(file_path)
    text, kind = path.read_text(encoding="utf-8-sig"), path.name.rpartition(".")[2].lower()
    if kind == "env":
        return _env_entries(text, file_path)
    if kind not in ("json", "yaml", "yml"):
        raise AirflowUnsupportedFileTypeException(f"{path} is not a .json, .yaml or .env file.")
    import yaml

    from flowctl.rules import yaml_spaces

    if kind != "json" and (fault := yaml_spaces.fault(text)):
        raise AirflowFileParseException(f"{path} cannot be read: {fault}.")
    try:
        entries = json.loads(text) if kind == "json" else yaml.safe_load(text)
    except (ValueError, yaml.YAMLError):  # their own text would quote the secrets
        entries = None
    if not isinstance(entries, dict):
        raise AirflowFileParseException(f"{path} does not hold one {kind.upper()} object.")
    return entries


def _connection(conn_id: str, entry: str | dict[str, Any]) -> Connection:
    if isinstance(entry, str):
        return Connection.from_text(conn_id, entry)
    fields = {key.removesuffix("_dejson"): value for key, value in entry.items()}
    return Connection.of(connections.from_fields(conn_id, fields))


class LocalFilesystemBackend(BaseSecretsBackend):
    def __init__(
        self, variables_file_path: str | None = None, connections_file_path: str | None = None
    ) -> None:
        self.variables_file, self.connections_file = variables_file_path, connections_file_path

    def get_variable(self, key: str) -> Any:
        return load_variables(self.variables_file).get(key) if self.variables_file else None

    def get_connection(self, conn_id: str, team_name: str | None = None) -> Connection | None:
        entry = self.connections_file and load_variables(self.connections_file).get(conn_id)
        return _connection(conn_id, entry) if entry else None
