"""The tasks that a clear or a mark reaches from those that were named."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from flowctl.models.database import Row
from flowctl.spec.dag import DagSpec
from flowctl.spec.errors import NotFound, suggestion

Node = tuple[str, int | None]  # a task, and one of its map indexes or all of them
Edges = Mapping[str, list[str]]


def node_of(task: Row) -> Node:
    return task.task_id, task.map_index if task.map_index >= 0 else None


def holds(nodes: set[Node], task: Row) -> bool:
    return (task.task_id, None) in nodes or (task.task_id, task.map_index) in nodes


def must_have(dag_id: str, kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise NotFound(f"DAG {dag_id!r} has no {kind} {name!r}.{suggestion(name, known)}")


class Relatives:
    def __init__(self, spec: DagSpec) -> None:
        self.tasks = {task.task_id: task for task in spec.tasks}
        self.groups = {group.group_id: group for group in spec.groups}
        self._below: Edges = spec.downstream
        self._above: dict[str, list[str]] = defaultdict(list)
        for task_id, following in spec.downstream.items():
            for other in following:
                self._above[other].append(task_id)

    def members(self, group_id: str) -> list[str]:
        """The tasks of a group and of the groups inside it."""
        return [task_id for task_id in self.tasks if group_id in self._enclosing(task_id)]

    def downstream(self, nodes: Iterable[Node]) -> set[Node]:
        return self._reached(nodes, self._below)

    def upstream(self, nodes: Iterable[Node]) -> set[Node]:
        return self._reached(nodes, self._above)

    def scaffolding(self, nodes: set[Node]) -> set[Node]:
        """The setups that these tasks need in order to run again, and those setups' teardowns."""
        found: set[Node] = set()
        for setup in (task_id for task_id, task in self.tasks.items() if task.is_setup):
            teardowns = [t for t in self._below.get(setup, ()) if self.tasks[t].is_teardown]
            scope = self.downstream([(setup, None)])
            if teardowns:
                scope &= self.upstream((teardown, None) for teardown in teardowns)
            served = {task_id for task_id, _ in scope if self._is_work(task_id)} | {setup}
            for node in nodes:
                if node[0] in served:
                    found |= {self._step(node, other) for other in (setup, *teardowns)}
        return found

    def _is_work(self, task_id: str) -> bool:
        return not (self.tasks[task_id].is_setup or self.tasks[task_id].is_teardown)

    def _reached(self, nodes: Iterable[Node], edges: Edges) -> set[Node]:
        pending = list(nodes)
        found = set(pending)
        while pending:
            node = pending.pop()
            fresh = {self._step(node, other) for other in edges.get(node[0], ())} - found
            found |= fresh
            pending += fresh
        return found

    def _step(self, node: Node, other: str) -> Node:
        """Inside a mapped group, each index is a graph of its own."""
        task_id, index = node
        if index is None or other == task_id:
            return other, index
        shared = set(self._enclosing(task_id)).intersection(self._enclosing(other))
        return other, index if any(self.groups[name].expand for name in shared) else None

    def _enclosing(self, task_id: str) -> Iterable[str]:
        group_id = self.tasks[task_id].group_id
        while group_id:
            yield group_id
            group_id = self.groups[group_id].parent_id
