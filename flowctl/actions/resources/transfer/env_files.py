"""Reads and writes NAME=VALUE lines. No error here quotes a value."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

_REMARK = "# flowctl: "
_QUOTED = re.compile(r"""(["'])(?P<value>.*?)\1(\s+#.*)?""")
_URI_AND_COMMENT = re.compile(r"(?P<value>[\w+.-]+://\S*)\s+#.*")
# The shell's $'...', the one form in which a backslash is an escape.
_ESCAPED = re.compile(r"\$'(?P<value>(?:[^'\\]|\\.)*)'(\s+#.*)?")
_ESCAPES = {"\\": r"\\", "'": r"\'", "\n": r"\n", "\r": r"\r", "\t": r"\t", "\0": r"\x00"}
_UNESCAPES = {escape: letter for letter, escape in _ESCAPES.items()}


class Remarked(NamedTuple):
    """A value, with fields that its line has no place for. They go in a comment above it."""

    text: str
    fields: dict[str, Any]


def read(text: str) -> Iterator[tuple[str, str | Remarked]]:
    fields = None
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        name, equals, value = line.strip().removeprefix("export ").partition("=")
        if line.startswith(_REMARK + "{"):
            fields = _remark(line, number)
        elif name.startswith("#") or not (name or equals):
            fields = None  # its entry has been commented out, or deleted
        elif name and equals:
            found = _value(value.strip(), number)
            yield name.strip(), Remarked(found, fields) if fields else found
            fields = None
        else:
            raise ValueError(f"line {number} is not NAME=VALUE")


def _remark(line: str, number: int) -> dict[str, Any]:
    try:
        return dict(json.loads(line.removeprefix(_REMARK)))
    except ValueError:
        raise ValueError(f"the comment on line {number} is not valid JSON") from None


def _value(text: str, line: int) -> str:
    if found := _ESCAPED.fullmatch(text):
        return re.sub(r"\\(x00|.)", lambda each: _UNESCAPES.get(each[0], each[0]), found["value"])
    if found := _QUOTED.fullmatch(text) or _URI_AND_COMMENT.fullmatch(text):
        return found["value"]
    if re.search(r"\s#", text) and not text.startswith(("{", "[")):
        raise ValueError(f"the # on line {line} may start a comment; put the value in quotes")
    return text


def dumps(entries: Mapping[str, str | Remarked]) -> str:
    lines = []
    for name, entry in entries.items():
        if "=" in name or name != name.strip() or name.startswith(("#", "export ")):
            raise ValueError(f"an env file cannot hold the name {name!r}; use JSON or YAML")
        if isinstance(entry, Remarked):
            lines.append(_REMARK + json.dumps(entry.fields))
        lines.append(f"{name}={_spelling(entry.text if isinstance(entry, Remarked) else entry)}")
    return "\n".join(lines or ["# There was nothing to export."]) + "\n"


def _spelling(value: str) -> str:
    """Unquoted where it can be, since Airflow takes quotes for a part of the value."""
    if not re.search("[\n\r\0]", value):
        for text in value, f"'{value}'":
            with suppress(ValueError):
                if _value(text.strip(), 0) == value:
                    return text
    return f"$'{value.translate(str.maketrans(_ESCAPES))}'"
