"""Airflow's `conf` object, over flowctl's settings.

A setting that flowctl does not have is read from `flowctl.cfg`, `FLOWCTL__*` or `AIRFLOW__*`, so
that providers and DAG authors keep their own sections.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

from flowctl.authoring import secrets
from flowctl.authoring.exceptions import AirflowConfigException
from flowctl.config import settings
from flowctl.config.options import MOVED, OPTIONS
from flowctl.rules import masking

_REQUIRED: Any = object()
_SWITCHES = {"t": True, "true": True, "1": True, "f": False, "false": False, "0": False}

# Airflow's settings that DAGs and providers read with no fallback, as they hold in flowctl.
_FIXED = {
    ("core", "unit_test_mode"): "False",
    ("core", "enable_xcom_pickling"): "False",
    ("core", "donot_pickle"): "True",
    ("core", "hide_sensitive_var_conn_fields"): "True",
    ("core", "multi_team"): "False",
    ("core", "security"): "",
    ("core", "default_impersonation"): "",
    ("logging", "remote_logging"): "False",
    ("logging", "remote_base_log_folder"): "",
    ("logging", "remote_log_conn_id"): "",
    ("email", "ssl_context"): "default",
    ("smtp", "smtp_retry_limit"): "5",
    ("webserver", "instance_name"): "flowctl",
    ("webserver", "default_ui_timezone"): "UTC",
}


def _switch(text: str) -> bool:
    return _SWITCHES[text.partition("#")[0].strip().lower()]


class Configuration:
    def __init__(self, shows_secrets: bool = True) -> None:
        """Templates get one that does not show the database's address or any key."""
        self._shows_secrets = shows_secrets

    def _find(self, section: str, key: str) -> str | None:
        name = section.lower(), key.lower()
        section, key = name = MOVED.get(name, name)
        given = settings.current()
        if option := OPTIONS.get(section, {}).get(key):
            value: str | None = given.get(section, key)
            is_secret = option.secret
        else:
            variable = f"AIRFLOW__{section.replace('.', '_')}__{key}".upper()
            value = given.given[name][0] if name in given.given else os.environ.get(variable)
            is_secret = secrets.should_hide_value_for_key(key)
        if value and is_secret:
            if option and not self._shows_secrets:
                return masking.MASK
            secrets.hide([value])
        return _FIXED.get(name) if value is None else value

    def _read(
        self, section: str, key: str, fallback: Any, convert: Callable[[str], Any], kind: str
    ) -> Any:
        value = self._find(section, key)
        if not value and fallback is not _REQUIRED:
            return fallback
        if value is None:
            raise AirflowConfigException(f"There is no setting [{section}] {key}.")
        try:
            return convert(value)
        except (ValueError, KeyError):
            raise AirflowConfigException(f"[{section}] {key} must be {kind}.") from None

    def get(self, section: str, key: str, fallback: Any = _REQUIRED, **_: Any) -> Any:
        return self._read(section, key, fallback, str, "text")

    get_mandatory_value = get

    def getint(self, section: str, key: str, fallback: Any = _REQUIRED, **_: Any) -> Any:
        return self._read(section, key, fallback, int, "a whole number")

    def getfloat(self, section: str, key: str, fallback: Any = _REQUIRED, **_: Any) -> Any:
        return self._read(section, key, fallback, float, "a number")

    def getboolean(self, section: str, key: str, fallback: Any = _REQUIRED, **_: Any) -> Any:
        return self._read(section, key, fallback, _switch, "True or False")

    def getjson(self, section: str, key: str, fallback: Any = None, **_: Any) -> Any:
        return self._read(section, key, fallback, json.loads, "JSON")

    def getlist(
        self, section: str, key: str, delimiter: str = ",", fallback: Any = _REQUIRED, **_: Any
    ) -> Any:
        def split(text: str) -> list[str]:
            return [part.strip() for part in text.split(delimiter) if part.strip()]

        return self._read(section, key, fallback, split, "a list")

    def getimport(self, section: str, key: str, fallback: Any = _REQUIRED, **_: Any) -> Any:
        module, _dot, name = (self.get(section, key, fallback) or "").rpartition(".")
        return getattr(import_module(module), name) if name else None

    def has_option(self, section: str, option: str, **_: Any) -> bool:
        return self._find(section, option) is not None

    def _names(self) -> set[tuple[str, str]]:
        names = {(section, key) for section, options in OPTIONS.items() for key in options}
        for variable in os.environ:
            section, _, key = variable.lower().removeprefix("airflow__").partition("__")
            if variable.startswith("AIRFLOW__") and key:
                names.add((section, key))
        return names | settings.current().given.keys()

    def sections(self) -> list[str]:
        return sorted({section for section, _ in self._names()})

    def has_section(self, section: str) -> bool:
        return section.lower() in self.sections()

    def options(self, section: str) -> list[str]:
        return sorted(key for each, key in self._names() if each == section.lower())

    def items(self, section: str) -> list[tuple[str, str]]:
        return [(key, self.get(section, key)) for key in self.options(section)]

    def __getitem__(self, section: str) -> dict[str, str]:
        if not self.has_section(section):
            raise KeyError(section)
        return dict(self.items(section))

    def __contains__(self, section: str) -> bool:
        return self.has_section(section)

    def getsection(self, section: str) -> dict[str, Any] | None:
        """With numbers and switches converted. None if there is no such section."""
        return {key: _typed(text) for key, text in self.items(section)} or None

    def as_dict(self, display_sensitive: bool = False, **_: Any) -> dict[str, dict[str, str]]:
        source = Configuration(self._shows_secrets and display_sensitive)
        return {section: source[section] for section in self.sections()}

    def set(self, section: str, option: str, value: str | None = None) -> None:
        """Change a setting for this process alone."""
        name = section.lower(), option.lower()
        settings.current().given[MOVED.get(name, name)] = value or "", "conf.set"


def _typed(text: str) -> object:
    for convert in (int, float, _switch):
        try:
            return convert(text)
        except (ValueError, KeyError):
            continue
    return text


AirflowConfigParser = Configuration
conf = Configuration()
