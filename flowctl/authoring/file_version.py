"""Decides which Airflow version a DAG file is treated as, without running it."""

from __future__ import annotations

import ast
import functools
import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from flowctl.authoring.sites import Site, shown_path
from flowctl.config import settings
from flowctl.rules import evidence, versions
from flowctl.rules.evidence import Evidence
from flowctl.rules.versions import Dialect
from flowctl.spec.footprint import Footprint, digest, stamp

# Bounds on the reading that one decision may take.
MAX_HELPERS = 200
MAX_NEIGHBOURS = 500
MAX_TEMPLATE_BYTES = 1_000_000
_FEW_NEIGHBOURS = 8

_Count = tuple[Footprint, dict[int, int]]  # the files that were read, and their votes


class Choice(NamedTuple):
    version: int
    reason: str


def choose(path: Path, source: bytes, stored: int | None = None) -> Choice:
    if version := versions.configured_version():
        return Choice(version, "[core] airflow_version is set")
    reader = _Reader()
    if own := reader.verdict(path, source):
        return own
    if stored is not None:
        return Choice(stored, "nothing in the file decides, so it keeps its version")
    for folder in _folders_around(path):
        if by_neighbours := reader.majority(folder):
            return by_neighbours
    return Choice(2, "nothing in the file or around it says otherwise")


@functools.cache
def dialect_of(filename: str) -> Dialect:
    """For a DAG made outside flowctl's loader: by `python my_dag.py`, or in a test."""
    path = Path(filename).absolute()
    if not path.is_file():
        return versions.dialect(versions.configured_version() or versions.LATEST)
    return versions.dialect(choose(path, _read(path)).version)


def syntax_tree(source: bytes) -> ast.Module:
    """Empty for a file that does not parse: loading it reports that."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module(body=[], type_ignores=[])


def _read(path: Path, limit: int = -1) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(limit)
    except OSError:
        return b""


def _folders_around(path: Path) -> list[Path]:
    """Nearest first, as far as the dags folder."""
    top = settings.current().dags_folder
    return [folder for folder in path.parents if folder.is_relative_to(top)] or [path.parent]


class _Reader:
    """Reads each file once for one decision."""

    def __init__(self) -> None:
        self._evidence: dict[Path, Evidence] = {}

    def _of(self, path: Path, source: bytes | None = None) -> Evidence:
        if path not in self._evidence:
            self._evidence[path] = evidence.in_code(syntax_tree(source or _read(path)))
        return self._evidence[path]

    def verdict(self, path: Path, source: bytes) -> Choice | None:
        """What the file says, with the helper modules and templates that it uses."""
        modern = None
        for file, found in self._with_helpers(path, source):
            signs = [(file, found.removed)] if found.removed else _in_templates(path, found)
            for where, sign in signs:
                place = Site(str(where), sign.line)
                return Choice(2, f"{place} uses {sign.what}, which Airflow 3 removed")
            if found.modern and not modern:
                place = Site(str(file), found.modern.line)
                modern = Choice(3, f"{place} imports {found.modern.what}")
        return modern

    def _with_helpers(self, path: Path, source: bytes) -> Iterator[tuple[Path, Evidence]]:
        config = settings.current()
        roots = [config.dags_folder, config.plugins_folder, path.parent]
        roots += map(Path, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
        self._of(path, source)
        files = [path]
        for file in files:  # it grows as helpers are found
            yield file, self._of(file)
            for name in self._of(file).imports:
                helper = _module_file(name, file, roots)
                if helper and helper not in files and len(files) <= MAX_HELPERS:
                    files.append(helper)

    def _votes(self, folder: Path) -> dict[int, int]:
        """Kept on disk, or each undecided file of a large folder would read all the others."""
        entry = settings.current().home / "cache" / f"votes-{digest(str(folder))}"
        with suppress(OSError, msgspec.DecodeError):
            read, votes = msgspec.json.decode(entry.read_bytes(), type=_Count)
            if not read.files_changed():
                return votes
        read, votes = Footprint({str(folder): stamp(str(folder))}), {2: 0, 3: 0}
        files = sorted(folder.glob("*.py"))[:MAX_NEIGHBOURS]
        for index, file in enumerate(files):
            if abs(votes[2] - votes[3]) > len(files) - index:
                break  # the rest cannot change the outcome
            read.files[str(file)] = stamp(str(file))
            source = _read(file)
            is_airflow = b"airflow" in source or b"flowctl" in source
            if is_airflow and (verdict := self.verdict(file, source)):
                votes[verdict.version] += 1
        if len(files) > _FEW_NEIGHBOURS:
            read.files = {str(file): stamp(str(file)) for file in self._evidence} | read.files
            with suppress(OSError, UnicodeError):  # a read-only home costs only time
                entry.parent.mkdir(mode=0o700, exist_ok=True)
                entry.write_bytes(msgspec.json.encode((read, votes)))
        return votes

    def majority(self, folder: Path) -> Choice | None:
        votes = self._votes(folder)
        if not any(votes.values()):
            return None
        where = shown_path(f"{folder}{os.sep}")
        if votes[2] == votes[3]:
            return Choice(2, f"the files in {where} are evenly split")
        version = 3 if votes[3] > votes[2] else 2
        return Choice(version, f"most files in {where} that show a version are for {version}")


def _module_file(name: str, importer: Path, roots: list[Path]) -> Path | None:
    """The user's file that `import name` reads. Its last part may be a name inside the module."""
    parts = name.lstrip(".").split(".")
    if level := len(name) - len(name.lstrip(".")):
        roots = list(importer.parents[level - 1 : level])
    elif parts[0] in ("airflow", "flowctl"):
        return None
    for root in roots:
        for stem in (root.joinpath(*parts), root.joinpath(*parts[:-1])):
            for file in (f"{stem}.py", f"{stem}/__init__.py"):
                if (level or stem != root) and os.path.isfile(file):
                    return Path(file)
    return None


def _in_templates(dag_file: Path, found: Evidence) -> Iterator[tuple[Path, evidence.Sign]]:
    """Search paths are known only once the file has run, so this looks in the likely folders."""
    if not found.template_files:
        return
    around = _folders_around(dag_file)
    folders = [*around, *(inner for inner in dag_file.parent.glob("*/") if inner.is_dir())]
    for name in dict.fromkeys(found.template_files):
        candidates = (folder / name.lstrip("/") for folder in folders)
        if file := next(filter(os.path.isfile, candidates), None):
            text = _read(file, MAX_TEMPLATE_BYTES).decode(errors="replace")
            if sign := evidence.in_template(text, found.supplied):
                yield file, sign
