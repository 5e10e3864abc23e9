"""`with` on a setup or teardown task: what is made inside runs between the two."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from flowctl.authoring import scope
from flowctl.authoring.definition.edges import DependencyMixin, cross_downstream
from flowctl.authoring.exceptions import AirflowException

if TYPE_CHECKING:
    from flowctl.authoring.definition.node import AbstractOperator
    from flowctl.authoring.definition.task_settings import TaskSettings


class Bracket:
    def __init__(self, opened_on: Sequence[AbstractOperator]) -> None:
        first = opened_on[0]
        self.setups: Sequence[AbstractOperator]
        self.teardowns: Sequence[AbstractOperator]
        if all(task.is_setup for task in opened_on):
            self.setups = opened_on
            self.teardowns = _nearest(first, upstream=False, wanted=lambda task: task.is_teardown)
        elif all(task.is_teardown for task in opened_on):
            self.setups = _nearest(first, upstream=True, wanted=lambda task: task.is_setup)
            self.teardowns = opened_on
        else:
            raise AirflowException(
                f"`with` takes setup tasks or teardown tasks, and {first.task_id!r} leads neither"
                " kind. Use .as_setup() or .as_teardown()."
            )
        self._inside: list[AbstractOperator] = []
        self._passed_over: list[TaskSettings] = []
        self._had_inner = False

    def notice(self, task: TaskSettings) -> None:
        """Airflow passes over a mapped task, and any task made after an inner block has closed."""
        if task.is_mapped or self._had_inner:
            self._passed_over.append(task)
        else:
            self._inside.append(task)

    def add_task(self, task: DependencyMixin) -> None:
        """Count a task as inside, even if it was made outside."""
        self._inside += task.roots

    def close(self, outer: Bracket | None) -> None:
        work = [task for task in self._inside if not (task.is_setup or task.is_teardown)]
        if work:
            first = [task for task in work if not task.upstream_task_ids] or work[:1]
            last = [task for task in work if not task.downstream_task_ids] or work[-1:]
            cross_downstream(self.setups, first)
            cross_downstream(last, self.teardowns)
        for task in self._passed_over:
            if not (task.is_setup or task.upstream_task_ids or task.downstream_task_ids):
                scope.warn(
                    f"task {task.task_id!r} is not put between the setup and the teardown, since it"
                    " is mapped or follows an inner block. Join it to them with `>>`.",
                    task.defined_at,
                )
        if outer is not None:
            outer._had_inner = True
            cross_downstream([s for s in outer.setups if s not in self.setups], self.setups)
            cross_downstream(
                self.teardowns, [t for t in outer.teardowns if t not in self.teardowns]
            )


def _nearest(
    start: AbstractOperator, upstream: bool, wanted: Callable[[AbstractOperator], bool]
) -> list[AbstractOperator]:
    """The wanted tasks at the least distance from `start`, in one direction."""
    seen = {start.task_id}
    level = [start]
    while level:
        ids = {id for task in level for id in task.get_direct_relative_ids(upstream)} - seen
        seen |= ids
        level = [start.dag.task_dict[id] for id in sorted(ids)]
        if found := [task for task in level if wanted(task)]:
            return found
    return []


def enter(tasks: Sequence[AbstractOperator]) -> Bracket:
    scope.brackets.append(Bracket(tasks))
    return scope.brackets[-1]


def leave() -> None:
    bracket = scope.brackets.pop()
    bracket.close(scope.brackets[-1] if scope.brackets else None)


class ContextWrapper(list[DependencyMixin]):
    """A list of setups, or of teardowns, that `with` accepts."""

    def __enter__(self) -> Bracket:
        return enter([task for item in self for task in item.roots])

    def __exit__(self, *failure: Any) -> None:
        leave()


context_wrapper = ContextWrapper
