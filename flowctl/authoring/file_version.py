"""Decides which Airflow version a DAG file follows, without running it."""

from __future__ import annotations

import functools
import os
import shlex
from pathlib import Path

from msgspec.structs import replace

from flowctl.authoring.sites import shown_path
from flowctl.authoring.version_signs import SignReader, VersionSign, folders_around
from flowctl.config import stated_version
from flowctl.rules.dialects import versions
from flowctl.rules.dialects.versions import Dialect
from flowctl.spec.airflow_version import AirflowVersion, Choice, major


def choose(
    path: Path, source: bytes, stored: Choice | None = None, reader: SignReader | None = None
) -> Choice:
    """A statement, or else the stored choice, or else the file's text, or else its folder."""
    if statement := stated_version.for_folder(path.parent):
        return Choice(statement.version, f"{shown_path(statement.place)} says so", basis="stated")
    reader = reader or SignReader()
    if stored:
        return _kept(stored, reader.in_text(path, source))
    if found := reader.findings(path, source):
        return _shown_by(found[0])
    for folder in folders_around(path):
        if any((votes := reader.votes(folder)).values()):
            return _by_majority(shown_path(f"{folder}{os.sep}"), votes)
    return Choice(2, "nothing in the file or around it says otherwise", basis="assumed")


def _shown_by(finding: VersionSign) -> Choice:
    return Choice(finding.version, str(finding), basis="shown")


def _kept(stored: Choice, own: list[VersionSign]) -> Choice:
    """Until its first run, a DAG still follows what its own file says."""
    if own and stored.basis != "set" and own[0].version == stored.version:
        return _shown_by(own[0])
    was_guessed = stored.basis in ("shown", "assumed")
    if own and not stored.is_settled and (was_guessed or _contradicts(own[0], stored.version)):
        return _shown_by(own[0])
    if stored.basis == "stated":
        return replace(stored, reason="that was stated earlier", basis="set")
    return stored


def _by_majority(where: str, votes: dict[int, int]) -> Choice:
    if votes[2] == votes[3]:
        return Choice(2, f"the files in {where} are evenly split", basis="assumed")
    version = 3 if votes[3] > votes[2] else 2
    if all(votes.values()):
        reason = f"most files in {where} that show a version are for {version}"
        return Choice(version, reason, basis="assumed")
    reason = f"the files in {where} that show a version are for {version}"
    return Choice(version, reason, basis="shown")


def _contradicts(finding: VersionSign, version: AirflowVersion) -> bool:
    if finding.version == 2:
        return major(version) == 3
    return major(finding.version) != major(version)


def contradiction(choice: Choice, findings: list[VersionSign], dag_id: str) -> str | None:
    """A warning of evidence against the choice, with the way to switch."""
    for finding in findings:
        counts = finding.is_proof or (finding is findings[0] and choice.basis != "stated")
        if counts and _contradicts(finding, choice.version):
            if choice.basis == "stated":
                way = f"write {finding.version} in {stated_version.FILE_NAME} in its folder"
                follows = f"Airflow {choice.version}, as {choice.reason}"
            else:
                words = f"{shlex.quote(dag_id)} {finding.version}"
                way = f"run `flowctl dags set-airflow-version {words}`"
                follows = f"Airflow {choice.version}"
            return (
                f"{finding.site}: This {finding.what}, but the DAG file follows {follows}. "
                f"To switch, {way}."
            )
    return None


@functools.cache
def dialect_of(filename: str) -> Dialect:
    """For a DAG made outside flowctl's loader: by `python my_dag.py`, or in a test."""
    path = Path(filename).absolute()
    if not os.access(path, os.R_OK) or not path.is_file():
        return versions.dialect(versions.configured_version() or versions.LATEST)
    return versions.dialect(choose(path, path.read_bytes()).version)
