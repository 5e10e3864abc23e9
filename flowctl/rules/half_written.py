"""Signs that a source file which still parses is only partly written."""

from __future__ import annotations

from typing import AnyStr

# Seconds for which a file that seems cut short must be still, before it is taken as it is.
STILL_FOR = 6.0


def ending(source: AnyStr) -> AnyStr:
    """Enough of its end that no earlier part of it ends in the same way."""
    source, size = source.rstrip(), 16
    while source.find(source[-size:]) < len(source) - size:
        size *= 2
    return source[-size:]


def ends_with(source: AnyStr, end: AnyStr) -> bool:
    return source.rstrip().endswith(end)
