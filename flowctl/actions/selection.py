"""Turns "these tasks in those runs" into task instances."""

from __future__ import annotations

import functools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from flowctl.actions.partitions import Partitions
from flowctl.actions.relatives import Name, Node, Relatives, holds, must_have
from flowctl.models.columns import batches
from flowctl.models.queries import attempts, dags, runs
from flowctl.models.queries.dags import DagRecord
from flowctl.models.queries.filters import MAX_CHOICES, Between
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.runs import RUNS, RunRecord
from flowctl.models.queries.tasks import TASKS, TaskRecord
from flowctl.models.transitions.code import rerun_code
from flowctl.rules import loops, markers, wording
from flowctl.rules.graph import graph_of
from flowctl.rules.upstream_reasons import listed
from flowctl.spec.errors import Forbidden, Invalid
from flowctl.spec.scope import ALL_DAGS
from flowctl.spec.states import FAILED_STATES, TaskState

_SUB_DAG = "SubDagOperator"
_ByIteration = dict[int | None, set[Node]]  # None is every iteration


@dataclass(frozen=True, kw_only=True)
class Selection:
    """With no run and no date it means every run, and with no task or group every task."""

    dag_id: str
    run_id: str | None = None
    run_pks: Sequence[int] | None = None  # several runs, in place of a name or dates
    start: datetime | None = None  # logical dates, both included; a run with none has run_after
    end: datetime | None = None
    partitions: Partitions | None = None  # in place of any of those
    past: bool = False  # also the runs before `run_id`
    future: bool = False

    task_ids: Sequence[Name] | None = None
    group_ids: Sequence[str] = ()
    map_indexes: Sequence[int] | None = None  # of each task that is named without one
    iterations: Sequence[int] | None = None  # likewise, of those in a loop
    upstream: bool = False
    downstream: bool = False
    only_failed: bool = False  # failed or upstream_failed
    only_running: bool = False

    # What else a clear reaches. A mark changes only what is selected, and a teardown only if
    # `task_ids` names it.
    setups: bool = True  # the setups that the tasks need, and their teardowns
    later_iterations: bool = True  # withdraw those after a loop's gate
    markers: bool = True  # the tasks that an ExternalTaskMarker names, and their downstream
    sub_dags: bool = True
    parent_dag: bool = True
    same_code: bool | None = None  # run again as it ran; None leaves it to the DAG or the setting

    @property
    def states(self) -> list[TaskState] | None:
        """None is any."""
        failed = [*FAILED_STATES] if self.only_failed else []
        return [*failed, TaskState.RUNNING] if self.only_running else failed or None


@dataclass
class Selected:
    tasks: list[TaskRecord] = field(default_factory=list)  # oldest run first
    notes: list[str] = field(default_factory=list)  # what could not be followed, in sentences

    def by_run(self) -> dict[int, list[TaskRecord]]:
        found = defaultdict(list)
        for task in self.tasks:
            found[task.run_pk].append(task)
        return found


