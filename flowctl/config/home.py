"""Files that flowctl keeps in its home folder, and those that ship with it."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def kept_secret(path: Path, make: Callable[[], str]) -> str:
    """The file's text, made on first use. Processes that race all get the same one."""
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=private_folder(path.parent)) as draft:
            draft.write(make())
            draft.flush()
            os.fsync(draft.fileno())
            try:
                os.link(draft.name, path)
            except FileExistsError:
                pass  # the other process's secret stands
            else:
                sync_folder(path.parent)
    return path.read_text().strip()


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _shipped(in_wheel: str, in_checkout: str) -> Path:
    packed = _PACKAGE / in_wheel
    return packed if packed.is_dir() else _PACKAGE.parent / in_checkout


def migrations_folder() -> Path:
    return _shipped("_migrations", "migrations")


def examples_folder() -> Path:
    return _shipped("_examples", "examples/dags")
