"""Finds the signs of an Airflow version in a DAG file, its helpers and the folder around it."""

from __future__ import annotations

import ast
import os
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from flowctl.authoring.sites import Site
from flowctl.config import settings
from flowctl.rules.dialects import evidence
from flowctl.rules.dialects.evidence import Evidence
from flowctl.spec.airflow_version import AirflowVersion
from flowctl.spec.footprint import Footprint, digest, stamp

# Bounds on the reading that one decision may take.
MAX_HELPERS = 200
MAX_NEIGHBOURS = 500
MAX_TEMPLATE_BYTES = 1_000_000
_FEW_NEIGHBOURS = 8

_Count = tuple[Footprint, dict[int, int]]  # the files that were read, and their votes
_REMOVED = "uses {}, which Airflow 3 removed"
_STRONGEST_FIRST: list[AirflowVersion] = [3, "1.10", 2]


class VersionSign(NamedTuple):
    version: AirflowVersion  # 2 means "not 3"
    site: Site
    what: str
    is_proof: bool = True  # flowctl's own names work under any version, and only suggest 3

    def __str__(self) -> str:
        return f"{self.site} {self.what}"

    def rank(self) -> tuple[bool, int]:
        return not self.is_proof, _STRONGEST_FIRST.index(self.version)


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


def folders_around(path: Path) -> list[Path]:
    """Nearest first, as far as the dags folder."""
    top = settings.current().dags_folder
    return [folder for folder in path.parents if folder.is_relative_to(top)] or [path.parent]


class SignReader:
    """Collects the signs for one decision, reading each file once."""

    def __init__(self) -> None:
        self._evidence: dict[Path, Evidence] = {}

    def _of(self, path: Path, source: bytes | None = None) -> Evidence:
        if path not in self._evidence:
            self._evidence[path] = evidence.in_code(syntax_tree(source or _read(path)))
        return self._evidence[path]

    def in_text(self, path: Path, source: bytes | None = None) -> list[VersionSign]:
        """What the file's own code says, strongest first."""
        found = self._of(path, source)
        kinds: list[tuple[evidence.Sign | None, AirflowVersion, str, bool]] = [
            (found.sdk, 3, "imports {}", True),
            (found.refused_by_2, "1.10", "uses {}, which Airflow 2 refuses", True),
            (found.removed, 2, _REMOVED, True),
            (found.native, 3, "imports {}", False),
        ]
        return [
            VersionSign(version, Site(str(path), sign.line), words.format(sign.what), is_proof)
            for sign, version, words, is_proof in kinds
            if sign
        ]

    def findings(self, path: Path, source: bytes) -> list[VersionSign]:
        """The file's own, and then those of its helper modules. The first is what decides."""
        own, *helpers = (
            [*self.in_text(file), *_in_templates(path, found)]
            for file, found in self._with_helpers(path, source)
        )
        of_helpers = [finding for helper in helpers for finding in helper]
        return sorted(own, key=VersionSign.rank) + sorted(of_helpers, key=VersionSign.rank)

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

    def votes(self, folder: Path) -> dict[int, int]:
        """How many of the folder's files are for Airflow 3, and how many for an earlier one.

        Kept on disk, or each undecided file of a large folder would read all the others.
        """
        entry = settings.current().home / "cache" / f"versions-{digest(str(folder))}"
        with suppress(OSError, msgspec.DecodeError):
            read, votes = msgspec.json.decode(entry.read_bytes(), type=_Count)
            if not read.files_changed():
                return votes
        read, votes = Footprint({str(folder): stamp(str(folder))}), {2: 0, 3: 0}
        files = sorted(folder.glob("*.py"))[:MAX_NEIGHBOURS]
        for index, file in enumerate(files):
            if all(votes.values()) and abs(votes[2] - votes[3]) > len(files) - index:
                break  # the rest cannot change the outcome
            read.files[str(file)] = stamp(str(file))
            source = _read(file)
            is_airflow = b"airflow" in source or b"flowctl" in source
            if is_airflow and (found := self.findings(file, source)):
                votes[3 if found[0].version == 3 else 2] += 1
        if len(files) > _FEW_NEIGHBOURS:
            read.files = {str(file): stamp(str(file)) for file in self._evidence} | read.files
            with suppress(OSError, UnicodeError):  # a read-only home costs only time
                entry.parent.mkdir(mode=0o700, exist_ok=True)
                entry.write_bytes(msgspec.json.encode((read, votes)))
        return votes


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


def _in_templates(dag_file: Path, found: Evidence) -> Iterator[VersionSign]:
    """Search paths are known only once the file has run, so this looks in the likely folders."""
    if not found.template_files:
        return
    around = folders_around(dag_file)
    folders = [*around, *(inner for inner in dag_file.parent.glob("*/") if inner.is_dir())]
    for name in dict.fromkeys(found.template_files):
        candidates = (folder / name.lstrip("/") for folder in folders)
        if file := next(filter(os.path.isfile, candidates), None):
            text = _read(file, MAX_TEMPLATE_BYTES).decode(errors="replace")
            if sign := evidence.in_template(text, found.supplied):
                yield VersionSign(2, Site(str(file), sign.line), _REMOVED.format(sign.what))
