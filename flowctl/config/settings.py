"""Reads settings: `FLOWCTL__*` first, then `flowctl.cfg`, then `AIRFLOW__*`, then the default."""

from __future__ import annotations

import configparser
import functools
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from flowctl.config import (
    airflow_variables,
    indirect,
    remote_logs,
    settings_file,
    testing_session,
    withheld,
)
from flowctl.config.airflow_variables import Use
from flowctl.config.indirect import Indirect
from flowctl.config.options import MOVED, OPTIONS, Option
from flowctl.spec.errors import Invalid, NotFound, suggestion

Key = tuple[str, str]
T = TypeVar("T")

_PREFIX = "FLOWCTL__"
_SWITCHES = {**configparser.ConfigParser.BOOLEAN_STATES, "t": True, "f": False}
WEIGHT_RULES = ("downstream", "upstream", "absolute")
_AIRFLOWS_XCOM = re.compile(r"airflow\.(models|sdk)[\w.]*\.(Base)?XCom")
_TRANSPORT = "celery_broker_transport_options"
_MOVED_SECTIONS = {"kubernetes": "kubernetes_executor"}


@functools.lru_cache(maxsize=1024)  # it is asked several times for each task
def canonical(section: str, key: str) -> Key:
    """Today's name of a setting. A variable has to spell a dot in a section as an underscore."""
    section, key = section.lower().replace(".", "_"), key.lower()
    return MOVED.get((section, key), (_MOVED_SECTIONS.get(section, section), key))


def option_of(name: Key) -> Option | None:
    return OPTIONS.get(name[0], {}).get(name[1])


def variable_of(name: Key) -> str:
    return f"{_PREFIX}{name[0]}__{name[1]}".upper()


