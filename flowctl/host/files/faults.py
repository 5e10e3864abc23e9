"""Says what went wrong in a DAG file, at the user's file and line."""

from __future__ import annotations

import traceback
from typing import NamedTuple

from flowctl.authoring import sites
from flowctl.authoring.definition.validation import BLAMED
from flowctl.authoring.sites import Site
from flowctl.spec import module_names

_LONGEST_MESSAGE = 2000
_MOST_FRAMES = 50


class Fault(NamedTuple):
    error: str
    traceback: str


def explain(error: BaseException, path: str) -> Fault:
    """`path` is the file that was being read. The fault may lie in a module that it imports."""
    walked = [(f.f_code, line) for f, line in traceback.walk_tb(error.__traceback__)]
    ours = not walked or walked[-1][0].co_filename.startswith(sites.PACKAGE)
    frames = [
        traceback.FrameSummary(code.co_filename, line, code.co_name)
        for code, line in walked
        if code.co_filename == path or sites.is_users(code.co_filename)
    ]
    # When flowctl refuses an operator's arguments, the line at fault is the one that gave them.
    places = [Site(f.filename, f.lineno or 1) for f in frames if not ours or f.name != "__init__"]
    if isinstance(error, SyntaxError) and error.filename and sites.is_users(error.filename):
        places.append(Site(error.filename, error.lineno or 1))
    if blamed := vars(error).get(BLAMED):
        places.append(blamed)
    where = places[-1] if places else Site(path, 1)
    message = f"{where}: {_text(error, ours)[:_LONGEST_MESSAGE]}"
    own = [place for place in places if place.filename == path]
    if own and where.filename != path:
        message += f" (reached from {own[-1]})"
    lines = traceback.format_list(frames[-_MOST_FRAMES:])
    header = ["Traceback (most recent call last):\n"] if lines else []
    last = "".join(traceback.format_exception_only(error))[: 2 * _LONGEST_MESSAGE]
    return Fault(_storable(message), _storable("".join([*header, *lines, last])))


def _text(error: BaseException, ours: bool) -> str:
    kind = type(error).__name__
    if isinstance(error, SyntaxError):
        return f"{kind}: {error.msg}"
    if isinstance(error, SystemExit):
        return f"the file calls sys.exit({error.code!r}) while it is being read."
    if isinstance(error, MemoryError):
        return "the file ran out of memory while it was being read."
    said = traceback.format_exception_only(error)[0].partition(": ")[2].strip()
    # flowctl's own errors are sentences. Python's need their class to make sense.
    plain = ours and not isinstance(error, LookupError | RecursionError)
    return said if said and plain else f"{kind}: {said}".removesuffix(": ")


def _storable(text: str) -> str:
    text = module_names.without_prefix(text)
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()
