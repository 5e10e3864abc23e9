"""Which DAGs a person may see and act on."""

from __future__ import annotations

from typing import NamedTuple


class Scope(NamedTuple):
    """DAGs by id. None is all of them, and also the files that define none."""

    dag_ids: frozenset[str] | None


ALL_DAGS = Scope(None)
