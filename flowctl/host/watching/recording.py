"""Watches a DAG file's top level, to learn whether running it again could give anything else.

Files and Variables can be checked later, so they are listed. The use of anything else that is not
known to be harmless makes the file volatile.
"""

from __future__ import annotations

import builtins
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from itertools import takewhile
from types import CodeType, FrameType, ModuleType
from typing import Any

from flowctl.authoring import link, plugins
from flowctl.authoring.definition.dag import DAG
from flowctl.authoring.policies import LOCAL_SETTINGS
from flowctl.config import discovery, settings
from flowctl.host import libraries
from flowctl.host.watching import calls, file_stamps, harmless, later_imports, names, template_files
from flowctl.spec.errors import FlowctlError
from flowctl.spec.footprint import Footprint, digest
from flowctl.spec.requests import GetConnection, GetVariable, Mask, Request

_WRITES = os.O_WRONLY | os.O_RDWR
_WATCHED_SHARE = 1 / 3  # of a top level's time limit


class Recording:
    """Makes the footprint of one load: use `watching` around it, and then `finish`."""

    def __init__(self, path: str) -> None:
        self.footprint = Footprint()
        config = settings.current()
        limit = config.seconds("core", "dagbag_import_timeout") or float("inf")
        self._calls = calls.Calls(self._unknown, limit * _WATCHED_SHARE)
        self._files = file_stamps.FileStamps(path)
        self._plugins = os.path.join(config.plugins_folder, "")
        self._data: set[str] = set()
        self._imported: set[str] = set()  # also those that are not in `sys.modules`
        self._found: set[str] = set()  # the preloaded modules that it has imported
        self._first_on_path = sys.path[0]
        self._active = self._paused = self._lists_code = False
        self._reached_users_code = False  # the slow profile hook is not needed until then
        # All that comes after this entry is new. Listing the old would copy hundreds of pages.
        sys.modules[__name__] = sys.modules.pop(__name__)
        self._keepable: list[str] | None = None
        self._open_before = _open_descriptors()

    @contextmanager
    def watching(self) -> Iterator[None]:
        def audit(event: str, args: tuple[Any, ...]) -> None:
            if event not in harmless.EVENTS and self._active:
                self._audited(event, args, sys._getframe().f_back)

        # The profile hook's own steps are audited, and a bound method is slow to call from there.
        sys.addaudithook(audit)
        self._import, builtins.__import__ = builtins.__import__, self._import_unwatched
        self._ask = link.connect(self._asked)
        self._active, began = True, time.process_time()
        try:
            yield
        finally:
            self._active, self.footprint.seconds = False, time.process_time() - began
            if self._is_hooked():
                sys.setprofile(None)
            elif self._reached_users_code:  # Python also drops a hook that raises
                self._volatile("a profiler or an error that ended the watch on it")
            link.connect(self._ask)
            if builtins.__import__ == self._import_unwatched:
                builtins.__import__ = self._import

    def find_code(self, dags: list[DAG]) -> None:
        """List all that these DAGs are known to run. Only a reading that is stored needs that."""
        loaded = {vars(sys.modules[name]).get("__file__") or "" for name in self._fresh_modules()}
        for path in loaded | self._imported:
            if path.endswith(".py") and os.path.isfile(path):
                self._files.add_code(file_stamps.absolute(path))
        for folder in settings.current().plugins_folder, settings.current().home / "config":
            self._files.add_code(f"{folder}/{LOCAL_SETTINGS}.py")
        later_imports.follow(filter(os.path.isfile, self._files.code()), self._files.add_code)
        template_files.follow(dags, self._files.add_code)
        self._lists_code = True

    def data_read(self) -> list[str]:
        """The files that the top level opened, and the folders that it listed."""
        return sorted(self._data)

    def finish(self, failed: bool) -> Footprint:
        footprint, fresh = self.footprint, self._fresh_modules()
        if failed:
            footprint.volatile = "an error"
            self._files.add_packages()  # installing one may mend it
        if not footprint.volatile and (found := names.first_unknown(self._calls.ran)):
            filename, reference = found
            self._volatile(_unknown_use(str(reference), _place(filename, reference.line)))
        if threading.active_count() > 1 or _open_descriptors() != self._open_before:
            self._volatile("a file, a connection or a thread that is left open")
        if place := self._calls.context_read_at:
            footprint.per_task = f"get_parsing_context at {_place(*place)}"
        for name in fresh:
            source = vars(sys.modules[name]).get("__file__")
            if source and not libraries.is_library(source):
                self._files.add_source(source)
        self._files.add_followed(self._calls.followed)
        footprint.files, footprint.expires = self._files.stamps(), link.expiry
        footprint.code = self._files.code() if self._lists_code else []
        footprint.libraries = libraries.keepable(
            fresh if self._keepable is None else set(fresh).intersection(self._keepable)
        )
        if later_imports.sets_variable_first(
            code for code, _ in self._calls.ran if code.co_name == "<module>"
        ):
            footprint.configures_libraries = True
        footprint.proven = not footprint.volatile
        _forget_missing_folders()
        return footprint

    def _fresh_modules(self) -> list[str]:
        fresh = list(takewhile(__name__.__ne__, reversed(sys.modules)))
        return [name for name in fresh[::-1] if isinstance(sys.modules.get(name), ModuleType)]

    # The profile hook

    def _is_hooked(self) -> bool:
        return sys.getprofile() == self._calls.hook

    def _import_unwatched(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        """Import a well-known library without the profile hook, which would slow it many times."""
        if self._active and libraries.preloaded and not level:
            self._note_preloaded(name, fromlist, globals)
        if level or not (self._active and libraries.is_well_known(name) and self._is_hooked()):
            return self._import(name, globals, locals, fromlist, level)
        self._paused = True
        sys.setprofile(None)
        try:
            return self._import(name, globals, locals, fromlist, level)
        except ModuleNotFoundError:
            self._files.add_packages()
            raise
        finally:
            self._resume()

    def _note_preloaded(self, module: str, members: Any, importer: Any) -> None:
        """A library that is loaded already misses what the file did to configure or replace it."""
        wanted = {module, *(f"{module}.{member}" for member in members or ())}
        if not (found := (wanted & libraries.preloaded) - self._found):
            return
        self.footprint.found_libraries = True
        self._found |= found
        if calls.is_users_file(str((importer or {}).get("__file__") or "<")):
            ahead = list(takewhile(lambda each: each != self._first_on_path, sys.path))
            other = PathFinder.find_spec(module.partition(".")[0], ahead)
            if self._keepable is not None or (other and other.origin):
                self.footprint.configures_libraries = True

    def _resume(self) -> None:
        if self._paused and not self.footprint.volatile:
            sys.setprofile(self._calls.hook)
        self._paused = False

    # Findings

    def _volatile(self, cause: str) -> None:
        self.footprint.volatile = self.footprint.volatile or cause
        if self._active and self._is_hooked():
            sys.setprofile(None)  # there is nothing more to learn from it

    def _unknown(self, what: str, user: FrameType | None) -> None:
        self._volatile(_unknown_use(what, _place_of(user)) if user else what)

    def _asked(self, request: Request[Any]) -> object:
        try:
            reply = self._ask(request)
        except FlowctlError:  # the top level may go on without, and be given it another time
            self._volatile("a request that was refused")
            raise
        if isinstance(request, GetVariable):
            seen = digest(reply)  # type: ignore[arg-type]
            if self.footprint.variables.setdefault(request.key, seen) != seen:
                self._volatile(f"Variable {request.key!r}, which changed while it ran")
        elif not isinstance(request, Mask):
            what = "a Connection" if isinstance(request, GetConnection) else "the database"
            user = self._users_frame(sys._getframe(1))
            self._volatile(f"the use of {what}" + (f" at {_place_of(user)}" if user else ""))
        return reply

    # The audit hook

    def _audited(self, event: str, args: tuple[Any, ...], frame: FrameType | None) -> None:
        if event == "open":
            self._opened(args[0], args[2], frame)
        elif event == "exec":
            if isinstance(args[0], CodeType) and calls.is_users_file(args[0].co_filename):
                self._running(args[0], frame)
        elif event == "os.scandir" and str(args[0]).startswith(self._plugins):
            self._files.add(str(args[0]))
        elif event == "import" and not self._paused:
            while frame and calls.is_importing(frame):
                frame = frame.f_back
            if frame and self._calls.is_users(frame):
                self._files.add_import(args[0])
        elif user := self._users_frame(frame):
            if event in ("os.listdir", "os.scandir") and isinstance(args[0], str | os.PathLike):
                self._data.add(file_stamps.absolute(args[0]))
            if event not in ("os.putenv", "os.unsetenv"):
                self._unknown(event, user)
            elif self._keepable is None:  # it may configure a library that is imported later
                self._keepable = self._fresh_modules()

    def _running(self, code: CodeType, frame: FrameType | None) -> None:
        """Turn the profile hook on, as a module of the user's is about to run."""
        if frame and calls.is_importing(frame):
            self._imported.add(code.co_filename)
        if not self._reached_users_code:
            self._reached_users_code = True
            sys.setprofile(self._calls.hook)
        elif self._paused and _is_no_dependency(code, frame):
            self._resume()

    def _users_frame(self, frame: FrameType | None) -> FrameType | None:
        return None if self._paused else self._calls.users_frame(frame)

    def _opened(self, target: Any, flags: int, frame: FrameType | None) -> None:
        user = self._users_frame(frame)
        if isinstance(target, int):
            if user:
                self._unknown(f"file descriptor {target}", user)
            return
        path = file_stamps.absolute(target)
        if path.endswith(".py") and not libraries.is_library(path):
            self._files.add_source(path)
        if not user:
            return
        if flags & _WRITES:
            self._files.written.add(path)
            self._volatile(f"a write to a file at {_place_of(user)}")
        elif file_stamps.can_be_stamped(path):
            self._files.add(path)
            self._data.add(path)
        else:
            self._volatile(f"a read of a device or a pipe at {_place_of(user)}")


def _is_no_dependency(code: CodeType, frame: FrameType | None) -> bool:
    """Whether a library's import has led to the user's code, and not to a package that it needs."""
    if not libraries.is_installed(code.co_filename):
        return True
    while frame and frame.f_globals is not vars(plugins):
        frame = frame.f_back
    return frame is not None


def _unknown_use(what: str, place: str) -> str:
    return f"{what} at {place}, which is not known to be harmless"


def _place(filename: str, line: int) -> str:
    return f"{discovery.stored_path(filename)}:{line}"


def _place_of(frame: FrameType) -> str:
    return _place(frame.f_code.co_filename, frame.f_lineno)


def _open_descriptors() -> int:
    return len(os.listdir("/dev/fd"))


def _forget_missing_folders() -> None:
    """Have forks look again for folders on `sys.path`, which may have been made since."""
    for folder, finder in list(sys.path_importer_cache.items()):
        if finder is None:
            del sys.path_importer_cache[folder]
