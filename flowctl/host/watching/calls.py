"""The profile hook, which judges each call that a top level makes, directly or not."""

from __future__ import annotations

import enum
import functools
import os
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from types import CodeType, FrameType, ModuleType
from typing import Any

from pendulum import DateTime

from flowctl.authoring import link, parsing_context
from flowctl.host import libraries
from flowctl.host.watching import file_stamps, harmless, values
from flowctl.host.watching.names import Namespace

_EVENTS_BETWEEN_CLOCKS = 50_000
_PUBLIC_MODULES = {"posix": "os", "posixpath": "os.path", "genericpath": "os.path"}
# Packaging tools add these as Python starts, and every import runs them.
_FINDERS = frozenset(finder.__module__ for finder in sys.meta_path)
_HOLDERS = type, ModuleType
_NAMESPACES = globals, locals, vars  # the search for names sees what is done with these


class _Kind(enum.Enum):
    """How the calls of a piece of Python code are judged. `harmless` explains each."""

    USERS = enum.auto()
    TRANSPARENT = enum.auto()
    SELF_CONTAINED = enum.auto()
    FOR_LIBRARIES = enum.auto()
    FOLLOWS_LINKS = enum.auto()
    PARSING_CONTEXT = enum.auto()
    GIVES_TODAY = enum.auto()
    UNKNOWN = enum.auto()


_USERS, _TRANSPARENT = _Kind.USERS, _Kind.TRANSPARENT  # looking a member up is slow, for a hook
_SHIELDING = _Kind.SELF_CONTAINED, _Kind.FOLLOWS_LINKS, _Kind.GIVES_TODAY


