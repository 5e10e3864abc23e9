"""Watches a DAG file's top level, to learn whether running it again could give anything else.

Files and Variables can be checked later, so they are listed. Any other use of the outside world
makes the file volatile. A function written in C counts as such a use unless it is known not to be.
"""

from __future__ import annotations

import builtins
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from types import CodeType, FrameType, ModuleType
from typing import Any

from flowctl.authoring import link
from flowctl.config import settings
from flowctl.host import libraries
from flowctl.spec.footprint import Footprint, digest, stamp
from flowctl.spec.requests import GetVariable, Mask, Request

_PLAIN = frozenset((dict, list, str, set, tuple, frozenset, bytes, int, float, bytearray))
_PURE_MODULES = frozenset(
    """
    _abc _ast _bisect _blake2 _codecs _collections _contextvars _csv _datetime _decimal _functools
    _hashlib _heapq _io _json _locale _md5 _operator _pendulum _sha1 _sha2 _sha256 _sha512 _sre
    _stat _string _struct _thread _typing _warnings _weakref _zoneinfo binascii builtins collections
    datetime decimal functools io itertools markupsafe math msgspec pendulum re rpds sys types
    typing unicodedata weakref yaml zlib zoneinfo
    """.split()  # noqa: SIM905
)
_PURE_IN_POSIX = frozenset(
    ("fspath", "getcwd", "putenv", "unsetenv", "getuid", "_path_normpath", "_path_splitroot_ex")
)
_IMPURE_NAMES = frozenset(
    ("now", "utcnow", "today", "start_new_thread", "start_joinable_thread", "input")
)
# Cython's functions, as in pandas and NumPy, reach no hook. Their names are all there is to see.
_TELLING_NAMES = frozenset(
    ("now", "utcnow", "today", "random", "default_rng", "datetime64", "Timestamp", "to_datetime")
)
_TELLING_TEXT = frozenset(("now", "today"))
# What these modules read or time is their own business: it does not reach the DAG.
_TRUSTED = (
    "importlib._bootstrap",
    "zipimport",
    "logging",
    "warnings",
    "linecache",
    "inspect",
    "zoneinfo",
    "pytz",
    "pendulum.tz",
    "flowctl.host",
    "flowctl.compat.importer",
    "flowctl.config",
)
# They look at the disk, but only to spell a path out.
_PATH_NAMERS = {("posixpath", "realpath"), ("pathlib", "resolve"), ("pathlib._local", "resolve")}
_OUTSIDE_EVENTS = ("socket.", "subprocess.", "sqlite3.", "ctypes.", "os.system", "os.fork")
_WRITES = os.O_WRONLY | os.O_RDWR
_CLOCK_GRAIN = 20_000_000  # file times lag the clock by up to a tick of the kernel's


