"""Finds the DAG that a command names, or else the broken file that explains its absence."""

from __future__ import annotations

import os
import re

from flowctl.config import discovery
from flowctl.models.queries import dags
from flowctl.models.queries.dag_files import BROKEN, FILES
from flowctl.models.queries.dags import DagRecord
from flowctl.models.queries.reader import Reader
from flowctl.rules import wording
from flowctl.spec.errors import NotFound


def is_defined(reader: Reader, dag_id: str) -> bool:
    return bool((row := dags.find(reader, dag_id)) and not row.is_stale)


def get(reader: Reader, dag_id: str) -> DagRecord:
    try:
        return dags.get(reader, dag_id)
    except NotFound as error:
        raise NotFound(f"{error} {broken_files(reader)}".strip()) from None


def get_or_fault(reader: Reader, dag_id: str) -> DagRecord | str:
    """A DAG that has never been read may be in a broken file, which a sentence then names."""
    if not dags.find(reader, dag_id) and (fault := fault_of(reader, dag_id)):
        return fault
    return get(reader, dag_id)


def fault_of(reader: Reader, dag_id: str) -> str | None:
    """The error of the DAG's file, or else of a broken file that names it."""
    row = dags.find(reader, dag_id)
    broken = FILES.rows(reader, BROKEN)
    quoted = re.compile(f"[\"' ]{re.escape(dag_id)}[\"'(]".encode(errors="replace"))
    for file in sorted(broken, key=lambda file: not (row and row.path == file.path)):
        path = discovery.real_path(file.path)
        if (
            (row and row.path == file.path)
            or path.stem == dag_id
            or (os.access(path, os.R_OK) and quoted.search(path.read_bytes()))
        ):
            return f"DAG {dag_id} cannot be read: {file.error}"
    return None


def broken_files(reader: Reader) -> str:
    paths = [row.path for row in FILES.rows(reader, BROKEN)]
    if not paths:
        return ""
    return f"{wording.some(paths)} could not be read: see `flowctl dags list-import-errors`."
