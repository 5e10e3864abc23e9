"""Compiles users' files through a cache that goes by content, and is kept in the home folder.

Python's own cache goes by whole seconds of file time, and writes beside the source.
"""

from __future__ import annotations

import hashlib
import marshal
import os
import sys
from contextlib import suppress
from importlib import machinery, util
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType

from flowctl.config import overlay, settings

_ENDINGS = "", *machinery.SOURCE_SUFFIXES, *machinery.EXTENSION_SUFFIXES

_roots: list[str] = []
_elsewhere: str | None = None


def keep_in(folder: str) -> None:
    """For a copy of a snapshot, whose entries should go when it does."""
    global _elsewhere
    _elsewhere = folder


def compiled(path: str, source: bytes) -> CodeType:
    """A file's code, from the cache if it is there. A path has one entry, however it is edited."""
    name = hashlib.blake2b(os.fsencode(path), digest_size=16).hexdigest()
    top = _elsewhere or f"{settings.current().home}/cache"
    entry = f"{top}/{sys.implementation.cache_tag}/{name}"
    key = util.source_hash(source)  # it covers the bytecode's version too
    with suppress(OSError), open(entry, "rb") as file:
        check, body = file.read(len(key)), file.read()
        if check == util.source_hash(key + body):
            code: CodeType = marshal.loads(body)
            return code
    code = compile(source, path, "exec", dont_inherit=True)
    with suppress(OSError):  # a read-only or full disk costs only time
        body = marshal.dumps(code)
        _store(entry, util.source_hash(key + body) + body)
    return code


def _store(entry: str, content: bytes) -> None:
    folder = os.path.dirname(entry)
    for level in (os.path.dirname(folder), folder):
        with suppress(FileExistsError):
            os.mkdir(level, 0o700)  # bytecode holds whatever secrets its source does
    # A reader that sees half of this fails the check, and compiles for itself.
    with open(entry, "wb") as file:
        file.write(content)


class _Loader(machinery.SourceFileLoader):
    def get_code(self, fullname: str | None) -> CodeType:
        return compiled(self.path, self.get_data(self.path))


class _Finder(machinery.FileFinder):
    """Python's own lists the whole folder to find that a module is not there, as most are not."""

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        stem = f"{self.path}{os.sep}{fullname.rpartition('.')[2]}"
        for ending in _ENDINGS:
            if os.access(stem + ending, os.F_OK):
                return super().find_spec(fullname, target)
        return None


def _finder(path: str) -> machinery.FileFinder:
    if not (f"{os.path.abspath(path)}{os.sep}".startswith(tuple(_roots)) and os.path.isdir(path)):
        raise ImportError("not one of the user's folders", path=path)
    return _Finder(
        path,
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_Loader, machinery.SOURCE_SUFFIXES),
    )


def make_importable(folder: str) -> None:
    """Let modules in the folder be imported, through this cache."""
    if f"{folder}{os.sep}" not in _roots:
        _roots.append(f"{folder}{os.sep}")
    if _finder not in sys.path_hooks:
        sys.path_hooks.insert(0, _finder)
        overlay.install()
        overlay.compiled = compiled
    if folder not in sys.path:
        sys.path.append(folder)
    # The folder may have been made, or have gained files, since this process last looked.
    sys.path_importer_cache.pop(folder, None)