class Settings:
    def __init__(self, environ: Mapping[str, str]) -> None:
        self.home = Path(environ.get("FLOWCTL_HOME") or "~/flowctl").expanduser().absolute()
        self.file = self.home / "flowctl.cfg"
        # Each value that the user gave, with where it came from.
        self.given: dict[Key, tuple[str, str]] = {}
        # The same for the `AIRFLOW__` variables that flowctl does not take.
        self.left: dict[Key, tuple[str, str]] = {}
        self.unfetched: dict[Key, Indirect] = {}
        self.derived: dict[str, Any] = {}  # what others work out from them, until one changes
        self._defaults: dict[Key, str] = {}  # those that have been asked for
        self._environ = dict(environ)  # a task's environment later loses its secrets
        in_file = {} if environ.get(withheld.NO_FILE) else settings_file.read(self.file)
        for name, text in by_canonical_name(in_file).items():
            self.given[name] = settings_file.meaning(text, option_of(name)), self.file.name
        for name, variable in variables_in(environ, _PREFIX).items():
            self.given[name] = environ[variable].strip(), variable
        # An empty value leaves one of flowctl's settings unset.
        self.given = {n: each for n, each in self.given.items() if each[0] or not option_of(n)}
        self._add_airflows(environ)
        # The address as it was given, and the folder whose database takes its place for tests.
        self.live_database = self.get("database", "sql_alchemy_conn")
        self.throwaway: Path | None = None
        self.join_tests()

    @property
    def unit_test_folder(self) -> Path | None:
        is_on = _SWITCHES.get(self.get("core", "unit_test_mode").lower())
        return self.home / testing_session.UNIT_TEST_FOLDER if is_on else None

    def join_tests(self) -> None:
        """Take the throwaway database of the tests that this process is part of, if any."""
        session, lasting = testing_session.find(self._environ), self.unit_test_folder
        if session and testing_session.replaces(session, self.live_database):
            self.throwaway = session
        else:
            self.throwaway = lasting
        if self.throwaway:
            self.given = {
                name: (value, source)
                for name, (value, source) in self.given.items()
                if source.startswith(airflow_variables.PREFIX)
                or not testing_session.reaches_live_service(name, value)
            }
            self._add_airflows(self._environ)
            for name, value in testing_session.settings_in(self.throwaway).items():
                self.given[name] = value, "a test run"
            self._forget_folders()

    def follow_environment(self) -> None:
        """Airflow reads its variables at each use, and so tests change them as they go."""
        if not testing_session.is_own():
            return
        prefix = airflow_variables.PREFIX
        latest = {name: text for name, text in os.environ.items() if name.startswith(prefix)}
        others = {name: text for name, text in self._environ.items() if not name.startswith(prefix)}
        if others | latest != self._environ:
            self.given = {
                n: each for n, each in self.given.items() if not each[1].startswith(prefix)
            }
            self._environ, self.left, self.unfetched = others | latest, {}, {}
            self._add_airflows(self._environ)

    def _add_airflows(self, environ: Mapping[str, str]) -> None:
        variables = variables_in(environ, airflow_variables.PREFIX)
        for name, variable in variables.items():
            if _indirect_option(name):
                continue
            # Airflow expands these, and leaves a `%%` in a variable as it is.
            value = os.path.expanduser(os.path.expandvars(environ[variable])).strip()
            place = self.given if airflow_variables.use_of(*name) is Use.TAKEN else self.left
            place.setdefault(name, (value, variable))
        for ending in indirect.ENDINGS:
            for (section, key), variable in variables.items():
                name, text = canonical(section, key.removesuffix(ending)), environ[variable].strip()
                if not (key.endswith(ending) and text):
                    continue
                if airflow_variables.use_of(*name) is not Use.TAKEN:
                    if option_of(name):
                        self.left[section, key] = text, variable
                elif name not in self.given:
                    self.unfetched.setdefault(name, Indirect(variable, text))

    def find(self, name: Key) -> str | None:
        """The value that the user gave, if any. It runs a `_CMD` the first time."""
        if source := self.unfetched.get(name):
            value = self._fetch(name, source)
            self.unfetched.pop(name, None)
            if value is not None:
                self.given[name] = value, source.variable
        return self.given[name][0] if name in self.given else None

    def _fetch(self, name: Key, source: Indirect) -> str | None:
        if source.in_backend and name[0] == "secrets":
            raise Invalid(f"{source.variable}: the secrets backend cannot hold its own settings.")
        can_fetch = not source.in_backend or self.is_set("secrets", "backend")
        value = source.fetch(self._environ) if can_fetch else None
        if value is None and option_of(name):
            cause = (
                "the secrets backend has no such value"
                if can_fetch
                else "no [secrets] backend is set"
            )
            raise Invalid(f"{source.variable} cannot be read: {cause}.")
        if value is not None:
            self._environ[variable_of(name)] = value
        return value

    def fetch_once(self) -> None:
        """Run each `_CMD` and `_SECRET` now, and hand the values down to child processes.

        An author's `cleanup_cmd` is a setting of its own, which is not to be run unasked.
        """
        wanted = [
            name for name in self.unfetched if option_of(name) or indirect.may_be_secret(name[1])
        ]
        for name in sorted(wanted, key=lambda name: name[0] != "secrets"):
            if (value := self.find(name)) is not None:
                os.environ[variable_of(name)] = value

    def get(self, section: str, key: str) -> str:
        """The value as text; empty if unset."""
        name = section, key
        if name in self._defaults and name not in self.given and name not in self.unfetched:
            return self._defaults[name]
        name = canonical(section, key)
        option, value = option_of(name), self.find(name)
        if value is not None and (value or option is None):
            return value
        if option is None:
            raise NotFound(_no_such(*name))
        self._defaults[name] = option.default.replace("{home}", str(self.home))
        return self._defaults[name]

    def is_set(self, section: str, key: str) -> bool:
        return bool(self.get(section, key))

    def has_database(self) -> bool:
        """Whether one is named, or has been made in the home folder."""
        is_named = self.find(("database", "sql_alchemy_conn"))
        return bool(is_named) or (self.home / "flowctl.db").exists()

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

    def ignore_syntax(self) -> str:
        syntax = self.get("core", "dag_ignore_file_syntax").lower()
        if syntax not in ("", "glob", "regexp"):
            raise self._wrong("core", "dag_ignore_file_syntax", "glob or regexp")
        return syntax

    def _wrong(self, section: str, key: str, expected: str) -> Invalid:
        value, source = self.given.get((section, key), ("", "its default"))
        return Invalid(f"[{section}] {key} must be {expected}, not {value!r} (from {source}).")

    def validate(self) -> list[str]:
        """Raise on a value of the wrong type; return a sentence for each unknown setting."""
        self.fetch_once()
        readers = {int: self.integer, float: self.seconds, bool: self.switch, str: self.get}
        for name, (value, _) in self.given.items():
            if value and (option := option_of(name)):
                readers[option.kind](*name)
        self.ignore_syntax()
        remote_logs.validate(self)
        if not _is_zone(self.get("core", "default_timezone")):
            raise self._wrong("core", "default_timezone", "a zone such as Europe/Berlin, or system")
        rule = self.get("core", "default_task_weight_rule")
        if rule not in WEIGHT_RULES and "." not in rule:
            raise self._wrong("core", "default_task_weight_rule", " or ".join(WEIGHT_RULES))
        return self.unknown()

    def unknown(self) -> list[str]:
        """Sentences that name the settings that were given and that flowctl lacks."""
        unknown = [
            f"{source}: {_no_such(*name)}"
            for name, (_, source) in self.given.items()
            # Other sections belong to providers and to DAG authors.
            if airflow_variables.is_core_section(name[0]) and not option_of(name)
        ]
        timeout = self.given.get((_TRANSPORT, "visibility_timeout"))
        if timeout and (_TRANSPORT, "ack_emulation") not in self.given:
            unknown.append(
                f"{timeout[1]}: visibility_timeout changes nothing, since the scheduler itself "
                "sends again what no worker has claimed."
            )
        if idle := self._left_as(Use.NO_EFFECT):
            unknown.append(f"flowctl has no such settings, so these change nothing in it: {idle}.")
        return unknown

    def left_to_airflow(self) -> list[str]:
        """Sentences that name the variables that flowctl leaves on purpose."""
        sentences = []
        if never := self._left_as(Use.NEVER):
            sentences.append(
                f"Not taken, since they may be a live Airflow's: {never}. flowctl's own begin "
                f"with {_PREFIX}."
            )
        if folders := self._left_as(Use.FOR_CHECKS):
            sentences.append(f"Not taken, except by `flowctl check` and DagBag: {folders}.")
        return sentences

    def _left_as(self, use: Use) -> str:
        variables = (
            variable
            for name, (_, variable) in self.left.items()
            if airflow_variables.use_of(*(_indirect_option(name) or name)) is use
        )
        return ", ".join(sorted(variables))

    def airflows_folders(self) -> dict[Key, str]:
        """Airflow's folders and how it reads them, where flowctl has been given no setting."""
        return {
            name: value
            for name, (value, _) in self.left.items()
            if value and airflow_variables.use_of(*name) is Use.FOR_CHECKS and not self.find(name)
        }

    @contextmanager
    def overriding(self, values: Mapping[Key, str]) -> Iterator[None]:
        """Use other values for a while, here and in the processes that are started meanwhile."""
        variables = {variable_of(name): value for name, value in values.items()}
        given = {name: self.given[name] for name in values if name in self.given}
        environ = {name: os.environ[name] for name in variables if name in os.environ}
        self.given |= {name: (value, variable_of(name)) for name, value in values.items()}
        os.environ.update(variables)
        self._forget_folders()
        try:
            yield
        finally:
            for name in values:
                del self.given[name]
                os.environ.pop(variable_of(name), None)
            self.given |= given
            os.environ.update(environ)
            self._forget_folders()

    def _forget_folders(self) -> None:
        for cached in "dags_folder", "plugins_folder", "logs_folder":
            vars(self).pop(cached, None)
        self.derived.clear()

    @functools.cached_property
    def dags_folder(self) -> Path:
        return self.path("core", "dags_folder")

    @functools.cached_property
    def plugins_folder(self) -> Path:
        return self.path("core", "plugins_folder")

    @functools.cached_property
    def xcom_backend(self) -> str:
        """Empty for Airflow's own class, under any of its names."""
        path = self.get("core", "xcom_backend")
        return "" if _AIRFLOWS_XCOM.fullmatch(path) else path

    @functools.cached_property
    def logs_folder(self) -> Path:
        return self.path("logging", "base_log_folder")