class Selector:
    """A clear follows the graph that each run will have. A mark follows each run's own."""

    def __init__(self, reader: Reader, *, clearing: bool) -> None:
        self._allowed = reader
        # Links are followed into any DAG, so that a clear is refused rather than half done.
        self._reader = reader.within(ALL_DAGS)
        self._clearing = clearing
        self._graphs: dict[int, Relatives] = {}
        self._notes: list[str] = []

    def select(self, selection: Selection) -> Selected:
        found: dict[int, TaskRecord] = {}
        pending = [selection]
        dags.get(self._allowed, selection.dag_id)
        while pending:
            current = pending.pop()
            dag = dags.get(self._reader, current.dag_id)
            fresh = [task for task in self._tasks(dag, current) if task.id not in found]
            if fresh and current is not selection and not dags.exists(self._allowed, dag.dag_id):
                raise Forbidden(
                    f"Nothing was cleared: from DAG {selection.dag_id!r} this would also clear "
                    "tasks of another DAG, which you may not operate. Leave out the marker or the "
                    "sub-DAG that leads there, or ask for the right."
                )
            found |= {task.id: task for task in fresh}
            if self._clearing:
                pending += self._linked(dag, current, fresh)
        tasks = sorted(found.values(), key=lambda task: (task.sort_date, task.run_pk, task.id))
        if self._clearing and selection.later_iterations:
            tasks = self._without_later_iterations(tasks)
        tasks = self._allowed.reworded(tasks)
        return Selected(tasks if self._clearing else self._spare(tasks, selection), self._notes)

    def _without_later_iterations(self, tasks: list[TaskRecord]) -> list[TaskRecord]:
        """Those after a cleared gate do not run again unless that gate asks for them."""
        gone: set[int] = set()
        for run_pk, cleared in Selected([t for t in tasks if t.iteration]).by_run().items():
            graph = graph_of(dags.spec_at(self._reader, cleared[0].version_pk))
            later = TASKS.rows(self._reader, {"run_pk": run_pk, "iteration": Between(gte=2)})
            gone.update(task.id for task in loops.after_gates(graph, cleared, later))
        if gone:
            self._notes.append(
                "Iterations after a cleared gate are withdrawn, and return only if the gate asks:"
                f" {wording.count(len(gone), 'task instance')}."
            )
        return [task for task in tasks if task.id not in gone]

    def _spare(self, tasks: list[TaskRecord], selection: Selection) -> list[TaskRecord]:
        """Leave out the teardowns that are not named: marking the work must not cancel those."""
        named = {name if isinstance(name, str) else name[0] for name in selection.task_ids or ()}

        def is_spared(task: TaskRecord) -> bool:
            spec = self._graph(task.version_pk).tasks.get(task.task_id)
            return spec is not None and spec.is_teardown and task.task_id not in named

        if spared := sorted({task.task_id for task in tasks if is_spared(task)}):
            self._notes.append(f"A teardown is marked only by name, so not {listed(spared)}.")
        return [task for task in tasks if not is_spared(task)]

    def _graph(self, version_pk: int) -> Relatives:
        if version_pk not in self._graphs:
            self._graphs[version_pk] = Relatives(dags.spec_at(self._reader, version_pk))
        return self._graphs[version_pk]

    def _runs(self, dag: DagRecord, selection: Selection) -> list[RunRecord]:
        if selection.run_pks is not None:
            named = RUNS.having(self._reader, "id", selection.run_pks)
            return [run for run in named if run.dag_pk == dag.id]
        start, end = selection.start, selection.end
        if selection.partitions:
            if start or end or selection.run_id is not None:
                raise Invalid("Give partitions without a run or other dates.", "partition_key")
            return selection.partitions.runs(self._reader, dag)
        if start and end and start > end:
            raise Invalid("The end date is before the start date.", "end_date")
        if selection.run_id is not None:
            if start or end:
                raise Invalid("Name a run or give dates, not both.", "run_id")
            run = runs.get(self._reader, dag.dag_id, selection.run_id)
            if not (selection.past or selection.future):
                return [run]
            start = end = run.sort_date
        span = Between(None if selection.past else start, None if selection.future else end)
        return RUNS.rows(self._reader, {"dag_pk": dag.id, "sort_date": span}, ["sort_date"])

    def _tasks(self, dag: DagRecord, selection: Selection) -> Iterator[TaskRecord]:
        chosen = self._runs(dag, selection)
        versions = {run.version_pk for run in chosen}
        named = self._named(selection, [self._graph(pk) for pk in {dag.version_pk, *versions}])
        followed = {run.id: self._followed(dag, run, selection) for run in chosen}
        # With no instances to go by, these hold every lane at a nest's other depths.
        wanted = {
            pk: self._widened(named, selection, self._graph(pk))
            for pk in set(followed.values())
            if named is not None
        }
        reached = {node for each in wanted.values() for nodes in each.values() for node in nodes}
        names, indexes = {task_id for task_id, _ in reached}, {index for _, index in reached}
        indexed = {name for nodes in (named or {}).values() for name, at in nodes if at is not None}

        @functools.cache
        def wanted_in(run_pk: int, iteration: int) -> _ByIteration:
            graph = self._graph(followed[run_pk])
            if named is None or indexed.isdisjoint(graph.nest):
                return wanted[followed[run_pk]]
            rows = TASKS.rows(self._reader, {"run_pk": run_pk, "iteration": iteration})
            return self._widened(named, selection, graph.among(rows))

        narrowed = {
            "state": selection.states,
            "task_id": names if 0 < len(names) <= MAX_CHOICES else None,
            "map_index": indexes
            if None not in indexes and 0 < len(indexes) <= MAX_CHOICES
            else None,
        }
        for batch in batches(chosen, 500):
            where = narrowed | {"run_pk": [run.id for run in batch]}
            for task in TASKS.rows(self._reader, where):
                if loops.is_withdrawn(task):
                    continue
                if named is None or any(
                    holds(wanted_in(task.run_pk, task.iteration).get(iteration, set()), task)
                    for iteration in (None, task.iteration)
                ):
                    yield task

    def _followed(self, dag: DagRecord, run: RunRecord, selection: Selection) -> int:
        """The version whose graph counts."""
        if not self._clearing or run.version_pk == dag.version_pk:
            return run.version_pk
        stays = rerun_code.is_wanted(run, dags.spec(self._reader, dag), selection.same_code)
        return run.version_pk if stays else dag.version_pk

    def _named(self, selection: Selection, graphs: list[Relatives]) -> _ByIteration | None:
        """None is every instance of every task."""
        known = {task_id for graph in graphs for task_id in graph.tasks}
        names = list(selection.task_ids or ())
        for group_id in selection.group_ids:
            groups = {name for graph in graphs for name in graph.groups}
            must_have(selection.dag_id, "task group", group_id, groups)
            names += [task_id for graph in graphs for task_id in graph.members(group_id)]
        if selection.task_ids is None and not selection.group_ids:
            if selection.map_indexes is None and selection.iterations is None:
                return None
            looped = {task_id for graph in graphs for task_id in graph.loop_of}
            names += known if selection.iterations is None else looped
        indexes = [None] if selection.map_indexes is None else selection.map_indexes
        named: _ByIteration = defaultdict(set)
        for name in names:
            nodes = {(name, index) for index in indexes} if isinstance(name, str) else {name[:2]}
            own = () if isinstance(name, str) else name[2:]
            iterations: Sequence[int | None] = own or selection.iterations or ()
            for iteration in iterations or [None]:
                named[iteration] |= nodes
        if missing := {task_id for nodes in named.values() for task_id, _ in nodes} - known:
            # A task that has left the DAG still has instances.
            where = {"dag_id": selection.dag_id, "run_id": selection.run_id}
            for task_id in sorted(missing):
                if not TASKS.first(self._reader, where | {"task_id": task_id}):
                    must_have(selection.dag_id, "task", task_id, known)
        return named

    def _widened(self, named: _ByIteration, selection: Selection, graph: Relatives) -> _ByIteration:
        """From one iteration, it keeps to that iteration for as long as it stays in the loop."""
        found: _ByIteration = defaultdict(set)
        for iteration, nodes in named.items():
            if iteration is None:
                found[None] |= self._reached(nodes, selection, graph)
                continue
            found[iteration] |= nodes
            for loop_id in {graph.loop_of.get(task_id) for task_id, _ in nodes} - {None}:
                seeds = {node for node in nodes if graph.loop_of.get(node[0]) == loop_id}
                for node in self._reached(seeds, selection, graph):
                    found[iteration if graph.loop_of.get(node[0]) == loop_id else None].add(node)
        return found

    def _reached(self, named: set[Node], selection: Selection, graph: Relatives) -> set[Node]:
        seeds = {node for node in named if node[0] in graph.tasks}
        nodes = set(seeds)
        if selection.downstream:
            nodes |= graph.downstream(seeds)
        if selection.upstream:
            nodes |= graph.upstream(seeds)
        if self._clearing and selection.setups:
            nodes |= graph.scaffolding(nodes)
        return nodes | named

    def _linked(
        self, dag: DagRecord, selection: Selection, tasks: list[TaskRecord]
    ) -> Iterator[Selection]:
        """What a clear of these tasks reaches in other DAGs."""
        specs = self._graph(dag.version_pk).tasks
        onward = Selection(
            dag_id=dag.dag_id,
            only_failed=selection.only_failed,
            only_running=selection.only_running,
            markers=selection.markers,
            sub_dags=selection.sub_dags,
            downstream=True,
            same_code=selection.same_code,
        )
        for task in tasks:
            spec = specs.get(task.task_id)
            if spec and spec.clears and selection.markers:
                yield from self._marked(task, spec.clears, onward)
            child = f"{dag.dag_id}.{task.task_id}"
            if task.operator == _SUB_DAG and selection.sub_dags and dags.find(self._reader, child):
                date = task.sort_date
                yield replace(onward, dag_id=child, start=date, end=date, parent_dag=False)
        parent, _, task_id = dag.dag_id.rpartition(".")
        if selection.parent_dag and parent and self._has_task(parent, task_id, _SUB_DAG):
            onward = replace(onward, dag_id=parent, task_ids=[task_id], sub_dags=False)
            for date in {task.sort_date for task in tasks}:
                yield replace(onward, start=date, end=date)

    def _has_task(self, dag_id: str, task_id: str, operator: str | None = None) -> bool:
        dag = dags.find(self._reader, dag_id)
        task = self._graph(dag.version_pk).tasks.get(task_id) if dag else None
        return task is not None and operator in (None, task.operator)

    def _marked(
        self, marker: TaskRecord, written: tuple[str, str, str], onward: Selection
    ) -> Iterator[Selection]:
        def rendered() -> Any:
            attempt = attempts.last(self._reader, marker.id)
            return json.loads(attempt.rendered or "{}") if attempt else {}

        dag_id, task_id, date = target = markers.target(written, marker.sort_date, rendered)
        if date and self._has_task(dag_id, task_id):
            yield replace(onward, dag_id=dag_id, task_ids=[task_id], start=date, end=date)
        elif not self._allowed.scope.has_all_dags and not dags.exists(self._allowed, dag_id):
            self._notes.append(
                f"{marker.task_id} in {marker.run_id} points at another DAG, where nothing is "
                "cleared."
            )
        else:
            self._notes.append(target.not_cleared(marker.task_id, marker.run_id))
