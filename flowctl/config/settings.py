"""Reads settings: the environment first, then `flowctl.cfg`, then the default."""

from __future__ import annotations

import configparser
import functools
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path

from flowctl.config.options import MOVED, OPTIONS
from flowctl.spec.errors import Invalid, NotFound, suggestion

Key = tuple[str, str]

_PREFIX = "FLOWCTL__"
_SWITCHES = {**configparser.ConfigParser.BOOLEAN_STATES, "t": True, "f": False}


class Settings:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.home = Path(environ.get("FLOWCTL_HOME") or "~/flowctl").expanduser().absolute()
        self.file = self.home / "flowctl.cfg"
        # Each value that the user gave, with where it came from.
        self.given: dict[Key, tuple[str, str]] = {}
        for key, value in self._read_file().items():
            key = MOVED.get(key, key)
            self.given[key] = _bare(key, value), self.file.name
        for name, value in environ.items():
            section, _, option = name.removeprefix(_PREFIX).lower().partition("__")
            if name.startswith(_PREFIX) and option:
                self.given[MOVED.get((section, option), (section, option))] = value.strip(), name

    def _read_file(self) -> dict[Key, str]:
        parser = configparser.ConfigParser(interpolation=None)
        try:
            parser.read(self.file, encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise Invalid(f"{self.file} is not UTF-8 text. Save it as UTF-8.") from None
        except configparser.ParsingError as error:  # its own text would quote the line's secrets
            line = getattr(error, "lineno", None) or error.errors[0][0]
            raise Invalid(f"{self.file}:{line}: expected `key = value` in a [section].") from None
        except configparser.Error as error:
            raise Invalid(str(error)) from None
        return {
            (section.strip().lower(), key): value
            for section in parser.sections()
            for key, value in parser.items(section)
        }

    def get(self, section: str, key: str) -> str:
        """The value as text; empty if unset."""
        section, key = MOVED.get((section, key), (section, key))
        option = OPTIONS.get(section, {}).get(key)
        value = self.given.get((section, key), (None,))[0]
        if value is not None and (value or option is None):
            return value
        if option is None:
            raise NotFound(_no_such(section, key))
        return option.default.replace("{home}", str(self.home))

    def is_set(self, section: str, key: str) -> bool:
        return bool(self.get(section, key))

    def integer(self, section: str, key: str) -> int:
        value = self.get(section, key)
        if not value.isdecimal():
            raise self._wrong(section, key, "a whole number, 0 or more")
        return int(value)

    def seconds(self, section: str, key: str) -> float:
        try:
            value = float(self.get(section, key))
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise self._wrong(section, key, "a number of seconds, 0 or more")
        return value

    def switch(self, section: str, key: str) -> bool:
        value = _SWITCHES.get(self.get(section, key).lower())
        if value is None:
            raise self._wrong(section, key, "True or False")
        return value

    def path(self, section: str, key: str) -> Path:
        return Path(os.path.abspath(os.path.expandvars(os.path.expanduser(self.get(section, key)))))

    def _wrong(self, section: str, key: str, expected: str) -> Invalid:
        value, source = self.given.get((section, key), ("", "its default"))
        return Invalid(f"[{section}] {key} must be {expected}, not {value!r} (from {source}).")

    def validate(self) -> list[str]:
        """Raise on a value of the wrong type; return a sentence for each unknown setting."""
        readers = {int: self.integer, float: self.seconds, bool: self.switch, str: self.get}
        unknown = []
        for (section, key), (value, source) in self.given.items():
            if option := OPTIONS.get(section, {}).get(key):
                if value:
                    readers[option.kind](section, key)
            elif section in OPTIONS:  # other sections belong to providers and to DAG authors
                unknown.append(f"{source}: {_no_such(section, key)}")
        return unknown

    @functools.cached_property
    def dags_folder(self) -> Path:
        return self.path("core", "dags_folder")

    @functools.cached_property
    def plugins_folder(self) -> Path:
        return self.path("core", "plugins_folder")

    @functools.cached_property
    def logs_folder(self) -> Path:
        return self.path("logging", "base_log_folder")


def _bare(key: Key, value: str) -> str:
    """Without the quotes, or the comment after it, that people write from habit."""
    option = OPTIONS.get(key[0], {}).get(key[1])
    if option is None:
        return value
    if quoted := re.fullmatch(r"""(["'])(.*?)\1(\s+[#;].*)?""", value):
        return quoted[2]
    return value if option.secret else re.sub(r"\s+[#;].*", "", value)  # a password may hold " #"


def _no_such(section: str, key: str) -> str:
    names = [f"[{name}] {option}" for name, options in OPTIONS.items() for option in options]
    return f"There is no setting [{section}] {key}.{suggestion(f'[{section}] {key}', names)}"


@functools.cache
def current() -> Settings:
    """This process's settings. `current.cache_clear()` reads them again."""
    return Settings(os.environ)
