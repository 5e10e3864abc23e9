"""Words a wait for upstream tasks. It changes with every task that ends, so it is never stored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from flowctl.rules import wording
from flowctl.rules.graph import Condition, graph_of
from flowctl.rules.run_graph import Instance, Node, RunGraph
from flowctl.spec.dag import DagSpec
from flowctl.spec.states import LIVE_STATES

_NAMED = 3
_FEW = 200  # instances of a task, which are about as quick to read as one


def listed(names: Sequence[str], unnamed: int = 0) -> str:
    """For example "`a`, `b`, `c` and 4 more"."""
    return wording.some([f"`{name}`" for name in names], _NAMED, unnamed)


class Pending(NamedTuple):
    """The instances of one task that have not ended, or that still have a process."""

    first: list[Instance]
    total: int


class RunParts(Protocol):
    """Some of a run's instances, in the order of their map indexes."""

    def firsts(self) -> list[Instance]:
        """Of each task and iteration, the one that is not mapped, or else that at index 0."""

    def between(self, node: Node, first: int, last: int | None) -> list[Instance]: ...

    def pending(self, node: Node, most: int) -> Pending: ...


class Waits:
    """Make one for a run to ask about many of its tasks. It reads of mapped ones what it needs."""

    def __init__(self, spec: DagSpec, parts: RunParts) -> None:
        self._parts = parts
        self._run = RunGraph(graph_of(spec), parts.firsts())
        self._spans_read: set[tuple[Node, int, int | None]] = set()
        self._pending: dict[Node, Pending] = {}

    def upstream(self, task_id: str, index: int = -1, iteration: int = 0) -> str | None:
        if not (node := self._run.nodes.get((task_id, iteration))):
            return None
        named: list[Instance] = []
        count = 0
        for found, total in self._waited_for(node, index).values():
            named, count = [*named, *found][: _NAMED + 1], count + total
        if not named:
            return None
        if count > 1:
            names = [other.name for other in named]
            return f"waiting for upstream tasks {listed(names, count - len(names))}"
        other = named[0]
        stopping = other.live_attempt and other.state not in LIVE_STATES
        state = "being stopped" if stopping else (other.state or "not started").replace("_", " ")
        return f"waiting for upstream task `{other.name}` ({state})"

    def _waited_for(self, node: Node, index: int) -> dict[Node, Pending]:
        run, name = self._run, node.task.task_id
        found: dict[Node, Pending] = {}
        for condition in run.graph.conditions[name]:
            found |= {other: self._whole(other) for other in run.present(condition.whole, node)}
            for other, pending in self._in_lane(node, condition, index).items():
                found.setdefault(other, Pending(pending, len(pending)))
        sources = run.present(run.graph.sources.get(name, ()), node)
        return found | {other: self._whole(other) for other in sources}

    def _whole(self, node: Node) -> Pending:
        if 0 not in node.instances:
            pending = [each for each in node.instances.values() if each.outcome is None]
            return Pending(pending, len(pending))
        if node not in self._pending:
            self._pending[node] = self._parts.pending(node, _NAMED + 1)
        return self._pending[node]

    def _in_lane(self, node: Node, condition: Condition, index: int) -> dict[Node, list[Instance]]:
        """The pending instances of the tasks that share a mapped group with it."""
        run, first = self._run, index - index % _FEW
        for other in run.present(condition.paired, node):
            self._read(other, first, first + _FEW - 1)
        for other in run.present(condition.crossed, node):
            self._read(node, first, first + _FEW - 1)
            self._read(other, 0, None)
        found = defaultdict(list)
        if index in node.instances or not condition.crossed:  # or it has just been expanded
            for each in run.upstream_of(node, condition._replace(whole=()), index):
                if each.outcome is None:
                    found[run.node_of(each)].append(each)
        return found

    def _read(self, node: Node, first: int, last: int | None) -> None:
        if 0 in node.instances and (node, first, last) not in self._spans_read:
            self._spans_read.add((node, first, last))
            found = self._parts.between(node, first, last)
            self._run.add(each for each in found if each.index not in node.instances)
