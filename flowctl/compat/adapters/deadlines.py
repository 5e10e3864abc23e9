"""What a DAG's `deadline` is made of. It is kept and never fires, as `flowctl check` warns."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any


@dataclass
class Callback:
    callback_callable: Any
    kwargs: dict[str, Any] | None = None
    queue: str | None = None
    executor: str | None = None


@dataclass
class DeadlineAlert:
    reference: Any
    interval: Any
    callback: Callback
    name: str | None = None


class DeadlineReference:
    DAGRUN_LOGICAL_DATE = "the run's logical date"
    DAGRUN_QUEUED_AT = "when the run was queued"

    @staticmethod
    def FIXED_DATETIME(dt: datetime) -> str:
        return dt.isoformat()

    @staticmethod
    def AVERAGE_RUNTIME(max_runs: int = 0, min_runs: int | None = None) -> str:
        return "the usual length of a run"
