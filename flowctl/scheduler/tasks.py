"""Moves task instances on: judges those that wait, and takes in how attempts ended."""

from __future__ import annotations

from flowctl.models import attempts
from flowctl.rules.run_graph import Instance, Node
from flowctl.rules.trigger_rules import Verdict
from flowctl.scheduler import admission, expansion, past
from flowctl.scheduler.board import Board
from flowctl.scheduler.state import Run, Ticket
from flowctl.spec.progress import Ended, ForgetTrigger, Succeeded, WatchTrigger
from flowctl.spec.states import FINISHED_STATES, LIVE_STATES, TaskState


def proceed(board: Board, run: Run, instance: Instance) -> None:
    """Give an instance whatever its state has it wait for."""
    instance.ticket += 1
    if instance.live_attempt:
        return
    ticket = Ticket(run, instance, instance.ticket)
    if instance.state is None:
        board.to_judge.append((run, run.tasks.nodes[instance.task_id], instance.index))
    elif instance.state is TaskState.SCHEDULED:
        instance.ready_at = instance.ready_at or board.now
        admission.offer(board, ticket)
    elif instance.state in FINISHED_STATES:
        _settle(board, run, instance)
    elif instance.state not in LIVE_STATES:
        if instance.state is TaskState.DEFERRED:
            _watch(board, run, instance)
        if instance.wake_at or instance.state is not TaskState.DEFERRED:
            moment = instance.wake_at or board.now
            board.timers.at(moment, run.dag.pk, ticket.valid, lambda: _ready(board, run, instance))


def _settle(board: Board, run: Run, instance: Instance) -> None:
    board.to_judge.extend((run, node, index) for node, index in run.tasks.settle(instance))
    if run.dag.past_waits:
        past.release(board, run.dag, (run.pk, instance.task_id))
    if instance.state is TaskState.FAILED and run.tasks.graph.spec.fail_fast:
        board.to_halt[run] = None
    if not run.tasks.unfinished:
        board.to_close[run] = None


def _watch(board: Board, run: Run, instance: Instance) -> None:
    board.watched[instance.attempt_pk] = run
    board.orders.append(WatchTrigger(admission.job(run, instance), instance.resume or ""))
    task = run.tasks.nodes[instance.task_id].task
    if (pool := board.pools.get(task.pool)) and pool.include_deferred:
        board.slots.hold(instance.attempt_pk, [(("pool", task.pool), task.pool_slots)])


def unwatch(board: Board, attempt_pk: int) -> None:
    if board.watched.pop(attempt_pk, None):
        board.orders.append(ForgetTrigger(attempt_pk))
        board.slots.release(attempt_pk)


def _ready(board: Board, run: Run, instance: Instance) -> None:
    unwatch(board, instance.attempt_pk)
    instance.ready_at = board.now
    _become(board, run, instance, TaskState.SCHEDULED, None)


def _become(
    board: Board, run: Run, instance: Instance, state: TaskState, reason: str | None
) -> None:
    board.journal.change(run, instance, state, reason)
    proceed(board, run, instance)


def judge(board: Board, run: Run, node: Node, index: int | None) -> None:
    """Decide on the instance at `index`, or on all, as far as they have no state yet."""
    if not node.own.pending:
        return
    if not node.sized:
        changed = expansion.size(board, run, node)
        for instance in changed or ():
            proceed(board, run, instance)
        if changed is None:
            return
        index = None if node.sized else index
        board.to_judge.extend((run, other, None) for other in node.pairs if changed)
    chosen = node.instances.values() if index is None else [node.instances.get(index)]
    for instance in [each for each in chosen if each and not each.state and not each.live_attempt]:
        verdict, reason = run.tasks.verdict(node, instance.index)
        if verdict is Verdict.READY:
            _run_or_wait(board, run, node, instance)
        elif verdict is not Verdict.WAIT:
            _become(board, run, instance, verdict.value, reason)


def _run_or_wait(board: Board, run: Run, node: Node, instance: Instance) -> None:
    if reason := past.blocker(board, run, node):
        if reason != instance.reason:
            board.journal.change(run, instance, None, reason)
    elif node.task.is_empty and not admission.is_paused(run):
        _become(board, run, instance, TaskState.SUCCESS, None)
    else:
        _ready(board, run, instance)


def store(board: Board, success: Succeeded) -> None:
    """A result and the start that it allows then share one commit."""
    job = success.job
    run = board.runs.get(job.run.pk)
    board.journal.culprit = run.dag.pk if run else None
    ended, _ = attempts.finish(
        board.journal.write(run),
        job,
        success.result,
        details=success.details,
        pushed=success.pushed,
    )
    board.stored.append(job.attempt_id)
    take_in(board, ended)


def take_in(board: Board, ended: Ended) -> None:
    """Safe to repeat, and to hear late."""
    pk, change = ended.attempt_id, ended.change
    forget_attempt(board, pk)
    run = board.runs.get(ended.run_pk)
    instance = run and run.tasks.by_pk.get(ended.ti_pk)
    if not run or not instance:
        return
    board.journal.culprit = run.dag.pk
    moved = instance.live_attempt == pk
    if moved:
        instance.live_attempt = 0
    awaited = instance.state in LIVE_STATES or instance.state is TaskState.DEFERRED
    if change and awaited and instance.attempt_pk == pk and change.state is not instance.state:
        unwatch(board, pk)
        instance.state, instance.reason, instance.ready_at = change.state, None, None
        instance.wake_at, instance.resume, instance.skips = (
            change.wake_at,
            change.resume,
            change.skips,
        )
        moved = True
    if moved:
        proceed(board, run, instance)


def forget_attempt(board: Board, pk: int) -> None:
    if pk in board.live:
        board.live.remove(pk)
        board.slots.release(pk)
