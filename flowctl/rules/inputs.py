"""What a task may take for granted about the tasks before it, and so about their XComs."""

from __future__ import annotations

from functools import cache

from flowctl.rules.graph import Graph
from flowctl.rules.trigger_rules import Tally, Verdict, judge
from flowctl.spec.states import TaskState, TriggerRule

Outcomes = frozenset[TaskState | None]  # None is a task that has not ended

_UNSUCCESSFUL: Outcomes = frozenset(
    {None, TaskState.SKIPPED, TaskState.FAILED, TaskState.UPSTREAM_FAILED}
)


def impossible_outcomes(graph: Graph, task_id: str) -> dict[str, Outcomes]:
    """For each task above one, the outcomes with which that one would not have been started."""
    found = {task_id: _UNSUCCESSFUL}
    for name in reversed(graph.tasks):
        if name in found:
            through = found[name] & _refused_by(graph.tasks[name].trigger_rule)
            for other in graph.upstream[name]:
                found[other] = found.get(other, frozenset()) | through
    for source in graph.sources.get(task_id, ()):
        found[source] = found.get(source, frozenset()) | {None}
    del found[task_id]
    return found


@cache
def _refused_by(rule: TriggerRule) -> Outcomes:
    """The outcomes of one upstream task that hold a task back, however another has ended."""

    def may_run(*outcomes: TaskState | None) -> bool:
        tally = Tally()
        for outcome in outcomes:
            tally.add(outcome)
        return judge(rule, tally) is Verdict.READY

    others = _UNSUCCESSFUL | {TaskState.SUCCESS}
    return frozenset(one for one in _UNSUCCESSFUL if not any(may_run(one, two) for two in others))