def by_canonical_name(found: Mapping[Key, T]) -> dict[Key, T]:
    """Where a setting has both its names, the newer one counts."""
    older_first = sorted(found, key=lambda name: canonical(*name) == (name[0].lower(), name[1]))
    return {canonical(*name): found[name] for name in older_first}


def variables_in(environ: Mapping[str, str], prefix: str) -> dict[Key, str]:
    found = {}
    for variable in environ:
        section, _, key = variable.removeprefix(prefix).lower().partition("__")
        if variable.startswith(prefix) and key:
            found[section, key] = variable
    return by_canonical_name(found)


def _indirect_option(name: Key) -> Key | None:
    """The setting of flowctl's that this name is the `_cmd` or `_secret` form of."""
    stem, _, ending = name[1].rpartition("_")
    plain = canonical(name[0], stem)
    return plain if f"_{ending}" in indirect.ENDINGS and option_of(plain) else None


def _is_zone(name: str) -> bool:
    if name.lower() in ("utc", "system"):
        return True
    import zoneinfo

    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return False
    return True


def _no_such(section: str, key: str) -> str:
    import difflib

    # By the key first, or a section's name alone would make any two look alike.
    names = [
        f"[{name}] {option}"
        for name, options in OPTIONS.items()
        for option in difflib.get_close_matches(key, options, cutoff=0.75)
    ]
    return f"There is no setting [{section}] {key}.{suggestion(f'[{section}] {key}', names)}"


@functools.cache
def current() -> Settings:
    """This process's settings. `current.cache_clear()` reads them again."""
    return Settings(withheld.environ())


def begin_test_session() -> None:
    """Make this process, and the commands that it starts, use a throwaway database."""
    seed = None
    with suppress(Invalid):  # whatever needs the settings will say what is wrong with them
        seed = Settings(os.environ).unit_test_folder
    testing_session.begin(seed)
    if current.cache_info().currsize:
        current().join_tests()
