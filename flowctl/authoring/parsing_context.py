"""Tells a top level which DAG and task it is run for, so that a factory can build only that DAG."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple


class AirflowParsingContext(NamedTuple):
    dag_id: str | None
    task_id: str | None


_current = AirflowParsingContext(None, None)


def get_parsing_context() -> AirflowParsingContext:
    """Both are None when the file is read for all of its DAGs."""
    return _current


@contextmanager
def loading_for(dag_id: str | None, task_id: str | None) -> Iterator[None]:
    global _current
    outer, _current = _current, AirflowParsingContext(dag_id, task_id)
    try:
        yield
    finally:
        _current = outer
