"""What failed in the last day and has not been mended, grouped by cause."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from datetime import timedelta

from flowctl.models.columns import now
from flowctl.models.queries.history import failures
from flowctl.models.queries.history.failures import Failure
from flowctl.models.queries.reader import Reader
from flowctl.rules import wording
from flowctl.rules.history import causes
from flowctl.spec.errors import NotFound

PERIOD = timedelta(hours=24)
_HELD = "cleared, but nothing runs until the DAG is unpaused"


@dataclass(frozen=True)
class Group:
    """The failures that have one cause, newest first."""

    key: str
    failures: list[Failure]

    @property
    def latest(self) -> Failure:
        return self.failures[0]

    @property
    def is_held(self) -> bool:
        """Whether these have been cleared already, and wait for their DAGs."""
        return self.latest.reason == _HELD

    @property
    def dag_ids(self) -> list[str]:
        return sorted({failure.dag_id for failure in self.failures})

    @property
    def extent(self) -> str:
        """For example "5 tasks in 3 runs"."""
        tasks = sum(failure.task_id is not None for failure in self.failures)
        runs = wording.count(len({failure.run_pk for failure in self.failures}), "run")
        return f"{wording.count(tasks, 'task')} in {runs}" if tasks else runs


def recent(reader: Reader) -> list[Group]:
    """The largest first. A run stands for itself only if none of its tasks is to blame."""
    since = now() - PERIOD
    runs = failures.of_runs(reader, since)
    tasks = failures.of_tasks(reader, since, [run.run_pk for run in runs])
    tasks = [task for task in tasks if not task.reason.endswith(causes.FAIL_FAST)]
    explained = {task.run_pk for task in tasks}
    found = [
        *tasks,
        *(run for run in runs if run.run_pk not in explained),
        *failures.held_reruns(reader, since, _HELD),
    ]
    groups = [
        Group(hashlib.sha256(pattern.encode()).hexdigest()[:16], sorted(members, key=_age))
        for pattern, members in causes.grouped(found).items()
    ]
    return sorted(groups, key=lambda group: (-len(group.failures), _age(group.latest)))


def _age(failure: Failure) -> tuple[float, int, str, int]:
    return -failure.ended_at.timestamp(), failure.run_pk, failure.task_id or "", failure.map_index


def find(reader: Reader, key: str) -> Group | None:
    return next((group for group in recent(reader) if group.key == key), None)


def get(reader: Reader, key: str) -> Group:
    if group := find(reader, key):
        return group
    raise NotFound("These failures have been rerun or mended, or are over a day old.")