class Recording:
    def __init__(self, path: str) -> None:
        self.footprint = Footprint()
        self._paths = {path}
        self._active = False
        self._seen_code: dict[int, CodeType] = {}  # by id, as hashing code is slow
        self._users_files: dict[str, bool] = {}
        self._pure: dict[tuple[type, str], bool] = {}
        # All that comes after this entry is new. Listing the old would copy hundreds of pages.
        sys.modules[__name__] = sys.modules.pop(__name__)
        self._keepable: list[str] | None = None
        self._began = time.time_ns()
        self._open_before = _open_descriptors()

    @contextmanager
    def watching(self) -> Iterator[None]:
        sys.addaudithook(self._audit)
        self._import, builtins.__import__ = builtins.__import__, self._import_unwatched
        self._ask = link.connect(self._asked)
        self._active, began = True, time.process_time()
        sys.setprofile(self._profile)
        try:
            yield
        finally:
            sys.setprofile(None)
            self._active, self.footprint.seconds = False, time.process_time() - began
            link.connect(self._ask)
            if builtins.__import__ == self._import_unwatched:
                builtins.__import__ = self._import

    def _import_unwatched(self, name: str, *args: Any, **kwargs: Any) -> ModuleType:
        """The hook would make importing a large library several times slower."""
        if not (self._active and sys.getprofile() and libraries.is_well_known(name)):
            return self._import(name, *args, **kwargs)
        sys.setprofile(None)
        try:
            return self._import(name, *args, **kwargs)
        finally:
            self._watch_again()

    def _watch_again(self) -> None:
        if not self.footprint.volatile:
            sys.setprofile(self._profile)

    def finish(self, failed: bool) -> Footprint:
        if threading.active_count() > 1 or _open_descriptors() != self._open_before:
            self._volatile("a file, a connection or a thread left open")
        fresh = self._fresh_modules()
        for name in fresh:
            filename = vars(sys.modules[name]).get("__file__")
            if filename and not libraries.is_library(filename):
                self._read(filename)
        config = settings.current()
        self._paths |= {str(config.plugins_folder), str(config.home / "config")}
        if failed:
            self._volatile("an error")
            self._paths.update(libraries.install_folders())  # installing a package may mend it
        for path in self._paths:
            seen = stamp(path)
            # A file that changed while it was being read gets a stamp that never matches.
            racing = seen and self._began - _CLOCK_GRAIN < seen[0] <= time.time_ns()
            self.footprint.files[path] = (0, 0, 0) if racing else seen
        self.footprint.expires = link.expiry
        self.footprint.libraries = libraries.keepable(
            fresh if self._keepable is None else set(fresh).intersection(self._keepable)
        )
        return self.footprint

    def _fresh_modules(self) -> list[str]:
        names = list(takewhile(__name__.__ne__, reversed(sys.modules)))
        return [name for name in names[::-1] if isinstance(sys.modules.get(name), ModuleType)]

    def _volatile(self, cause: str) -> None:
        self.footprint.volatile = self.footprint.volatile or cause
        if self._active:
            sys.setprofile(None)  # there is nothing more to learn from it

    def _asked(self, request: Request[Any]) -> object:
        reply = self._ask(request)
        if isinstance(request, GetVariable):
            self.footprint.variables[request.key] = digest(reply)  # type: ignore[arg-type]
        elif not isinstance(request, Mask):
            self._volatile(type(request).__name__)
        return reply

    def _profile(self, frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call":
            owner = function.__self__
            if type(owner) in _PLAIN:
                return
            kind = owner if isinstance(owner, type | ModuleType) else type(owner)
            key = kind, function.__name__
            if (pure := self._pure.get(key)) is None:  # type: ignore[arg-type]
                pure = self._pure[key] = _is_pure(kind, function)  # type: ignore[index]
            if not pure and self._reaches_user(frame):
                self._volatile(function.__qualname__)
        elif event == "call" and id(code := frame.f_code) not in self._seen_code:
            self._seen_code[id(code)] = code
            if self._is_users(code):
                told = _TELLING_NAMES.intersection(code.co_names)
                if "numpy" in sys.modules:
                    told |= _TELLING_TEXT.intersection(c for c in code.co_consts if type(c) is str)
                if told:
                    self._volatile(min(told))

    def _is_users(self, code: CodeType) -> bool:
        if (found := self._users_files.get(name := code.co_filename)) is None:
            made = name.startswith("<")  # by dataclasses and the like
            found = self._users_files[name] = not (made or libraries.is_library(name))
        return found

    def _reaches_user(self, frame: FrameType | None) -> bool:
        """Whether the result of what `frame` is doing can get to the user's code."""
        while frame:
            code = frame.f_code
            if self._is_users(code):
                return True
            module = frame.f_globals.get("__name__") or ""
            if module.startswith(_TRUSTED) or (module, code.co_name) in _PATH_NAMERS:
                return False
            if module.startswith("flowctl.") and "expires" in code.co_names:
                return False
            frame = frame.f_back
        return False

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if not self._active:
            return
        if event == "open" and isinstance(args[0], str | bytes | os.PathLike):
            path = os.path.abspath(os.fsdecode(args[0]))
            if path.endswith(".py") and not libraries.is_library(path):
                self._read(path)
            if self._reaches_user(sys._getframe(1)):
                if args[2] & _WRITES or path.startswith(("/dev/", "/proc/", "/sys/")):
                    self._volatile(f"open({path!r})")
                else:
                    self._paths.add(path)
        elif event == "exec":
            # A library's import may lead to the user's code, as to a plugin.
            if isinstance(args[0], CodeType) and self._is_users(args[0]):
                self._watch_again()
        elif event in ("os.putenv", "os.unsetenv"):
            # A library imported from here on may be configured by that variable.
            if self._keepable is None and self._reaches_user(sys._getframe(1)):
                self._keepable = self._fresh_modules()
        elif event.startswith(_OUTSIDE_EVENTS) and self._reaches_user(sys._getframe(1)):
            self._volatile(event)

    def _read(self, source: str) -> None:
        if libraries.is_installed(source):  # any install or upgrade changes the folder
            self._paths.update(libraries.install_folders())
        else:
            self._paths.add(source)


def _is_pure(kind: type | ModuleType, function: Any) -> bool:
    name = function.__name__
    if isinstance(kind, ModuleType):
        module = kind.__name__
    else:
        owners = (base for base in (*kind.__mro__, type) if name in vars(base))
        module = function.__module__ or next(owners, kind).__module__
    module = module.partition(".")[0]
    if name in _IMPURE_NAMES:
        return False
    return module in _PURE_MODULES or (module == "posix" and name in _PURE_IN_POSIX)


def _open_descriptors() -> int:
    return len(os.listdir("/dev/fd"))