class Calls:
    """Sees the calls of one load, and lists the user's code that ran."""

    def __init__(self, unknown: Callable[[str, FrameType | None], None], seconds: float) -> None:
        """`unknown` is told what was used, and by which frame. Watching ends after `seconds`."""
        self.ran: list[tuple[CodeType, Namespace]] = []  # the user's code
        self.followed: set[str] = set()  # paths whose symbolic links were followed
        self.context_read_at: tuple[str, int] | None = None
        self._unknown = unknown
        self._deadline, self._countdown = time.process_time() + seconds, _EVENTS_BETWEEN_CLOCKS
        self._kinds: dict[int, _Kind] = {}  # by id, as hashing code is slow
        self._kept: list[CodeType] = []  # so that no id is used again
        self._verdicts: dict[tuple[object, str], tuple[bool, bool]] = {}

    def hook(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "call":
            if (kind := self._kinds.get(id(frame.f_code))) is _USERS:
                self._count()
            elif kind is not _TRANSPARENT:
                self._entered(frame, kind or self._kind(frame))
        elif event == "return":
            if callable(argument) or type(argument) is ModuleType:
                self._returned(frame, argument)
            elif type(argument) is DateTime and self._kind(frame) is _Kind.GIVES_TODAY:
                link.expires(_end_of_day(argument))
        elif event == "c_call":
            if type(argument.__self__) not in values.PLAIN:
                self._called(frame, argument)
        else:
            self._count()

    def _count(self) -> None:
        """Give up when time is short, since watching must not make a top level pass its limit."""
        self._countdown -= 1
        if not self._countdown:
            self._countdown = _EVENTS_BETWEEN_CLOCKS
            if time.process_time() > self._deadline:
                self._unknown("more computing than can be watched in the time limit", None)

    def _entered(self, frame: FrameType, kind: _Kind) -> None:
        by_user = frame.f_back and self.is_users(frame.f_back)
        if kind is _Kind.UNKNOWN or (kind is _Kind.FOR_LIBRARIES and by_user):
            self._blame(frame, None)
        elif kind is _Kind.FOLLOWS_LINKS and self.users_frame(frame.f_back):
            path = frame.f_locals[frame.f_code.co_varnames[0]]
            if isinstance(path, str | bytes | os.PathLike):
                self.followed.add(file_stamps.absolute(path))
        elif kind is _Kind.PARSING_CONTEXT and not self.context_read_at:
            caller = self.users_frame(frame) or frame
            self.context_read_at = caller.f_code.co_filename, caller.f_lineno

    def _called(self, frame: FrameType, function: Any) -> None:
        owner = function.__self__
        kind = owner if issubclass(type(owner), _HOLDERS) else type(owner)
        key = function if owner is None else kind, function.__name__
        if (listed := self._verdicts.get(key)) is None:
            listed = self._verdicts[key] = (
                values.is_listed(function, harmless.COMPILED) or function in _NAMESPACES,
                values.is_listed(function, harmless.FOR_LIBRARIES),
            )
        for_all, for_libraries = listed
        if not (for_all or (for_libraries and not self.is_users(frame))):
            self._blame(frame, _spelled(function.__module__, function.__qualname__))

    def _returned(self, frame: FrameType, value: Any) -> None:
        """Judge what a library hands over, which the user may never name, as by `import_string`."""
        caller = frame.f_back
        if not caller or not self.is_users(caller) or self.is_users(frame) or is_importing(frame):
            return
        if type(value) is ModuleType:
            # Airflow's modules keep what they look up, where the search for names finds it.
            known = frame.f_globals.get("__name__") == "flowctl.compat.importer"
        else:
            known = values.is_harmless(value) or self._is_users_object(value)
        if not known:
            self._blame(frame, None, caller)

    def _is_users_object(self, value: Any) -> bool:
        kind = value if issubclass(type(value), type) else type(value)
        return any(kind.__module__ == namespace.get("__name__") for _, namespace in self.ran)

    def _blame(self, frame: FrameType, name: str | None, user: FrameType | None = None) -> None:
        """Report, under the name of what the user's code itself called."""
        if user := user or self.users_frame(frame):
            while frame is not user and frame.f_back:
                name = _spelled(frame.f_globals.get("__name__"), frame.f_code.co_qualname)
                frame = frame.f_back
            self._unknown(name or "", user)

    def users_frame(self, frame: FrameType | None) -> FrameType | None:
        """The frame of the user's that the result of what `frame` is doing can get to."""
        while frame:
            kind = self._kind(frame)
            if kind is _Kind.USERS:
                return frame
            if kind in _SHIELDING:
                return None
            frame = frame.f_back
        return None

    def is_users(self, frame: FrameType) -> bool:
        return self._kind(frame) is _Kind.USERS

    def _kind(self, frame: FrameType) -> _Kind:
        code = frame.f_code
        if (kind := self._kinds.get(id(code))) is None:
            module = str(frame.f_globals.get("__name__") or "")
            kind = self._kinds[id(code)] = _classify(code.co_filename, module, code.co_qualname)
            self._kept.append(code)
            if kind is _Kind.USERS:
                self.ran.append((code, frame.f_globals))
        return kind


def is_users_file(filename: str) -> bool:
    made = filename.startswith("<")  # by dataclasses and the like
    return not (made or libraries.is_library(filename))


def is_importing(frame: FrameType) -> bool:
    """Whether the frame is part of an `import` statement's machinery."""
    code = frame.f_code
    return code.co_name == "_import_unwatched" or code.co_filename.startswith("<frozen importlib")


def _end_of_day(moment: datetime) -> datetime:
    midnight = datetime(moment.year, moment.month, moment.day, tzinfo=moment.tzinfo)
    return (midnight + timedelta(days=1)).astimezone(UTC)


def _spelled(module: str | None, name: str) -> str:
    """A function's name, much as a DAG file would write it."""
    name = name.removesuffix(".__init__")
    if not module or module.partition(".")[0] in ("builtins", "flowctl"):
        return name
    if module.startswith("unusual_prefix_"):  # code that was generated for the DAG file
        return name
    return f"{_PUBLIC_MODULES.get(module, module.lstrip('_'))}.{name}"


@functools.cache  # a host fills it before it forks
def _classify(filename: str, module: str, function: str) -> _Kind:
    if module in _FINDERS:
        return _Kind.SELF_CONTAINED
    if is_users_file(filename):
        return _Kind.USERS
    if (module, function) == (parsing_context.__name__, "get_parsing_context"):
        return _Kind.PARSING_CONTEXT
    for listing, kind in (
        (harmless.LINK_FOLLOWERS, _Kind.FOLLOWS_LINKS),
        (harmless.TODAY, _Kind.GIVES_TODAY),
        (harmless.FOR_LIBRARIES, _Kind.FOR_LIBRARIES),
        (harmless.SELF_CONTAINED, _Kind.SELF_CONTAINED),
        (harmless.TRANSPARENT, _Kind.TRANSPARENT),
    ):
        if listing.has(module, function):
            return kind
    return _Kind.UNKNOWN if libraries.is_library(filename) else _Kind.TRANSPARENT
