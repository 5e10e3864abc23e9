"""Ruling out downstream tasks. The skips commit together with the task's own result."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from flowctl.authoring.base_operator import BaseOperator
from flowctl.authoring.context import Context, get_current_context
from flowctl.authoring.dag import current_dialect
from flowctl.authoring.exceptions import AirflowException
from flowctl.authoring.logging_mixin import LoggingMixin
from flowctl.spec.errors import suggestion

Branches = str | Iterable[str] | None

XCOM_SKIPMIXIN_KEY = "skipmixin_key"
XCOM_SKIPMIXIN_SKIPPED = "skipped"
XCOM_SKIPMIXIN_FOLLOWED = "followed"


class SkipMixin(LoggingMixin):
    _skipped_any = False

    def skip(self, *args: Any, tasks: Iterable[Any] | None = None, **_run: Any) -> None:
        """Skip `tasks` in this run.

        Airflow 3 passes `(ti, tasks)`, and Airflow 2 `(dag_run, execution_date, tasks)`.
        """
        if tasks is None:
            tasks = args[2] if len(args) > 2 else args[-1]
        task_ids = sorted(task.task_id for task in tasks)
        if task_ids:
            ti = get_current_context()["ti"]
            self._rule_out(ti, task_ids, {XCOM_SKIPMIXIN_SKIPPED: task_ids})

    def skip_all_except(self, ti: Any, branch_task_ids: Branches) -> None:
        """Skip the direct downstream tasks that are neither chosen nor after a chosen one."""
        dag, children = ti.task.dag, set(ti.task.downstream_task_ids)
        chosen = set(_task_ids(dag, branch_task_ids))
        self.log.info("Following %s", ", ".join(sorted(chosen)) or "no branch")
        ahead = list(chosen)
        while ahead:
            found = dag.task_dict[ahead.pop()].downstream_task_ids - chosen
            chosen |= found
            ahead += found
        if children:
            followed = {XCOM_SKIPMIXIN_FOLLOWED: sorted(children & chosen)}
            self._rule_out(ti, sorted(children - chosen), followed)

    def _rule_out(self, ti: Any, task_ids: list[str], note: dict[str, list[str]]) -> None:
        ti.xcom_push(key=XCOM_SKIPMIXIN_KEY, value=note)
        if task_ids:
            self.log.info("Skipping %s", ", ".join(task_ids))
            ti.skip(task_ids)
            self._skipped_any = ti.map_index < 0

    def _unless_dropped(self, result: Any) -> Any:
        dropped = self._skipped_any and current_dialect().skipping_drops_return_value
        return None if dropped else result


def _task_ids(dag: Any, branches: object) -> Iterator[str]:
    """A task group's id stands for its first tasks."""
    if branches is None:
        return
    several = isinstance(branches, Iterable) and not isinstance(branches, str)
    for name in branches if several else [branches]:  # type: ignore[attr-defined]
        if not isinstance(name, str):
            raise AirflowException(
                f"A branch must return a task id, a list of them, or None, not {name!r}."
            )
        if name in dag.task_dict:
            yield name
        elif group := dag.task_group_dict.get(name):
            yield from (task.task_id for task in group.roots)
        else:
            hint = suggestion(name, dag.task_dict)
            raise AirflowException(f"The branch chose {name!r}, which is not in this DAG.{hint}")


class BranchMixIn(SkipMixin):
    def do_branch(self, context: Context, branches_to_execute: Branches) -> Any:
        if isinstance(branches_to_execute, Iterator):
            branches_to_execute = list(branches_to_execute)
        self.skip_all_except(context["ti"], branches_to_execute)
        return self._unless_dropped(branches_to_execute)


class BaseBranchOperator(BaseOperator, BranchMixIn):
    def choose_branch(self, context: Context) -> Branches:
        """The ids of the tasks or task groups to follow."""
        raise NotImplementedError(f"{type(self).__name__} must define choose_branch.")

    def execute(self, context: Context) -> Any:
        return self.do_branch(context, self.choose_branch(context))
