"""Which files in a folder may hold DAGs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from flowctl.config import settings
from flowctl.config.home import examples_folder, private_folder

IGNORE_FILES = (".airflowignore", ".flowctlignore")

# Given a path below the dags folder (a folder's ends in "/"), says whether to pass over it.
Ignores = Callable[[str], bool]


def folders() -> list[Path]:
    current = settings.current()
    examples = [examples_folder()] if current.switch("core", "load_examples") else []
    return [current.dags_folder, *examples]


def make_folder() -> Path:
    """The dags folder, so that there is somewhere to save a first file."""
    current = settings.current()
    private_folder(current.home)
    with suppress(OSError):  # a folder that is mounted later is found then
        current.dags_folder.mkdir(parents=True, exist_ok=True)
    return current.dags_folder


def stored_path(path: str | Path) -> str:
    """The name that a DAG file has in the database."""
    return os.path.abspath(path).removeprefix(f"{settings.current().dags_folder}{os.sep}")


def real_path(stored: str) -> Path:
    return settings.current().dags_folder / stored


def dag_files(folder: Path) -> list[Path]:
    return [Path(path) for path in sorted(candidates(str(folder))) if looks_like_dags(path)]


def candidates(root: str) -> Iterator[str]:
    """Every Python file and zip archive that no ignore file rules out."""
    seen: set[tuple[int, int]] = set()  # symbolic links may form a loop
    pending: list[tuple[str, list[Ignores]]] = [("", [])]
    while pending:
        below, rules = pending.pop()
        folder = os.path.join(root, below)
        try:
            found = os.stat(folder)
            entries = list(os.scandir(folder))
            lists = [Path(entry.path) for entry in entries if entry.name in IGNORE_FILES]
            rules = rules + [_read_ignores(path, below) for path in lists]
        except OSError:
            continue
        if (found.st_dev, found.st_ino) in seen:
            continue
        seen.add((found.st_dev, found.st_ino))
        for entry in entries:
            if entry.name.startswith(".") or entry.name == "__pycache__":
                continue
            is_folder = entry.is_dir()
            if not is_folder and not entry.name.lower().endswith((".py", ".zip")):
                continue
            name = below + entry.name + "/" * is_folder
            if any(ignores(name) for ignores in rules):
                continue
            if is_folder:
                pending.append((name, rules))
            elif entry.is_file():
                yield entry.path


def _read_ignores(path: Path, below: str) -> Ignores:
    """Airflow 2 reads each line as a regular expression and Airflow 3 as a glob."""
    import pathspec

    syntax = settings.current().get("core", "dag_ignore_file_syntax")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = [bare for line in text.splitlines() if (bare := re.sub(r"\s*#.*", "", line).strip())]
    if not syntax:
        only_globs = any(line.startswith(("*", "!")) or "**" in line for line in lines)
        syntax = "glob" if only_globs else "either"
    globs = pathspec.GitIgnoreSpec.from_lines([] if syntax == "regexp" else lines)
    patterns = [] if syntax == "glob" else [found for line in lines if (found := _regexp(line))]
    return lambda name: (
        globs.match_file(name.removeprefix(below)) or any(each.search(name) for each in patterns)
    )


def _regexp(line: str) -> re.Pattern[str] | None:
    try:
        return re.compile(line)
    except re.error:
        return None  # it may still be a glob


def looks_like_dags(path: str) -> bool:
    """Airflow's test, which spares helper modules from being run as DAG files."""
    if not settings.current().switch("core", "dag_discovery_safe_mode"):
        return True
    if path.lower().endswith(".zip"):
        import zipfile

        try:
            with zipfile.ZipFile(path) as archive:
                return any(name.endswith(".py") and "/" not in name for name in archive.namelist())
        except (OSError, zipfile.BadZipFile):
            return False
    try:
        # Without the NULs a UTF-16 file is found, and so gets an error instead of silence.
        text = Path(path).read_bytes().lower().replace(b"\0", b"")
    except OSError:
        return True  # reading it will name the cause
    return (b"airflow" in text or b"flowctl" in text) and (b"dag" in text or b"asset" in text)
