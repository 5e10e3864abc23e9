"""Starts the ready tasks that their limits have room for."""

from __future__ import annotations

from flowctl.models.transitions import pokes, runs
from flowctl.rules import limits
from flowctl.rules.limits import Limit
from flowctl.rules.run_graph import Instance
from flowctl.rules.versions import dialect
from flowctl.scheduler.board import Board
from flowctl.scheduler.state import Run, Ticket
from flowctl.spec.dag import TaskSpec
from flowctl.spec.jobs import AttemptJob
from flowctl.spec.progress import Launch
from flowctl.spec.records import TaskInfo
from flowctl.spec.states import TaskState

_PAUSED = Limit("paused", 0, 1, "the DAG is paused")


def is_paused(run: Run) -> bool:
    """A pause holds back neither a backfill, nor the teardowns of a run that was stopped."""
    return bool(run.dag.row.is_paused) and run.row.backfill_pk is None and not run.row.stop


def offer(board: Board, ticket: Ticket) -> None:
    run, instance = ticket.run, ticket.instance
    name = instance.task_id
    if name not in run.limits:
        run.limits[name] = _limits(board, run, run.tasks.nodes[name].task)
    order = -run.tasks.graph.priorities[name], run.serial, instance.index
    poking = bool(instance.live_attempt)  # as a running task, it goes on in a paused DAG
    own = [_PAUSED] if is_paused(run) and not poking else run.limits[name]
    board.slots.offer(ticket, order, own, resumed=poking or bool(instance.resume))


def _limits(board: Board, run: Run, task: TaskSpec) -> list[Limit]:
    spec, pool = board.spec(run.dag), board.pools.get(task.pool)
    of_dag, of_run = ("dag", run.dag.pk), ("run", run.pk)
    shared = of_run if dialect(spec.airflow_version).active_tasks_per_run else of_dag
    counts = [
        ((*of_dag, task.task_id), "max_active_tis_per_dag", task.max_active_tis_per_dag),
        ((*of_run, task.task_id), "max_active_tis_per_dagrun", task.max_active_tis_per_dagrun),
        (shared, "the DAG's max_active_tasks", spec.max_active_tasks),
    ]
    found = [limits.of_pool(task.pool, pool.slots if pool else None, task.pool_slots)]
    return found + [
        limits.counted(key, name, most) for key, name, most in counts if most is not None
    ]


def admit(board: Board) -> None:
    journal = board.journal
    for (run, instance, _), reason in board.slots.admit(Ticket.valid):
        if instance.live_attempt:
            journal.culprit = run.dag.pk
            _admit_poke(board, run, instance, reason)
        elif reason is None:
            journal.culprit = run.dag.pk
            _start(board, run, instance)
        elif instance.reason != reason:
            journal.explain(run, instance, reason)


def _admit_poke(board: Board, run: Run, instance: Instance, blocker: str | None) -> None:
    pk, reason = instance.live_attempt, blocker and f"its next poke is due, but {blocker}"
    if instance.reason != reason:
        instance.reason = reason
        pokes.explain(board.journal.write(run), instance.pk, pk, reason)
    if blocker is None:
        pokes.grant(board.journal.write(run), pk)
        del run.next_pokes[pk]
        _hold(board, run, instance)


def _hold(board: Board, run: Run, instance: Instance) -> None:
    task = run.tasks.nodes[instance.task_id].task
    uses = limits.uses(run.dag.pk, run.pk, task.task_id, task.pool, task.pool_slots)
    board.slots.hold(instance.live_attempt, uses)


def _start(board: Board, run: Run, instance: Instance) -> None:
    local, pk = board.executor.local, next(board.serials)
    if not instance.resume:
        instance.try_number += 1
        instance.start_date = board.now
    attempt = {
        "id": pk,
        "ti_pk": instance.pk,
        "try_number": instance.try_number,
        "is_live": True,
        "holds_slot": True,
        # A local attempt is made already claimed, which saves a commit.
        "runner_id": board.executor.runner.id if local else None,
        "waited_for": instance.reason,
        "ready_at": instance.ready_at,
        "queued_at": board.now,
        "started_at": board.now if local else None,
    }
    instance.attempt_pk = instance.live_attempt = pk
    instance.ticket += 1
    launch = Launch(job(run, instance), instance.resume)
    reason = None if local else f"waiting for a worker on queue `{launch.job.ti.queue}`"
    board.journal.change(run, instance, TaskState.RUNNING if local else TaskState.QUEUED, reason)
    board.journal.start(run, instance, attempt)
    board.live.add(pk)
    _hold(board, run, instance)
    board.launches.append(launch)


def job(run: Run, instance: Instance) -> AttemptJob:
    node = run.tasks.nodes[instance.task_id]
    placed = runs.placement(node.task)
    ti = TaskInfo(
        pk=instance.pk,
        dag_id=run.info.dag_id,
        run_id=run.info.run_id,
        task_id=instance.task_id,
        map_index=instance.index,
        state=TaskState.RUNNING,
        try_number=instance.try_number,
        max_tries=instance.max_tries,
        logical_date=run.info.logical_date,
        start_date=instance.start_date,
        pool=placed["pool"],
        queue=placed["queue"],
        operator=placed["operator"],
    )
    length = node.own.total if instance.index >= 0 else None
    return AttemptJob(
        instance.attempt_pk,
        run.file,
        run.info,
        ti,
        node.task,
        map_length=length,
        tasks_left=run.tasks.unfinished,
    )
