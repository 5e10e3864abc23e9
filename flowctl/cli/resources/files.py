"""Reads and writes the files of `import` and `export`. No error here quotes a file's values."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from flowctl.actions import saving, wording
from flowctl.actions.saving import Saved
from flowctl.cli import output as out
from flowctl.cli.resources import env_files
from flowctl.spec.errors import Invalid

MAX_BYTES = 100_000_000
FORMATS = {".json": "json", ".yaml": "yaml", ".yml": "yaml", ".env": "env"}

argument = click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))


def format_of(file: str) -> str | None:
    path = Path(file.lower())
    return FORMATS.get(path.suffix or path.name)


def read(file: str, file_format: str | None = None) -> dict[str, Any]:
    """The names and values in a YAML or env file, as its suffix says, or else in JSON."""
    with click.open_file(file, "rb") as stream:
        data = stream.read(MAX_BYTES + 1)
    if not data.strip():
        raise Invalid(f"{file} is empty.")
    try:
        found = _loads(data, file_format or format_of(file))
    except UnicodeDecodeError:
        raise Invalid(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise Invalid(f"{file} is nested too deeply.") from None
    except ValueError as error:
        raise Invalid(f"{file} cannot be read: {error}. Nothing was imported.") from None
    if not isinstance(found, dict):
        raise Invalid(f'{file} must map names to values, as in {{"name": ...}}.')
    return found


def _loads(data: bytes, file_format: str | None) -> Any:
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {wording.size(MAX_BYTES)}")
    text = data.decode(json.detect_encoding(data))  # PowerShell's > writes UTF-16
    if file_format == "env":
        return _unique(env_files.read(text))
    return _yaml(text) if file_format == "yaml" else _json(text)


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found and found[name] != value:
            raise ValueError(f"{name!r} is given twice, with different values")
        found[name] = value
    return found


def _json(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        cause = "it has a no-break space" if text.startswith("\xa0", error.pos) else error.msg
        raise ValueError(f"line {error.lineno} is not valid JSON ({cause})") from None


def _yaml(text: str) -> Any:
    import yaml

    from flowctl.rules import yaml_spaces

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
            self.flatten_mapping(node)
            for key, _ in node.value:
                key.tag = "tag:yaml.org,2002:str"  # a name is text, even `null`
            return super().construct_mapping(node, deep)

    if fault := yaml_spaces.fault(text):
        raise ValueError(fault)
    try:
        found = yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}" if error.problem_mark else "it"
        raise ValueError(f"{line} is not valid YAML") from None
    except yaml.reader.ReaderError as error:
        number = text.count("\n", 0, error.position) + 1
        raise ValueError(f"line {number} has a control character") from None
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


def write(file: str, entries: dict[str, Any], kind: str, file_format: str | None) -> None:
    """Nothing is written unless `read` would give the same entries back."""
    for name in entries:
        saving.check_name(kind, "name", name)
    try:
        data = _dumps(entries, file_format).encode()
        again = _loads(data, file_format)
    except RecursionError:
        raise Invalid("Nothing was exported: a value is nested too deeply.") from None
    except UnicodeEncodeError:
        raise Invalid("Nothing was exported: a value is not valid Unicode. Use JSON.") from None
    except ValueError as error:
        raise Invalid(f"Nothing was exported: {error}.") from None
    if changed := [repr(name) for name in entries if again.get(name) != entries[name]]:
        raise Invalid(
            f"Nothing was exported: {wording.some(changed)} would import changed. Use JSON."
        )
    if file == "-":
        click.echo(data, nl=False)
    else:
        _write_privately(file, data)
    out.note(f"Exported {wording.count(len(entries), kind)}.")


def _write_privately(file: str, data: bytes) -> None:
    """A file may hold secrets, so only its owner can read it."""
    descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with open(descriptor, "wb") as stream:
        if os.path.isfile(file) and os.fstat(descriptor).st_uid == os.geteuid():
            os.fchmod(descriptor, 0o600)
        stream.write(data)


def _dumps(entries: dict[str, Any], file_format: str | None) -> str:
    if file_format == "env":
        return env_files.dumps(entries)
    if file_format != "yaml":
        return json.dumps(entries, indent=4) + "\n"
    import yaml

    class Dumper(yaml.SafeDumper):
        """Only double quotes keep every kind of space and line break."""

        def represent_scalar(
            self, tag: str, value: Any, style: str | None = None
        ) -> yaml.ScalarNode:
            return super().represent_scalar(tag, value, style if value.isprintable() else '"')

    return yaml.dump(entries, Dumper=Dumper, sort_keys=False, allow_unicode=True)


def report(saved: Saved, kind: str, to_overwrite: str = "") -> None:
    replaced = f", of which {len(saved.replaced):,} existed" if saved.replaced else ""
    out.say(f"Imported {wording.count(len(saved.written), kind)}{replaced}.")
    if saved.skipped:
        out.note(f"Kept the existing {wording.some(saved.skipped)}.{to_overwrite}")
