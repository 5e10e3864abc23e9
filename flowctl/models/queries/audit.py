"""The audit log."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from flowctl.models.queries.filters import Condition, Like, StartsWith, condition
from flowctl.models.queries.listing import Listing
from flowctl.models.queries.reader import Record
from flowctl.models.schema.tables import audit


class AuditRecord(Record, frozen=True):
    id: int
    created_at: datetime
    actor: str
    via: str
    event: str
    dag_id: str | None
    run_id: str | None
    task_id: str | None
    detail: str | None  # a JSON object


# The fields of `detail` that name what was changed, where that is not a DAG, a run or a task.
_KEYS = "key", "conn_id", "pool", "asset", "username"
_ANY = '[^"]*'


def _json_string(wanted: str | Like | StartsWith) -> str:
    """A regular expression for the inside of a JSON string that passes a test."""

    def literal(text: str) -> str:
        return re.escape(json.dumps(text)[1:-1])

    if isinstance(wanted, str):
        return literal(wanted)
    if isinstance(wanted, StartsWith):
        return f"({'|'.join(map(literal, wanted.texts))}){_ANY}"
    parts, signs = [wanted.text], {}
    if wanted.wildcards:
        parts = [re.sub("%+", "%", part.strip()) for part in wanted.text.split("|")]
        signs = {"%": _ANY, "_": '[^"]'}
    either = "|".join("".join(signs.get(c) or literal(c) for c in part) for part in parts if part)
    return f"{'' if wanted.prefix else _ANY}({either}){_ANY}"


def _detail_has(pattern: str, wanted: str | Like | StartsWith) -> Condition:
    flags = "(?i)" if isinstance(wanted, Like) else ""
    return audit.c.detail.regexp_match(flags + pattern.format(_json_string(wanted)))


def _of_task(wanted: Any, _tested: Collection[str]) -> Condition:
    """An entry for several tasks lists them in its detail, each with any map index."""
    listed = _detail_has(r'"tasks": \[.*"{}(\[[0-9]+\])?"(,|\])', wanted)
    return sa.or_(condition(audit.c.task_id, wanted), listed)


def _of_key(wanted: Any, _tested: Collection[str]) -> Condition:
    return _detail_has(f'"({"|".join(_KEYS)})": "{{}}"', wanted)


ENTRIES = Listing(AuditRecord, audit, order=["-id"], filters={"task_id": _of_task, "key": _of_key})
