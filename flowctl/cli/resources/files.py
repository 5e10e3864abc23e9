"""What the `import` and `export` commands share: opening the file, and saying what was done."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import click

from flowctl.actions.resources.transfer import formats
from flowctl.actions.resources.transfer.exporting import Exported
from flowctl.actions.saving import Saved
from flowctl.cli import output as out
from flowctl.rules import wording

argument = click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))


def read(file: str, file_format: str | None = None) -> dict[str, Any]:
    with click.open_file(file, "rb") as stream:
        return formats.read(file, stream.read(formats.MAX_BYTES + 1), file_format)


def write(file: str, exported: Exported, kind: str) -> None:
    note_left_out(exported.left_out, kind)
    if file == "-":
        click.echo(exported.data, nl=False)
    else:
        _write_privately(file, exported.data)
    out.note(f"Exported {wording.count(exported.size, kind)}.")


def note_left_out(names: Iterable[str], kind: str) -> None:
    for name in names:
        out.note(f"Left out the {kind} {name!r}: it was encrypted with another key.")


def _write_privately(file: str, data: bytes) -> None:
    """A file may hold secrets, so only its owner can read it."""
    descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with open(descriptor, "wb") as stream:
        if os.path.isfile(file) and os.fstat(descriptor).st_uid == os.geteuid():
            os.fchmod(descriptor, 0o600)
        stream.write(data)


def report(saved: Saved, kind: str, to_overwrite: str = "") -> None:
    replaced = f", of which {len(saved.replaced):,} existed" if saved.replaced else ""
    out.say(f"Imported {wording.count(len(saved.written), kind)}{replaced}.")
    if saved.skipped:
        out.note(f"Kept the existing {wording.some(saved.skipped)}.{to_overwrite}")
