"""Gives a mapped task one instance for each element of what it is expanded over."""

from __future__ import annotations

from flowctl.config import settings
from flowctl.models import runs, scheduling, xcoms
from flowctl.rules import mapping
from flowctl.rules.run_graph import ENDINGS, Instance, Node
from flowctl.rules.trigger_rules import Verdict
from flowctl.scheduler.board import Board
from flowctl.scheduler.state import Run
from flowctl.spec.states import FAILED_STATES, TaskState


class _NoExpansion(Exception):
    def __init__(self, state: TaskState, reason: str) -> None:
        self.state, self.reason = state, reason


def size(board: Board, run: Run, node: Node) -> list[Instance] | None:
    """Check a task's instances against its expansion, if it can be told yet.

    Returns the instances that this changed, or None while the task must not be judged.
    """
    graph, name = run.tasks.graph, node.task.task_id
    if name not in graph.lengths:
        node.sized = True
        return [] if node.instances.keys() == {-1} else _resize(board, run, node, [-1])
    sources = [run.tasks.nodes[each] for each in graph.sources[name] if each in run.tasks.nodes]
    known = not any(source.own.pending for source in sources)
    partners = [
        run.tasks.nodes[other]
        for condition in graph.conditions[name]
        for other in condition.paired
        if other in run.tasks.nodes
    ]
    # In a mapped group each index is judged by itself, so a task follows those before it at once.
    follows = any(-1 not in partner.instances for partner in partners)
    if graph.sources[name] and not follows:
        verdict, _ = run.tasks.verdict(node, min(node.instances))
        if verdict not in (Verdict.READY, Verdict.WAIT) and (known or -1 in node.instances):
            return []
        if verdict is Verdict.WAIT and not (known and partners and -1 not in node.instances):
            return None
    if not known:
        return None
    node.sized = True
    try:
        return _resize(board, run, node, range(_length(board, run, name)))
    except _NoExpansion as ending:
        idle = [each for each in node.instances.values() if not each.state]
        for instance in idle:
            board.journal.change(run, instance, ending.state, ending.reason)
        return idle


def _length(board: Board, run: Run, name: str) -> int:
    def measure(task_id: str, key: str) -> int:
        source = run.tasks.nodes.get(task_id)
        whole = source and source.instances.get(-1)
        if whole and whole.outcome in ENDINGS:
            state = (
                TaskState.UPSTREAM_FAILED if whole.outcome in FAILED_STATES else TaskState.SKIPPED
            )
            raise _NoExpansion(
                state, f"`{task_id}`, which it expands over, {ENDINGS[whole.outcome]}"
            )
        lengths = xcoms.lengths(board.journal.read(), run.pk, task_id, key)
        if task_id in run.tasks.graph.lengths:
            return len(lengths)
        if not lengths or lengths[0] is None:
            reason = f"`{task_id}` left no list or dict under {key!r} to expand over"
            raise _NoExpansion(TaskState.UPSTREAM_FAILED, reason)
        return lengths[0]

    length = mapping.count(run.tasks.graph.lengths[name], measure)
    most = settings.current().integer("core", "max_map_length")
    if length > most:
        reason = f"it would have {length:,} instances, and [core] max_map_length is {most:,}"
        raise _NoExpansion(TaskState.FAILED, reason)
    if not length:
        raise _NoExpansion(TaskState.SKIPPED, "it expands over nothing")
    return length


def _resize(board: Board, run: Run, node: Node, indexes: range | list[int]) -> list[Instance]:
    journal, changed = board.journal, []
    if -1 in node.instances and 0 in indexes and 0 not in node.instances:
        first = node.instances[0] = node.instances.pop(-1)
        first.index = 0
        scheduling.renumber(journal.write(run), first.pk, 0)
        changed.append(first)
    for index, instance in node.instances.items():
        if index not in indexes and not instance.state:
            journal.change(
                run, instance, TaskState.REMOVED, "the expansion no longer has this index"
            )
            changed.append(instance)
        elif index in indexes and instance.state is TaskState.REMOVED:
            journal.change(run, instance, None, None)
            run.tasks.settle(instance)
            changed.append(instance)
    if missing := [index for index in indexes if index not in node.instances]:
        conn = journal.write(run)
        runs.add_tasks(conn, run.dag.pk, run.pk, ((node.task, index) for index in missing))
        stored = scheduling.instances(conn, run.pk, node.task.task_id)
        run.tasks.add(added := [each for each in stored if each.index not in node.instances])
        changed += added
    return changed
