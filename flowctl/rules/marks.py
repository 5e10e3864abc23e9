"""What a mark, or the stopping of a run, does to each task. Previews and commits share these."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Protocol, TypeVar

from flowctl.rules.graph import Graph
from flowctl.spec.states import FAILED_STATES, FINISHED_STATES, LIVE_STATES, TaskState
from flowctl.spec.stops import Stop

_UNDER_WAY = LIVE_STATES | {TaskState.DEFERRED, TaskState.UP_FOR_RESCHEDULE}


class Task(Protocol):
    """A task instance, as far as a plan looks at it."""

    @property
    def id(self) -> int: ...
    @property
    def task_id(self) -> str: ...
    @property
    def state(self) -> str | None: ...


T = TypeVar("T", bound=Task)
Plan = dict[int, TaskState | None]  # the new state of each instance that changes, by its key


def to_mark(chosen: Iterable[T], state: TaskState) -> list[T]:
    """Those of the chosen instances that a mark changes."""
    return [task for task in chosen if task.state != state]


def mark(graph: Graph, tasks: Sequence[Task], chosen: Collection[int], state: TaskState) -> Plan:
    """Mark some of a run's tasks. Those that their failure had ruled out are judged again."""
    marked = to_mark((task for task in tasks if task.id in chosen), state)
    plan: Plan = {task.id: state for task in marked}
    if state not in FAILED_STATES:
        below = graph.below(task.task_id for task in marked)
        for task in tasks:
            if task.state == TaskState.UPSTREAM_FAILED and task.task_id in below:
                plan.setdefault(task.id, None)
    return plan


def stop(graph: Graph, tasks: Sequence[Task], how: Stop, owed: Collection[int]) -> Plan:
    """Stop a run, but for the teardowns that it `owed`. A success marks all of its work so."""
    under_way = TaskState.SKIPPED if how is Stop.TIMED_OUT else TaskState.FAILED
    plan = halt(tasks, under_way, sparing=owed)
    if how is Stop.SUCCESS:
        work = (task for task in tasks if task.task_id not in graph.setups_of)
        for task in to_mark(work, TaskState.SUCCESS):
            if task.state != TaskState.REMOVED:
                plan[task.id] = TaskState.SUCCESS
    return plan


def halt(tasks: Iterable[Task], under_way: TaskState, sparing: Collection[int] = ()) -> Plan:
    """End the tasks that are under way in that state, and skip those that have not begun."""
    return {
        task.id: under_way if task.state in _UNDER_WAY else TaskState.SKIPPED
        for task in tasks
        if task.state not in FINISHED_STATES and task.id not in sparing
    }
