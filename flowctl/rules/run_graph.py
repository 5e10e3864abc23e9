"""One run's task instances, with tallies so that judging a task costs the same at any size."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime

from flowctl.rules import loops, mapping
from flowctl.rules.graph import Condition, Graph
from flowctl.rules.trigger_rules import Tally, Verdict, judge
from flowctl.spec.dag import Placement, TaskSpec
from flowctl.spec.records import task_name
from flowctl.spec.states import (
    FAILED_STATES,
    FINISHED_STATES,
    PASSED_STATES,
    SUSPENDED_STATES,
    TaskState,
    TriggerRule,
)


@dataclass(slots=True, eq=False)
class Instance:
    pk: int
    task_id: str
    index: int = -1
    state: TaskState | None = None
    try_number: int = 0
    max_tries: int = 0
    attempt_pk: int = 0
    reason: str | None = None
    ready_at: datetime | None = None
    start_date: datetime | None = None
    wake_at: datetime | None = None
    resume: str | None = None
    skips: list[str] = field(default_factory=list)
    iteration: int = 0
    item: str | None = None  # as stored. It is kept current only in nested mapped groups
    placement: Placement | None = None
    placed_for: int = 0  # the try that this scheduler has had it worked out for
    # An attempt still has a process, perhaps one that was cleared or marked a moment ago.
    live_attempt: int = 0
    # What other tasks see: its final state, once no process of it is left.
    outcome: TaskState | None = None
    # Raised each time that it is given something to wait for, which voids the earlier wait.
    ticket: int = 0
    # It is scheduled, and is judged again first, as tasks before it may have been cleared since.
    in_doubt: bool = False

    @property
    def name(self) -> str:
        return task_name(self.task_id, self.index, self.iteration)

    @property
    def is_watched(self) -> bool:
        """A rescheduled sensor that pokes next when a trigger fires, and not at a set time."""
        is_rescheduled = self.state is TaskState.UP_FOR_RESCHEDULE
        return is_rescheduled and self.wake_at is None and bool(self.attempt_pk)

    @property
    def is_woken_by_others(self) -> bool:
        """A runner or a person ends its wait, and the scheduler hears of that afterwards."""
        return self.state in SUSPENDED_STATES or self.is_watched


@dataclass(slots=True, eq=False)
class Lane:
    """A task's instances in one lane of a mapped group further out than its own."""

    instances: dict[int, Instance] = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)


@dataclass(slots=True, eq=False)
class Node:
    """A task, or one iteration of a task in a loop, and its instances by map index."""

    task: TaskSpec
    iteration: int = 0
    instances: dict[int, Instance] = field(default_factory=dict)
    own: Tally = field(default_factory=Tally)
    tallies: list[Tally] = field(default_factory=list)  # of each condition's `whole`
    feeds: list[tuple[Node, Tally]] = field(default_factory=list)
    pairs: list[Node] = field(default_factory=list)  # those that look at it index by index
    sized: bool = False  # its instances have been checked against its expansion
    # The indexes that the expansion has no item for, with the state and reason that each ends with.
    unwanted: dict[int, tuple[TaskState, str]] = field(default_factory=dict)
    # In nested mapped groups: the tasks at another depth that wait for it, and that skip it.
    crossings: Sequence[Node] = ()
    skippers: Sequence[Node] = ()
    _lanes: dict[int, dict[mapping.Item | None, Lane]] | None = None  # by width, made on demand

    def lanes_beside(self, other: Instance, width: int) -> list[Lane]:
        """Those whose item begins as the other's does. One with no item yet is in every lane."""
        if other.item is None:
            return [Lane(self.instances, self.own)]
        self._lanes = self._lanes or {}
        if (lanes := self._lanes.get(width)) is None:
            lanes = self._lanes[width] = defaultdict(Lane)
            for each in self.instances.values():
                lane = lanes[mapping.lane(each.item, width)]
                lane.instances[each.index] = each
                lane.tally.add(each.outcome)
        return [lanes[key] for key in (mapping.lane(other.item, width), None) if key in lanes]

    def count_in_lanes(self, instance: Instance, outcome: TaskState | None) -> None:
        """Before it takes that outcome."""
        for width, lanes in self._lanes.items() if self._lanes else ():
            tally = lanes[mapping.lane(instance.item, width)].tally
            tally.add(instance.outcome, -1)
            tally.add(outcome)

    def take_items(self, by_index: Mapping[int, str | None]) -> None:
        self._lanes = None
        for index, instance in self.instances.items():
            instance.item = by_index.get(index)

    def feed(self, reader: Node, tally: Tally) -> None:
        """Have its outcomes counted in a tally of the `reader`."""
        self.feeds.append((reader, tally))
        for instance in self.instances.values():
            tally.add(instance.outcome)


