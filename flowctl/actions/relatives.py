"""The tasks that a clear or a mark reaches from those that were named."""

from __future__ import annotations

import copy
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Protocol

from flowctl.rules import mapping
from flowctl.rules.graph import graph_of
from flowctl.spec.dag import DagSpec
from flowctl.spec.errors import NotFound, suggestion

Node = tuple[str, int | None]  # a task, and one of its map indexes or all of them
# As a selection names it: a task, or that with a map index, or a node with an iteration.
Name = str | tuple[str, int] | tuple[str, int | None, int]
_SAME_INDEX = sys.maxsize  # in place of a lane's width: the whole item


class Instance(Protocol):
    @property
    def task_id(self) -> str: ...
    @property
    def map_index(self) -> int: ...
    @property
    def iteration(self) -> int: ...


class Expanded(Instance, Protocol):
    @property
    def item(self) -> str | None: ...


def node_of(task: Instance) -> Node:
    return task.task_id, task.map_index if task.map_index >= 0 else None


def name_of(task: Instance) -> Name:
    if task.iteration:
        return *node_of(task), task.iteration
    return (task.task_id, task.map_index) if task.map_index >= 0 else task.task_id


def holds(nodes: set[Node], task: Instance) -> bool:
    return (task.task_id, None) in nodes or (task.task_id, task.map_index) in nodes


def must_have(dag_id: str, kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise NotFound(f"DAG {dag_id!r} has no {kind} {name!r}.{suggestion(name, known)}")


class Relatives:
    """Follows a DAG's edges from task instances. In a mapped group, an index keeps to its lane."""

    def __init__(self, spec: DagSpec) -> None:
        self._graph = graph_of(spec)
        self.tasks, self.loop_of = self._graph.tasks, self._graph.loop_of
        self.groups = {group.group_id: group for group in spec.groups}
        self.nest, self.same_loop = self._graph.nest, self._graph.same_loop
        self.mapped_group = self._graph.mapped_group
        self._items: dict[str, dict[int, str | None]] = {}

    def among(self, instances: Iterable[Expanded]) -> Relatives:
        """The same for one run or iteration, whose items tell a nest's lanes across depths."""
        known = copy.copy(self)
        known._items = defaultdict(dict)
        for each in instances:
            known._items[each.task_id][each.map_index] = each.item
        return known

    def members(self, group_id: str) -> list[str]:
        """The tasks of a group and of the groups inside it."""
        return [task_id for task_id in self.tasks if group_id in self._enclosing(task_id)]

    def downstream(self, nodes: Iterable[Node]) -> set[Node]:
        return self._reached(set(nodes), self._graph.below)

    def upstream(self, nodes: Iterable[Node]) -> set[Node]:
        return self._reached(set(nodes), self._graph.above)

    def scaffolding(self, nodes: set[Node]) -> set[Node]:
        """The setups that these tasks need in order to run again, and those setups' teardowns."""
        found: set[Node] = set()
        by_task = defaultdict(list)
        for node in nodes:
            by_task[node[0]].append(node)
        for setup, teardowns in self._graph.teardowns_of.items():
            served = {setup, *filter(self._is_work, self._graph.scope(setup))}
            found |= self._in_lanes(
                (node, other, self._shared(task_id, other))
                for task_id in served
                for node in by_task.get(task_id, ())
                for other in (setup, *teardowns)
            )
        return found

    def _is_work(self, task_id: str) -> bool:
        return not (self.tasks[task_id].is_setup or self.tasks[task_id].is_teardown)

    def _reached(self, nodes: set[Node], beyond: Callable[[Iterable[str]], set[str]]) -> set[Node]:
        whole = beyond(task_id for task_id, index in nodes if index is None)
        widths: dict[str, dict[str, int]] = {}
        for task_id in {task_id for task_id, index in nodes if index is not None}:
            shared = {other: self._shared(task_id, other) for other in beyond([task_id])}
            kept = widths[task_id] = dict(shared)
            # A path that leaves a group and comes back reaches every lane of that group.
            for width in set(shared.values()) - {_SAME_INDEX}:
                for other in beyond(name for name in shared if shared[name] == width):
                    kept[other] = min(kept[other], width)
            whole.update(other for other in kept if not kept[other])
        in_lane = {
            task_id: [(other, width) for other, width in kept.items() if other not in whole]
            for task_id, kept in widths.items()
        }
        found = nodes | {(task_id, None) for task_id in whole}
        return found | self._in_lanes(
            (node, other, width)
            for node in nodes
            if node[1] is not None
            for other, width in in_lane[node[0]]
        )

    def _shared(self, one: str, other: str) -> int:
        """How much of their items related instances of two tasks have in common."""
        if one == other or self._graph.same_lane(one, other):
            return _SAME_INDEX
        return self._graph.lane_width(one, other)

    def _in_lanes(self, steps: Iterable[tuple[Node, str, int]]) -> set[Node]:
        """For each node, the instances of another task that share so much of its item."""
        found: set[Node] = set()
        lanes: dict[tuple[str, int], set[mapping.Item | None]] = defaultdict(set)
        for (task_id, index), other, width in steps:
            if width == _SAME_INDEX:
                found.add((other, index))
            elif width and index is not None and (item := self._items.get(task_id, {}).get(index)):
                lanes[other, width].add(mapping.lane(item, width))
            else:
                found.add((other, None))
        for (other, width), wanted in lanes.items():
            found.update(
                (other, index)
                for index, item in self._items.get(other, {}).items()
                if not item or mapping.lane(item, width) in wanted  # unexpanded, it is in all
            )
        return found

    def _enclosing(self, task_id: str) -> Iterable[str]:
        group_id = self.tasks[task_id].group_id
        while group_id:
            yield group_id
            group_id = self.groups[group_id].parent_id
