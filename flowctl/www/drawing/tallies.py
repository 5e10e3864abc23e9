"""The one state to show for many task instances: those of a mapped task, a group or a run."""

from __future__ import annotations

import functools
import sys
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping

from flowctl.models.queries import tasks as task_queries
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.runs import RunRecord

WAITING = "waiting"  # shown for a task instance that has no state
# Whatever needs a person most comes first.
ORDER = (
    *("failed", "upstream_failed", "awaiting_input", "up_for_retry", "running", "restarting"),
    *("deferred", "up_for_reschedule", "queued", "scheduled", WAITING),
    *("success", "skipped", "removed"),
)

# States with their counts, in ORDER.
Tally = tuple[tuple[str, int], ...]


def in_words(state: str | None) -> str:
    return (state or WAITING).replace("_", " ")


@functools.lru_cache(maxsize=4096)
def merged(*tallies: Tally) -> Tally:
    counts: Counter[str] = Counter()
    for tally in tallies:
        counts.update(dict(tally))
    return tuple((state, counts[state]) for state in ORDER if counts[state])


def of(tasks: Iterable[str], by_task: Mapping[str, Tally]) -> Tally:
    return merged(*(by_task[task] for task in tasks if task in by_task))


@functools.lru_cache(maxsize=4096)
def summary(tally: Tally) -> str:
    if len(tally) == 1 and tally[0][1] == 1:
        return in_words(tally[0][0])
    return ", ".join(f"{count:,} {in_words(state)}" for state, count in tally)


def by_task(reader: Reader, run: RunRecord) -> Mapping[str, Tally]:
    """A run that has ended changes only with its revision, so it is counted once."""
    count = _count if run.end_date else _count.__wrapped__
    return count(reader, run.id, run.edition)


@functools.lru_cache(maxsize=512)
def _count(reader: Reader, run_pk: int, edition: Hashable) -> dict[str, Tally]:
    parts: dict[str, list[Tally]] = defaultdict(list)
    for task_id, state, count in task_queries.state_counts(reader, run_pk, edition):
        parts[sys.intern(task_id)].append(((state or WAITING, count),))
    return {task_id: merged(*tallies) for task_id, tallies in parts.items()}
