"""A DAG file runs as a module named `unusual_prefix_DIGEST_STEM`. People are shown the stem."""

from __future__ import annotations

import hashlib
import os
import re

PREFIX = "unusual_prefix_"
_WHOLE = PREFIX + "[0-9a-f]{40}_"
_LENGTH = len(PREFIX) + 41
_PREFIX_BYTES = PREFIX.encode()
_NOT_IN_A_NAME = re.compile(r"\W")
_UNFINISHED = re.compile(rb"unusual_(?:[a-z]{0,6}|prefix_[0-9a-f]{0,40})\Z")


def of_file(path: str) -> str:
    """From its path in its source: stored triggers and XComs need one name on every machine."""
    unique = hashlib.sha1(os.fsencode(path), usedforsecurity=False).hexdigest()
    stem = _NOT_IN_A_NAME.sub("_", os.path.basename(path).removesuffix(".py"))
    return f"{PREFIX}{unique}_{stem}"


def without_prefix(text: str) -> str:
    return re.sub(_WHOLE, "", text) if PREFIX in text else text


def bytes_without_prefix(data: bytes) -> bytes:
    return re.sub(_WHOLE.encode(), b"", data) if _PREFIX_BYTES in data else data


def unfinished_from(data: bytes) -> int:
    """Where a stream's last bytes are clearly the first part of a prefix, or else their length."""
    found = _UNFINISHED.search(data, max(0, len(data) - _LENGTH))
    return found.start() if found else len(data)
