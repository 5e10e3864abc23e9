"""Everything that the scheduler's parts share: its memory, its agenda, and what it has to send."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime

from flowctl.executors.base import Executor
from flowctl.models.database import Row
from flowctl.models.transitions import dags
from flowctl.rules.graph import Graph
from flowctl.rules.limits import Slots
from flowctl.rules.run_graph import Node
from flowctl.scheduler.journal import Journal
from flowctl.scheduler.state import Dag, Run, Ticket, Unloaded
from flowctl.scheduler.timers import Timers
from flowctl.spec.dag import DagSpec
from flowctl.spec.jobs import Message
from flowctl.spec.progress import Launch


@dataclass(eq=False)
class Board:
    journal: Journal
    executor: Executor
    slots: Slots[Ticket]
    clock: Callable[[], datetime]
    serials: Iterator[int]  # never repeats, and holds the term, so it also numbers attempts
    backfills_only: bool
    timers: Timers = field(default_factory=Timers)

    dags: dict[int, Dag] = field(default_factory=dict)
    runs: dict[int, Run] = field(default_factory=dict)  # those that are running
    queued: dict[int, tuple[Dag, int | None]] = field(default_factory=dict)  # each one's lane
    pools: dict[str, Row] = field(default_factory=dict)
    live: set[int] = field(default_factory=set)  # attempts
    watched: dict[int, Run] = field(default_factory=dict)  # attempts that deferred their task
    unread: set[str] = field(default_factory=set)  # files that changed while no scheduler ran
    quarantined: dict[int, datetime] = field(default_factory=dict)  # DAGs set aside, and until when

    to_reload: set[int] = field(default_factory=set)  # runs, which become `unloaded`
    unloaded: dict[int, Unloaded] = field(default_factory=dict)
    unsure: set[int] = field(default_factory=set)  # attempts to ask the database about
    to_judge: deque[tuple[Run, Node, int | None]] = field(default_factory=deque)
    to_close: dict[Run, None] = field(default_factory=dict)
    to_halt: dict[Run, None] = field(default_factory=dict)
    to_review: dict[Dag, None] = field(default_factory=dict)

    # Sent only once the step has been committed.
    launches: list[Launch] = field(default_factory=list)
    stored: list[int] = field(default_factory=list)  # attempts whose results it took over
    orders: list[Message] = field(default_factory=list)
    reports: list[str] = field(default_factory=list)

    @property
    def now(self) -> datetime:
        return self.journal.now

    def spec(self, dag: Dag) -> DagSpec:
        """The newest. It is read only once the DAG has something to do."""
        dag.newest = dag.newest or dags.spec(
            self.journal.read(), dag.row.version_pk, dag.row.digest
        )
        return dag.newest

    def spec_of(self, dag: Dag, version_pk: int) -> DagSpec:
        newest = version_pk == dag.row.version_pk
        return self.spec(dag) if newest else dags.spec(self.journal.read(), version_pk)

    def has_work(self) -> bool:
        to_read = self.to_reload, self.unloaded, self.unsure
        return any((*to_read, self.to_judge, self.to_close, self.to_halt, self.to_review))

    def review(self, dag: Dag) -> None:
        self.to_review[dag] = None

    def forget_run(self, pk: int) -> None:
        if unloaded := self.unloaded.pop(pk, None):
            unloaded.dag.unloaded.discard(pk)
            self.review(unloaded.dag)
        if run := self.runs.pop(pk, None):
            run.dropped = True
            del run.lane.running[pk]
            self.review(run.dag)
        if place := self.queued.pop(pk, None):
            lane = place[0].lanes[place[1]]
            lane.waiting.pop(pk, None)
            lane.early.pop(pk, None)
            self.review(place[0])


class _Same:
    """Compares by identity, so that a spec can be a key."""

    def __init__(self, spec: DagSpec) -> None:
        self.spec = spec

    def __hash__(self) -> int:
        return id(self.spec)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.spec is self.spec


def graph_of(spec: DagSpec) -> Graph:
    return _graph(_Same(spec))


@functools.lru_cache(maxsize=128)
def _graph(key: _Same) -> Graph:
    return Graph(key.spec)
