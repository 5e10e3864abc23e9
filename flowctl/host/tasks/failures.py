"""Tells a person what went wrong in a task, a callback or a trigger."""

from __future__ import annotations

import os
import sysconfig
import traceback

from flowctl.authoring import log_stream, sites

_NOT_THE_USERS = (sites.PACKAGE, "<", *{sysconfig.get_path(name) for name in ("stdlib", "purelib")})
_MAX_REASON = 1000


def is_the_users(filename: str) -> bool:
    return not filename.startswith(_NOT_THE_USERS)


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


def reason(error: BaseException) -> str:
    """One line, such as `ValueError: no rows (sales.py:14)`."""
    from flowctl.authoring.secrets import hiding

    said = " ".join([_text(error), *map(str, getattr(error, "__notes__", ()))])
    # Once a secret is cut short or respaced, the runner could no longer recognise it.
    words = " ".join(hiding.redact(said[: 100 * _MAX_REASON]).split())
    if len(words) > _MAX_REASON:
        words = words[:_MAX_REASON].rpartition(" ")[0] + " ..."
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if is_the_users(frame.f_code.co_filename):
            place = f" ({os.path.basename(frame.f_code.co_filename)}:{line})"
    return f"{type(error).__name__}: {words}{place}" if words else type(error).__name__ + place


def trace(error: BaseException) -> str:
    """The traceback, from the first frame that is not flowctl's own."""
    first = error.__traceback__
    while first and first.tb_next and first.tb_frame.f_code.co_filename.startswith(sites.PACKAGE):
        first = first.tb_next
    return "".join(traceback.format_exception(type(error), error, first))


def report(error: BaseException) -> None:
    """Print the traceback, even if the task has replaced or closed its own output."""
    try:
        log_stream.current().write(trace(error))
    except (OSError, ValueError):
        os.write(2, trace(error).encode(errors="backslashreplace"))
