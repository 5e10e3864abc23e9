"""Finds the user's file and line behind whatever flowctl is doing."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
from types import FrameType
from typing import NamedTuple

from flowctl.config import home, settings

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = (
    PACKAGE,
    "<",
    *(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")),
)
_EXAMPLES = str(home.examples_folder())


class Site(NamedTuple):
    filename: str
    line: int

    def __str__(self) -> str:
        return f"{shown_path(self.filename)}:{self.line}"


def shown_path(filename: str) -> str:
    """A file in the dags or plugins folder, from that folder's name on: `dags/sales.py`."""
    config = settings.current()
    for folder in (config.dags_folder, config.plugins_folder):
        if filename.startswith(f"{folder}{os.sep}"):
            return os.path.relpath(filename, folder.parent)
    return filename


@functools.cache
def is_users(filename: str) -> bool:
    return not filename.startswith(_LIBRARIES) or filename.startswith(_EXAMPLES)


def caller() -> Site | None:
    """The nearest line of the user's. An operator's `__init__` gives way to its caller."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        if code.co_name != "__init__" and is_users(code.co_filename):
            return Site(code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None
