"""What follows from a DAG's edges: the conditions on each task, priorities and leaves."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from flowctl.rules import mapping
from flowctl.spec.dag import DagSpec, Length, TaskSpec
from flowctl.spec.states import TriggerRule

Place = tuple[str, int | None, int]  # a task, a map index or None for all, and an iteration


class Condition(NamedTuple):
    """A rule over some tasks. A task runs when all of its conditions let it."""

    rule: TriggerRule
    whole: tuple[str, ...]  # every instance of these counts
    paired: tuple[str, ...]  # in the same mapped group: only the same index counts
    crossed: tuple[str, ...]  # at another depth of one mapped group: only the same lane counts
    # A teardown is ruled out only once the work before it has ended.
    patient: bool = False


class Graph:
    """One version of a DAG, as the platform reasons about it. `graph_of` gives a shared one."""

    def __init__(self, spec: DagSpec) -> None:
        self.spec = spec
        self.tasks = {task.task_id: task for task in spec.tasks}
        self.downstream: Mapping[str, Sequence[str]] = spec.downstream
        self.upstream: dict[str, list[str]] = {task_id: [] for task_id in self.tasks}
        for task_id, below in spec.downstream.items():
            for other in below:
                self.upstream[other].append(task_id)
        # The innermost mapped group of each task in one, and the length of each that is expanded.
        self.mapped_group: dict[str, str] = {}
        self.lengths: dict[str, Length] = {}
        self._levels: dict[str | None, dict[str, Length]] = {}  # by group, outermost first
        for group in spec.groups:
            own = {group.group_id: group.expand} if group.expand else {}
            self._levels[group.group_id] = self._levels.get(group.parent_id, {}) | own
        for task in spec.tasks:
            if levels := self._levels.get(task.group_id):
                self.mapped_group[task.task_id] = next(reversed(levels))
                self.lengths[task.task_id] = mapping.nested([*levels.values()])
            elif task.expand:
                self.lengths[task.task_id] = task.expand
        self.loops = {group.group_id: group.loop for group in spec.groups if group.loop}
        self.loop_of = {task.task_id: task.loop_id for task in spec.tasks if task.loop_id}

    def same_loop(self, one: str, other: str) -> bool:
        """Whether both are in one loop, where a task sees only its own iteration of the other."""
        return one in self.loop_of and self.loop_of[one] == self.loop_of.get(other)

    def is_gate(self, task_id: str) -> bool:
        return task_id in self.loop_of and self.loops[self.loop_of[task_id]].gate_id == task_id

    @cached_property
    def looped_with(self) -> dict[str, list[str]]:
        """For each task in a loop, all the tasks of that loop."""
        members = defaultdict(list)
        for task_id, loop_id in self.loop_of.items():
            members[loop_id].append(task_id)
        return {task_id: members[loop_id] for task_id, loop_id in self.loop_of.items()}

    def same_lane(self, one: str, other: str) -> bool:
        """Whether both are in one mapped group, where each map index is a lane of its own."""
        return one in self.mapped_group and self.mapped_group[one] == self.mapped_group.get(other)

    def lane_width(self, one: str, other: str) -> int:
        """How much of their items two tasks share, if mapped groups hold them at different depths.

        It is 0 for any other two.
        """
        if one not in self.nest or other not in self.nest or self.same_lane(one, other):
            return 0
        mine, its = (self._levels[self.mapped_group[name]] for name in (one, other))
        return sum(mapping.width(length) for group_id, length in mine.items() if group_id in its)

    @cached_property
    def nest(self) -> dict[str, list[str]]:
        """For each task under a mapped group that holds another, all the tasks under that group."""
        deep = {next(iter(levels)) for levels in self._levels.values() if len(levels) > 1}
        members = defaultdict(list)
        for task_id, group_id in self.mapped_group.items():
            if (outermost := next(iter(self._levels[group_id]))) in deep:
                members[outermost].append(task_id)
        return {task_id: together for together in members.values() for task_id in together}

    def keeps_items(self, task_id: str) -> bool:
        """What the file spells out needs no remembering, unless lanes are told apart by it."""
        return bool(self.sources.get(task_id)) or task_id in self.nest

    def own_setups(self, teardown: str, index: int, iteration: int) -> list[Place]:
        """The setups of one instance of a teardown."""
        return [
            (
                setup,
                index if index >= 0 and self.same_lane(teardown, setup) else None,
                iteration if self.same_loop(teardown, setup) else 0,
            )
            for setup in self.setups_of[teardown]
        ]

    def below(self, task_ids: Iterable[str]) -> set[str]:
        """All that is downstream of any of these tasks."""
        return set(self._names(_union(self._below, task_ids)))

    def above(self, task_ids: Iterable[str]) -> set[str]:
        """All that is upstream of any of these tasks."""
        return set(self._names(_union(self._above, task_ids)))

    def scope(self, setup: str) -> list[str]:
        """The tasks that rely on a setup: those after it, and before a teardown if it has any."""
        return self._names(self._scopes[setup])

    @cached_property
    def teardowns_of(self) -> dict[str, list[str]]:
        """Each setup's own teardowns."""
        return {
            name: [other for other in self.downstream.get(name, ()) if other in self.setups_of]
            for name, task in self.tasks.items()
            if task.is_setup
        }

    @cached_property
    def expanded_with(self) -> dict[str, tuple[str, ...]]:
        """For each mapped task, the tasks of its mapped group, or only itself."""
        members = defaultdict(list)
        for task_id, group_id in self.mapped_group.items():
            members[group_id].append(task_id)
        groups = {group_id: tuple(task_ids) for group_id, task_ids in members.items()}
        return {
            task_id: groups[self.mapped_group[task_id]]
            if task_id in self.mapped_group
            else (task_id,)
            for task_id in self.lengths
        }

    @cached_property
    def setups_of(self) -> dict[str, list[str]]:
        """Each teardown's own setups."""
        return {
            name: [other for other in self.upstream[name] if self.tasks[other].is_setup]
            for name, task in self.tasks.items()
            if task.is_teardown
        }

    @cached_property
    def conditions(self) -> dict[str, list[Condition]]:
        return {task.task_id: list(self._conditions(task)) for task in self.spec.tasks}

    def _conditions(self, task: TaskSpec) -> Iterator[Condition]:
        def over(
            rule: TriggerRule, others: Iterable[str], patient: bool = False
        ) -> Iterator[Condition]:
            whole: list[str] = []
            paired: list[str] = []
            crossed: list[str] = []
            for other in others:
                if self.same_lane(task.task_id, other):
                    paired.append(other)
                else:
                    (crossed if self.lane_width(task.task_id, other) else whole).append(other)
            if whole or paired or crossed:
                yield Condition(rule, tuple(whole), tuple(paired), tuple(crossed), patient)

        direct = self.upstream[task.task_id]
        if task.trigger_rule is not TriggerRule.ALWAYS:
            own_setups = [other for other in direct if self.tasks[other].is_setup]
            if task.is_teardown:
                yield from over(TriggerRule.ALL_DONE, self._work_before(task.task_id))
            else:
                yield from over(TriggerRule.ALL_SUCCESS, self._distant_setups.get(task.task_id, ()))
            yield from over(task.trigger_rule, direct)
            if task.trigger_rule is TriggerRule.ALL_DONE_SETUP_SUCCESS:
                yield from over(TriggerRule.ONE_SUCCESS, own_setups, patient=True)

    def _work_before(self, teardown: str) -> list[str]:
        """The work between a teardown and its setups. With no setup, all the work before it."""
        before, setups = self._above[teardown], self.setups_of[teardown]
        return self._names(before & _union(self._scopes, setups) if setups else before)

    @cached_property
    def _distant_setups(self) -> dict[str, list[str]]:
        """The setups that each task relies on, other than those right before it."""
        found = defaultdict(list)
        for setup in self._scopes:
            direct = set(self.downstream.get(setup, ()))
            for task_id in self.scope(setup):
                if task_id not in direct:
                    found[task_id].append(setup)
        return found

    @cached_property
    def _scopes(self) -> dict[str, int]:
        scopes = {}
        for setup, teardowns in self.teardowns_of.items():
            scopes[setup] = self._below[setup]
            if teardowns:
                scopes[setup] &= _union(self._above, teardowns)
        return scopes

    # Sets of tasks are integers with a bit for each task, which keeps 10,000 of them cheap.

    @cached_property
    def _bits(self) -> dict[str, int]:
        return {task_id: bit for bit, task_id in enumerate(self.tasks)}

    def _names(self, tasks: int) -> list[str]:
        digits, found = f"{tasks:b}"[::-1], []
        bit = -1
        while (bit := digits.find("1", bit + 1)) >= 0:
            found.append(self.spec.tasks[bit].task_id)
        return found

    def _reach(self, order: Iterable[str], edges: Mapping[str, Sequence[str]]) -> dict[str, int]:
        reach: dict[str, int] = {}
        for task_id in order:
            found = 0
            for other in edges.get(task_id, ()):
                found |= reach[other] | 1 << self._bits[other]
            reach[task_id] = found
        return reach

    @cached_property
    def _below(self) -> dict[str, int]:
        return self._reach(reversed(self.tasks), self.downstream)

    @cached_property
    def _above(self) -> dict[str, int]:
        return self._reach(self.tasks, self.upstream)

    @cached_property
    def is_placed_by_code(self) -> bool:
        return any(task.is_placed_by_code for task in self.spec.tasks)

    @cached_property
    def priorities(self) -> dict[str, int]:
        """Each task's weight, plus that of every task below it or above it, as its rule says."""
        # Summing the weights one binary digit at a time needs few sets, however many differ.
        floor = min((task.priority_weight for task in self.spec.tasks), default=0)
        digits: dict[int, int] = defaultdict(int)
        for bit, task in enumerate(self.spec.tasks):
            excess = task.priority_weight - floor
            for digit in range(excess.bit_length()):
                digits[digit] |= (excess >> digit & 1) << bit

        def priority(task: TaskSpec) -> int:
            if task.weight_rule == "absolute":
                return task.priority_weight
            others = (self._above if task.weight_rule == "upstream" else self._below)[task.task_id]
            excess = sum((others & tasks).bit_count() << digit for digit, tasks in digits.items())
            return task.priority_weight + floor * others.bit_count() + excess

        return {task.task_id: priority(task) for task in self.spec.tasks}

    @cached_property
    def sources(self) -> dict[str, set[str]]:
        """The tasks whose results each mapped task is expanded over."""
        return {task_id: set(mapping.sources(length)) for task_id, length in self.lengths.items()}

    def expanded_from(self, task_ids: Iterable[str]) -> set[str]:
        """These tasks, and those that expand over them, however indirectly."""
        found = set(task_ids)
        for task_id in self.tasks:  # sources come first
            if not found.isdisjoint(self.sources.get(task_id, ())):
                found.add(task_id)
        return found

    def leaves(self, present: Iterable[str]) -> list[str]:
        """Those of a run's tasks that decide its state. Teardowns do only if they ask to."""
        tasks = [self.tasks[task_id] for task_id in present]
        counted = {t.task_id for t in tasks if not t.is_teardown or t.on_failure_fail_dagrun}
        counted = counted or {task.task_id for task in tasks}
        return [each for each in counted if counted.isdisjoint(self.downstream.get(each, ()))]


def _union(sets: Mapping[str, int], task_ids: Iterable[str]) -> int:
    found = 0
    for task_id in task_ids:
        found |= sets.get(task_id, 0)
    return found


class _Same:
    """Compares by identity, so that a spec can be a key."""

    def __init__(self, spec: DagSpec) -> None:
        self.spec = spec

    def __hash__(self) -> int:
        return id(self.spec)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.spec is self.spec


def graph_of(spec: DagSpec) -> Graph:
    """Remembered for as long as the same spec is asked about, with all that it has worked out."""
    return _graph(_Same(spec))


@lru_cache(maxsize=128)
def _graph(key: _Same) -> Graph:
    return Graph(key.spec)
