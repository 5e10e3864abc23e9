"""Notices the modules and templates that a task writes, which its run must then read live."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Iterator
from typing import Any

from flowctl.config import code_roots, overlay
from flowctl.spec.footprint import CLOCK_GRAIN, stamp

_WRITES = os.O_WRONLY | os.O_RDWR
_EVENTS = frozenset(("open", "os.rename", "os.link", "os.symlink", "subprocess.Popen", "os.system"))
# What a program writes cannot be seen, so a file counts if it is named thus and has changed.
_OUTPUT = re.compile(
    r"""(?:>\|?|\s-[oO]|\s--out\w*=?|\btee(?:\s+-a)?)\s*((?:"[^"]*"|'[^']*'|[^\s;&|)])+)"""
)
_COPYING = re.compile(r"(?:^|[\s;&|(])(?:cp|mv|ln|install|rsync|sed\s+-i)\b([^\n;&|]*)")

_names: list[str] = []
_commands: list[tuple[int, object]] = []


def watch() -> None:
    sys.addaudithook(_hear)


def _hear(event: str, args: tuple[Any, ...]) -> None:
    if event not in _EVENTS:
        return
    if event == "open":
        if args[2] & _WRITES and not isinstance(args[0], int):
            _names.extend(overlay.release(os.fsdecode(args[0])))
    elif event in ("subprocess.Popen", "os.system"):
        _commands.append((time.time_ns() - CLOCK_GRAIN, args[event == "subprocess.Popen"]))
    else:
        _names.extend(overlay.release(os.fsdecode(args[1])))


def take() -> list[str]:
    """The names of those that were written since it was last asked."""
    if not (_names or _commands):
        return []
    for began, command in _commands:
        words = command if isinstance(command, list | tuple) else [command]
        for path in _outputs(" ".join(map(os.fsdecode, words))):  # type: ignore[arg-type]
            if (seen := stamp(path)) and seen[0] >= began:
                _names.extend(overlay.release(path))
    names = _names[:]
    del _names[:], _commands[:]
    return names


def _outputs(command: str) -> Iterator[str]:
    """The real paths of the snapshot's files that a command may write."""
    words = [*_OUTPUT.findall(command), *" ".join(_COPYING.findall(command)).split()]
    names = {os.path.basename(word.replace('"', "").replace("'", "")) for word in words}
    if names := {name for name in names if "." in name}:
        for name in overlay.names():
            if name.rpartition("/")[2] in names and (
                path := code_roots.real_path(name, overlay.roots())
            ):
                yield path
