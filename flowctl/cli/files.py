"""Reads and writes the files of `import` and `export`. No error here quotes a file's values."""

from __future__ import annotations

import io
import json
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from flowctl.actions import wording
from flowctl.actions.saving import Saved
from flowctl.cli import output as out
from flowctl.spec.errors import Invalid

MAX_BYTES = 100_000_000
FORMATS = {".json": "json", ".yaml": "yaml", ".yml": "yaml", ".env": "env"}
_QUOTED = re.compile(r"""(["'])(?P<value>.*?)\1(\s+#.*)?""")
_URI_AND_COMMENT = re.compile(r"(?P<value>[\w+.-]+://\S*)\s+#.*")

argument = click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))


def format_of(file: str) -> str | None:
    path = Path(file.lower())
    return FORMATS.get(path.suffix or path.name)


def read(file: str) -> dict[str, Any]:
    """The names and values in a YAML or env file, as its suffix says, or else in JSON."""
    with click.open_file(file, "rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise Invalid(f"{file} is larger than the limit of {wording.size(MAX_BYTES)}.")
    if not data.strip():
        raise Invalid(f"{file} is empty.")
    reader = {"yaml": _yaml, "env": _env}.get(format_of(file) or "", _json)
    try:
        found = reader(data)
    except UnicodeDecodeError:
        raise Invalid(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise Invalid(f"{file} is nested too deeply.") from None
    except ValueError as error:
        raise Invalid(f"{file} cannot be read: {error}. Nothing was imported.") from None
    if not isinstance(found, dict):
        raise Invalid(f'{file} must map names to values, as in {{"name": ...}}.')
    return found


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found and found[name] != value:
            raise ValueError(f"{name!r} is given twice, with different values")
        found[name] = value
    return found


def _json(data: bytes) -> Any:
    try:
        return json.loads(data, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        raise ValueError(f"line {error.lineno} is not valid JSON ({error.msg})") from None


def _env(data: bytes) -> dict[str, Any]:
    pairs = []
    encoding = json.detect_encoding(data)  # PowerShell's > writes UTF-16
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), encoding), 1):
        name, equals, value = line.strip().removeprefix("export ").partition("=")
        if name.startswith("#") or not (name or equals):
            continue
        if not (name and equals):
            raise ValueError(f"line {number} is not NAME=VALUE")
        pairs.append((name.strip(), _env_value(value.strip(), number)))
    return _unique(pairs)


def _env_value(text: str, line: int) -> str:
    if found := _QUOTED.fullmatch(text) or _URI_AND_COMMENT.fullmatch(text):
        return found["value"]
    if re.search(r"\s#", text) and not text.startswith(("{", "[")):
        raise ValueError(f"the # on line {line} may start a comment; put the value in quotes")
    return text


def _yaml(data: bytes) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        """Converts only what JSON would: 0123, 12:30 and NO stay as they are written."""

        def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
            if not isinstance(node, yaml.ScalarNode):
                return super().construct_object(node, deep)
            kind = node.tag.rpartition(":")[2]
            if kind == "null":
                return None
            if kind == "bool" and node.value.lower() in ("true", "false"):
                return node.value.lower() == "true"
            if kind in ("int", "float"):
                with suppress(ValueError):
                    if json.dumps(number := json.loads(node.value)) == node.value:
                        return number
            return node.value

        def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
            _unique((str(key.value), key.start_mark.index) for key, _ in node.value)
            return {str(k): v for k, v in super().construct_mapping(node, deep).items()}

    try:
        found = yaml.load(data, Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}" if error.problem_mark else "it"
        raise ValueError(f"{line} is not valid YAML") from None
    except yaml.YAMLError:
        raise ValueError("it is not UTF-8 text") from None
    _check_expansion(found)
    return found


def _check_expansion(found: Any) -> None:
    """A few lines of aliases can stand for more values than memory holds."""
    pending, room = [found], MAX_BYTES // 100
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
            room -= len(value)
            if room < 0:
                raise ValueError(f"it holds more than {MAX_BYTES // 100:,} values")


def write(file: str, text: str, number: int, kind: str) -> None:
    """A file may hold secrets, so only its owner can read it."""
    if file == "-":
        sys.stdout.write(text)
    else:
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with open(descriptor, "w", encoding="utf-8") as stream:
            if os.path.isfile(file) and os.fstat(descriptor).st_uid == os.geteuid():
                os.fchmod(descriptor, 0o600)
            stream.write(text)
    out.note(f"Exported {wording.count(number, kind)}.")


def dumps(found: dict[str, Any], file_format: str | None) -> str:
    if file_format == "yaml":
        import yaml

        return yaml.safe_dump(found, sort_keys=False, allow_unicode=True)
    return json.dumps(found, indent=4) + "\n"


def report(saved: Saved, kind: str, to_overwrite: str = "") -> None:
    replaced = f", of which {len(saved.replaced):,} existed" if saved.replaced else ""
    out.say(f"Imported {wording.count(len(saved.written), kind)}{replaced}.")
    if saved.skipped:
        out.note(f"Kept the existing {wording.some(saved.skipped)}.{to_overwrite}")
