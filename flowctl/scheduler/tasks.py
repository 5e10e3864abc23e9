"""Moves task instances on: judges those that wait, and takes in how attempts ended."""

from __future__ import annotations

from flowctl.models.transitions import attempts, teardowns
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
        instance.in_doubt = bool(run.row.revision)
        if instance.in_doubt:
            board.to_judge.append((run, run.tasks.nodes[instance.task_id], instance.index))
        else:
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
    """Decide on the instance at `index`, or on all, as far as they are stateless or in doubt."""
    if not node.own.pending:
        return
    if not node.sized:
        changed = expansion.size(board, run, node)
        if changed is None:
            for instance in _undecided(node, index):
                _hold_back(board, run, instance)
            return
        for instance in changed:
            proceed(board, run, instance)
        index = None if node.sized else index
        board.to_judge.extend((run, other, None) for other in node.pairs if changed)
    for instance in _undecided(node, index):
        state, reason = _decision(board, run, node, instance)
        if state is None:
            _hold_back(board, run, instance)
            continue
        confirmed, instance.in_doubt = instance.in_doubt, False
        patient = state is TaskState.SKIPPED and node.task.skip_waits_for_past and not run.row.stop
        if patient and _waits_for_past(board, run, node, instance):
            continue
        if state is not TaskState.SCHEDULED:
            _become(board, run, instance, state, reason)
        elif confirmed:
            admission.offer(board, Ticket(run, instance, instance.ticket))
        else:
            _run_or_wait(board, run, node, instance)


def _undecided(node: Node, index: int | None) -> list[Instance]:
    chosen = node.instances.values() if index is None else [node.instances.get(index)]
    return [
        each for each in chosen if each and (each.in_doubt or not (each.state or each.live_attempt))
    ]


def _hold_back(board: Board, run: Run, instance: Instance) -> None:
    """One that was scheduled waits for other tasks again. It keeps its try, and its resume."""
    if instance.in_doubt:
        instance.in_doubt, instance.ready_at = False, None
        board.journal.change(run, instance, None, None)


def _decision(
    board: Board, run: Run, node: Node, instance: Instance
) -> tuple[TaskState | None, str | None]:
    """The state that an instance should have next, and why. None is to go on waiting."""
    graph, name = run.tasks.graph, instance.task_id
    if ending := node.unwanted.get(instance.index):
        return ending
    if run.row.stop and not node.task.is_teardown:
        return TaskState.SKIPPED, run.row.stop_reason
    verdict, reason = run.tasks.verdict(node, instance.index)
    ruled_out = verdict in (Verdict.SKIP, Verdict.UPSTREAM_FAILED)
    if ruled_out and node.task.is_teardown and node.sized and run.row.revision:
        setups = graph.own_setups(name, instance.index)
        followed = not run.tasks.skipped_by(name, instance.index)
        if followed and teardowns.set_up_earlier(board.journal.read(), run.pk, instance.pk, setups):
            return TaskState.SCHEDULED, None
    return verdict.value, reason


def _waits_for_past(board: Board, run: Run, node: Node, instance: Instance) -> bool:
    reason = past.blocker(board, run, node)
    if reason and (instance.state or reason != instance.reason):
        board.journal.change(run, instance, None, reason)
    return reason is not None


def _run_or_wait(board: Board, run: Run, node: Node, instance: Instance) -> None:
    if _waits_for_past(board, run, node, instance):
        return
    if node.task.is_empty and not admission.is_paused(run):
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
