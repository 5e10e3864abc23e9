"""Dependencies: `>>` and `<<`, labels on them, and helpers that make many at once."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

if TYPE_CHECKING:
    from flowctl.authoring.definition.node import AbstractOperator
    from flowctl.authoring.definition.task_group import TaskGroup

Ends: TypeAlias = "DependencyMixin | Iterable[DependencyMixin]"
Other = TypeVar("Other", bound=Ends)


class DependencyMixin:
    """Anything that can stand at the end of an edge: a task, its output, a group or a label."""

    @property
    def roots(self) -> Sequence[AbstractOperator]:
        """The tasks at which an incoming edge ends."""
        raise NotImplementedError

    @property
    def leaves(self) -> Sequence[AbstractOperator]:
        """The tasks from which an outgoing edge starts."""
        raise NotImplementedError

    def set_upstream(self, other: Ends, edge_modifier: EdgeModifier | None = None) -> None:
        raise NotImplementedError

    def set_downstream(self, other: Ends, edge_modifier: EdgeModifier | None = None) -> None:
        raise NotImplementedError

    def update_relative(
        self,
        other: DependencyMixin,
        upstream: bool = True,
        edge_modifier: EdgeModifier | None = None,
    ) -> None:
        """Learn that `other` is being put upstream of this, or else downstream."""

    def __rshift__(self, other: Other) -> Other:
        self.set_downstream(other)
        return other

    def __lshift__(self, other: Other) -> Other:
        self.set_upstream(other)
        return other

    def __rrshift__(self, other: Ends) -> Self:
        self.set_upstream(other)
        return self

    def __rlshift__(self, other: Ends) -> Self:
        self.set_downstream(other)
        return self


class DAGNode(DependencyMixin):
    """A task or a group."""

    task_group: TaskGroup | None


def each(ends: Ends) -> Sequence[DependencyMixin]:
    if isinstance(ends, DependencyMixin):
        return (ends,)
    items: list[Any] = list(ends) if isinstance(ends, Iterable) else [ends]
    for item in items:
        if not isinstance(item, DependencyMixin):
            shown = ends if isinstance(ends, str) else item
            raise TypeError(f"only tasks and groups can depend on each other, not {_name(shown)}")
    return items


def _name(thing: object) -> str:
    if callable(thing) and hasattr(thing, "__name__"):
        return f"the function {thing.__name__!r}. To make a task of it, call it."
    if thing is None:
        return "None. Is a `return` missing?"
    return f"the {type(thing).__name__} {thing!r:.80}."


class EdgeModifier(DependencyMixin):
    """Sits in the middle of `a >> Label("why") >> b`, and joins its two sides."""

    def __init__(self, label: str | None = None) -> None:
        self.label = label
        self._upstream: list[DependencyMixin] = []
        self._downstream: list[DependencyMixin] = []

    @property
    def roots(self) -> Sequence[AbstractOperator]:
        return ()

    @property
    def leaves(self) -> Sequence[AbstractOperator]:
        return ()

    def set_upstream(self, other: Ends, edge_modifier: EdgeModifier | None = None) -> None:
        ends = each(other)
        self._upstream += ends
        self._widen()
        for node in self._downstream:
            node.set_upstream(ends, self)

    def set_downstream(self, other: Ends, edge_modifier: EdgeModifier | None = None) -> None:
        ends = each(other)
        self._downstream += ends
        self._widen()
        for node in self._upstream:
            node.set_downstream(ends, self)

    def update_relative(
        self,
        other: DependencyMixin,
        upstream: bool = True,
        edge_modifier: EdgeModifier | None = None,
    ) -> None:
        (self.set_upstream if upstream else self.set_downstream)(other)

    def _widen(self) -> None:
        """As in Airflow, a label that crosses a group's border stands for the whole group."""
        if not (self._upstream and self._downstream):
            return
        nodes = (getattr(node, "operator", node) for node in self._upstream + self._downstream)
        if len({node.task_group for node in nodes if isinstance(node, DAGNode)}) > 1:
            self._upstream = [_enclosing(node) for node in self._upstream]
            self._downstream = [_enclosing(node) for node in self._downstream]


def _enclosing(node: DependencyMixin) -> DependencyMixin:
    group = node.task_group if isinstance(node, DAGNode) else None
    return node if group is None or group.is_root else group


def Label(label: str) -> EdgeModifier:
    """Text to show on an edge."""
    return EdgeModifier(label)


def chain(*tasks: Ends) -> None:
    """Each after the one before. Two lists side by side are joined pair by pair."""
    for before, after in itertools.pairwise(tasks):
        if isinstance(before, DependencyMixin):
            before.set_downstream(after)
        elif isinstance(after, DependencyMixin):
            after.set_upstream(before)
        else:
            ups, downs = each(before), each(after)
            if len(ups) != len(downs):
                raise ValueError(
                    f"chain() joins lists pair by pair, but these hold {len(ups)} and {len(downs)}."
                    " Use chain_linear() to join each to each."
                )
            for up, down in zip(ups, downs, strict=True):
                up.set_downstream(down)


def cross_downstream(from_tasks: Ends, to_tasks: Ends) -> None:
    """Each of `to_tasks` after all of `from_tasks`."""
    downs = each(to_tasks)
    for up in each(from_tasks):
        up.set_downstream(downs)


def chain_linear(*elements: Ends) -> None:
    """Each task of a step after all tasks of the step before."""
    steps = [each(element) for element in elements]
    if len(steps) < 2:
        raise ValueError("chain_linear() needs two or more steps. Unpack a list with `*`.")
    if any(isinstance(node, EdgeModifier) for step in steps for node in step):
        raise ValueError("chain_linear() takes no labels. Use chain() or `>>` for those.")
    for before, after in itertools.pairwise(steps):
        cross_downstream(before, after)
