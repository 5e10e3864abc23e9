"""Finds the DAG that a command names, or else the broken file that explains its absence."""

from __future__ import annotations

import os
import re

from flowctl.actions import wording
from flowctl.config import discovery
from flowctl.models.database import Database, Row
from flowctl.models.queries import listings
from flowctl.models.transitions import dags
from flowctl.spec.errors import NotFound


def find(db: Database, dag_id: str) -> Row | None:
    with db.read() as conn:
        return dags.find(conn, dag_id)


def is_defined(db: Database, dag_id: str) -> bool:
    return bool((row := find(db, dag_id)) and not row.is_stale)


def get(db: Database, dag_id: str) -> Row:
    with db.read() as conn:
        try:
            return dags.get(conn, dag_id)
        except NotFound as error:
            raise NotFound(f"{error} {broken_files(db)}".strip()) from None


def get_or_fault(db: Database, dag_id: str) -> Row | str:
    """A DAG that has never been read may be in a broken file, which a sentence then names."""
    if not find(db, dag_id) and (fault := fault_of(db, dag_id)):
        return fault
    return get(db, dag_id)


def fault_of(db: Database, dag_id: str) -> str | None:
    """The error of the DAG's file, or else of a broken file that names it."""
    row = find(db, dag_id)
    with db.read() as conn:
        broken = listings.FILES.rows(conn, {"failed": True})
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


def broken_files(db: Database) -> str:
    with db.read() as conn:
        paths = [row.path for row in listings.FILES.rows(conn, {"failed": True})]
    if not paths:
        return ""
    return f"{wording.some(paths)} could not be read: see `flowctl dags list-import-errors`."