class RunGraph:
    def __init__(self, graph: Graph, instances: Iterable[Instance]) -> None:
        self.graph = graph
        self.nodes: dict[tuple[str, int], Node] = {}  # by task and iteration
        self.by_pk: dict[int, Instance] = {}
        self.unfinished = 0
        # By task, map index and iteration. An index of None is any.
        self._ruled_out: dict[tuple[str, int | None, int], str] = {}
        instances = [each for each in instances if self.may_hold(each)]
        self._latest = loops.latest(graph, instances)
        self._add_nodes(instances)
        self.add(instances)

    def may_hold(self, instance: Instance) -> bool:
        """Not if its task has left the DAG, or the loop that it ran in."""
        task = self.graph.tasks.get(instance.task_id)
        return task is not None and bool(task.loop_id) == bool(instance.iteration)

    def _add_nodes(self, instances: Iterable[Instance]) -> list[Node]:
        graph, iterations = self.graph, defaultdict(set)
        for each in instances:
            iterations[each.task_id].add(each.iteration)
        made = {
            (name, iteration): Node(task, iteration)
            for name, task in graph.tasks.items()
            for iteration in sorted(iterations.get(name, ()))
        }
        self.nodes |= made
        for (name, iteration), node in made.items():
            for condition in graph.conditions[name]:
                node.tallies.append(tally := Tally())
                for source in self.present(condition.whole, node):
                    source.feed(node, tally)
                for source in self.present(condition.paired, node):
                    source.pairs.append(node)
                for source in self.present(condition.crossed, node):
                    source.crossings = (*source.crossings, node)
                    source.feed(node, Tally())
            for source in self.present(graph.sources.get(name, ()), node):
                source.feed(node, Tally())
            node.sized = iteration > self._iteration_of(name)  # a withdrawn one must not expand
        return list(made.values())

    def add_iteration(self, instances: Sequence[Instance]) -> list[Node]:
        """Take in a loop's next iteration. The tasks after the loop now look at this one."""
        first = instances[0]
        before = self.present(self.graph.looped_with[first.task_id])
        self._latest[self.graph.loop_of[first.task_id]] = first.iteration
        made = self._add_nodes(instances)
        for old in before:
            outward = [feed for feed in old.feeds if feed[0].task.loop_id != old.task.loop_id]
            old.feeds = [feed for feed in old.feeds if feed[0].task.loop_id == old.task.loop_id]
            for reader, tally in outward:
                for instance in old.instances.values():
                    tally.add(instance.outcome, -1)
                for new in self.present([old.task.task_id]):
                    new.feed(reader, tally)
        self.add(instances)
        return made

    def node_of(self, instance: Instance) -> Node:
        return self.nodes[instance.task_id, instance.iteration]

    def present(self, task_ids: Iterable[str], seen_from: Node | None = None) -> list[Node]:
        """A task that this run does not have holds nothing back.

        A task in a loop is seen in the same iteration from inside it, and otherwise in its latest.
        """
        found = (self.nodes.get((name, self._iteration_of(name, seen_from))) for name in task_ids)
        return [node for node in found if node]

    def iterations(self, task_id: str) -> list[Node]:
        """Each of a task's that stands. One that is in no loop has one."""
        found = (self.nodes.get((task_id, n)) for n in range(self._iteration_of(task_id) + 1))
        return [node for node in found if node]

    def _iteration_of(self, task_id: str, seen_from: Node | None = None) -> int:
        if (loop_id := self.graph.loop_of.get(task_id)) is None:
            return 0
        if seen_from and seen_from.task.loop_id == loop_id:
            return seen_from.iteration
        return self._latest[loop_id]

    def is_latest(self, instance: Instance) -> bool:
        return instance.iteration == self._iteration_of(instance.task_id)

    def add(self, instances: Iterable[Instance]) -> None:
        for instance in (added := list(instances)):
            node = self.node_of(instance)
            node.instances[instance.index] = self.by_pk[instance.pk] = instance
            instance.outcome = node._lanes = None
            self._count(node, None, 1)
        for instance in added:  # afterwards, so that lanes are worked out once
            self.settle(instance)

    def _count(self, node: Node, outcome: TaskState | None, count: int) -> None:
        self.unfinished += count if outcome is None else 0
        node.own.add(outcome, count)
        for _, tally in node.feeds:
            tally.add(outcome, count)

    def settle(self, instance: Instance) -> list[tuple[Node, int | None]]:
        """Take in a change of state. Returns what to judge again: an index, or None for all."""
        ended = instance.state in FINISHED_STATES and not instance.live_attempt
        outcome = instance.state if ended else None
        if outcome is instance.outcome:
            return []
        node = self.node_of(instance)
        self._count(node, instance.outcome, -1)
        self._count(node, outcome, 1)
        if node.crossings:
            node.count_in_lanes(instance, outcome)
        instance.outcome = outcome
        affected: list[tuple[Node, int | None]] = [(other, instance.index) for other in node.pairs]
        # Only the first of each outcome, and the last of all or of a mapped task, change a verdict.
        ends_expansion = instance.index >= 0 and not node.own.pending
        affected += [
            (other, None)
            for other, tally in node.feeds
            if ends_expansion or not tally.pending or getattr(tally, outcome or "pending", 0) == 1
        ]
        for other in node.crossings:
            own = self._lanes(instance, node, other)[0].tally
            if not own.pending or getattr(own, outcome or "pending", 0) == 1:
                affected += [(other, each.index) for each in self._beside(instance, other)]
        if outcome is TaskState.SUCCESS or outcome is TaskState.SKIPPED:
            for other in self.present(instance.skips, node):
                if self.graph.lane_width(instance.task_id, other.task.task_id):
                    other.skippers = tuple({*other.skippers, node})
                    affected += [(other, each.index) for each in self._beside(instance, other)]
                    continue
                paired = self.graph.same_lane(instance.task_id, other.task.task_id)
                index = instance.index if paired else None
                self._ruled_out[other.task.task_id, index, other.iteration] = instance.name
                affected.append((other, index))
        return affected

    def _beside(self, instance: Instance, node: Node) -> list[Instance]:
        """A task's instances in the same lane of the innermost mapped group that holds both."""
        lanes = self._lanes(instance, node, self.node_of(instance))
        return [each for lane in lanes for each in lane.instances.values()]

    def _lanes(self, instance: Instance, node: Node, other: Node) -> list[Lane]:
        width = self.graph.lane_width(node.task.task_id, other.task.task_id)
        return node.lanes_beside(instance, width)

    def skipped_by(self, node: Node, index: int) -> str | None:
        """The branch or short circuit that has ruled an instance out."""
        name, by = node.task.task_id, self._ruled_out
        for skipper in node.skippers if index >= 0 else ():
            for each in self._beside(node.instances[index], skipper):
                if each.outcome in PASSED_STATES and name in each.skips:
                    return each.name
        return by.get((name, None, node.iteration)) or by.get((name, index, node.iteration))

    def verdict(self, node: Node, index: int) -> tuple[Verdict, str | None]:
        """With the reason, when it rules the task out."""
        name = node.task.task_id
        if by := self.skipped_by(node, index):
            return Verdict.SKIP, f"task `{by}` chose not to follow it"
        result = Verdict.READY
        for condition, tally in zip(self.graph.conditions[name], node.tallies, strict=True):
            if condition.paired or condition.crossed:
                tally = copy(tally)
                for other in self.present(condition.crossed, node):
                    lanes = self._lanes(node.instances[index], other, node)
                    for lane in lanes:
                        tally.include(lane.tally)
                    if not lanes and other.own.pending:  # it has yet to follow a longer list
                        tally.add(None)
                for other in self.present(condition.paired, node):
                    partner = other.instances.get(index)
                    tally.add(partner.outcome if partner else self._absent(other))
            verdict = judge(condition.rule, tally, self.graph.spec.airflow_version)
            if verdict is Verdict.SKIP and self._may_yet_fail(node, condition, tally):
                verdict = Verdict.WAIT
            if verdict is Verdict.WAIT:
                result = verdict
            elif verdict is not Verdict.READY and not (
                condition.patient and result is Verdict.WAIT
            ):
                return verdict, self._blame(node, condition, index, verdict)
        return result, None

    def _may_yet_fail(self, node: Node, condition: Condition, tally: Tally) -> bool:
        """Whether all that skipped is part of a mapped task which has not ended.

        Its instances end in any order, and a quick skip must not hide a slower one's failure.
        """
        if condition.rule is not TriggerRule.ALL_SUCCESS or not tally.pending:
            return False
        under_way = (each.own for each in self.present(condition.whole, node) if each.own.pending)
        return sum(own.skipped for own in under_way) == tally.skipped

    def _absent(self, node: Node) -> TaskState | None:
        """The outcome at an index that a task lacks: that of the task, if it was never expanded."""
        unexpanded = node.instances.get(-1)
        return unexpanded.outcome if unexpanded else None

    def upstream_of(self, node: Node, condition: Condition, index: int) -> Iterator[Instance]:
        for other in self.present(condition.whole, node):
            yield from other.instances.values()
        for other in self.present(condition.paired, node):
            if partner := other.instances.get(index) or other.instances.get(-1):
                yield partner
        for other in self.present(condition.crossed, node):
            yield from self._beside(node.instances[index], other)

    def _blame(self, node: Node, condition: Condition, index: int, verdict: Verdict) -> str:
        sought = FAILED_STATES if verdict is Verdict.UPSTREAM_FAILED else {TaskState.SKIPPED}
        if condition.rule.startswith(("all_success", "none_")):
            for other in self.upstream_of(node, condition, index):
                if other.outcome in sought:
                    return f"upstream task `{other.name}` {ENDINGS[other.outcome]}"
        return f"its trigger rule {condition.rule} can no longer be met"

    def failures(self, *, halted: bool = False) -> list[Instance]:
        """Empty if the finished run succeeded; otherwise the tasks where it went wrong.

        In a run that a failure `halted`, the leaves were skipped before it could reach them.
        """
        names = set(self.graph.leaves({name for name, _ in self.nodes}))
        leaves = (node for (name, _), node in self.nodes.items() if name in names)
        broken = [i for n in leaves for i in n.instances.values() if i.outcome in FAILED_STATES]
        causes = (each for each in self.by_pk.values() if each.outcome is TaskState.FAILED)
        return (list(causes) or broken) if broken or halted else []


ENDINGS: dict[TaskState | None, str] = {
    TaskState.FAILED: "failed",
    TaskState.UPSTREAM_FAILED: "could not run",
    TaskState.SKIPPED: "was skipped",
}
