"""How a run ends: by its last task, by a deadline, or by `fail_fast`."""

from __future__ import annotations

import json
from datetime import timedelta
from functools import partial

from flowctl.models import callbacks, changes, dags, scheduling
from flowctl.rules.run_graph import Node
from flowctl.rules.versions import dialect
from flowctl.rules.waiting import listed
from flowctl.scheduler import tasks
from flowctl.scheduler.board import Board
from flowctl.scheduler.state import Run
from flowctl.spec.progress import Look
from flowctl.spec.states import FINISHED_STATES, RunState, RunType, TaskState


def set_deadlines(board: Board, run: Run) -> None:
    def valid() -> bool:
        return not run.dropped

    seconds = run.tasks.graph.spec.dagrun_timeout
    if seconds is not None and run.info.start_date:
        deadline = run.info.start_date + timedelta(seconds=seconds)
        board.timers.at(deadline, run.dag.pk, valid, partial(_time_out, board, run, seconds))
    if run.info.run_type is RunType.SCHEDULED:
        for node in run.tasks.nodes.values():
            if node.task.sla is not None:
                deadline = run.info.run_after + timedelta(seconds=node.task.sla)
                board.timers.at(deadline, run.dag.pk, valid, partial(_check_sla, board, run, node))


def _check_sla(board: Board, run: Run, node: Node) -> None:
    task = node.task
    if not (node.own.pending or node.own.broken):
        return
    conn = board.journal.write(run)
    if not scheduling.miss_sla(conn, run.pk, task.task_id):
        return
    late = next(iter(node.instances.values()))
    allowed = timedelta(seconds=task.sla or 0)
    reason = f"task `{task.task_id}` had not succeeded within its SLA of {allowed}"
    about = {"ti_pk": late.pk, "try_number": late.try_number}
    if "sla_miss" in run.tasks.graph.spec.callbacks:
        callbacks.owe(conn, run.pk, "sla_miss", reason, **about)
    if task.email:
        callbacks.owe(conn, run.pk, "sla_miss", reason, mail_to=json.dumps(task.email), **about)
    board.orders.append(Look())
    board.reports.append(f"In run {run.info.run_id} of {run.info.dag_id}, {reason}.")


def _time_out(board: Board, run: Run, seconds: float) -> None:
    if not run.tasks.unfinished:
        return
    reason = f"the run passed its dagrun_timeout of {seconds:g} s"
    _end(board, run, reason, "timed_out")
    conn = board.journal.write(run)
    stateless = dialect(run.file.airflow_version).timeout_skips_stateless
    locked = changes.lock(conn, run.pk)
    changes.halt(conn, locked, reason, under_way=TaskState.SKIPPED, stateless=stateless)
    board.orders.append(Look())


def halt_after_failure(board: Board, run: Run) -> bool:
    """For `fail_fast`. Returns whether the run changed, and so must be read again."""
    nodes = run.tasks.nodes.values()
    teardowns = {node.task.task_id for node in nodes if node.task.is_teardown}
    others = (each for each in run.tasks.by_pk.values() if each.task_id not in teardowns)
    if all(each.state in FINISHED_STATES for each in others):
        return False
    board.journal.flush(run)
    if failed := scheduling.failed_since(
        board.journal.read(), run.pk, run.info.start_date or board.now
    ):
        conn = board.journal.write(run)
        reason = f"task `{failed}` failed, and the DAG has fail_fast"
        changes.halt(conn, changes.lock(conn, run.pk), reason, sparing=teardowns)
        board.orders.append(Look())
    return bool(failed)


def close(board: Board, run: Run) -> None:
    if run.tasks.unfinished:
        return
    failures = run.tasks.failures()
    if not failures:
        _end(board, run, None, "success")
        return
    names = listed([each.name for each in failures])
    if len(failures) > 1:
        _end(board, run, f"tasks {names} failed", "task_failure")
    else:
        board.journal.flush(run)
        cause = scheduling.reason_of(board.journal.read(), failures[0].pk)
        _end(
            board,
            run,
            f"task {names} failed: {cause}" if cause else f"task {names} failed",
            "task_failure",
        )


def _end(board: Board, run: Run, failure: str | None, word: str) -> None:
    """`word` is Airflow's, which a DAG's callback finds in `context["reason"]`."""
    journal, spec = board.journal, run.tasks.graph.spec
    state, event = (RunState.FAILED, "failure") if failure else (RunState.SUCCESS, "success")
    journal.change_run(run, state=state, reason=failure, end_date=board.now)
    journal.flush(run)
    board.forget_run(run.pk)
    for attempt_pk in (
        [pk for pk, owner in board.watched.items() if owner is run] if run.tasks.unfinished else ()
    ):
        tasks.unwatch(board, attempt_pk)
    if event in spec.callbacks:
        callbacks.owe(journal.write(), run.pk, event, word)
        board.orders.append(Look())
    ending = f"failed: {failure}" if failure else "succeeded"
    board.reports.append(f"Run {run.info.run_id} of {run.info.dag_id} {ending}.")
    most = board.spec(run.dag).max_consecutive_failed_dag_runs
    if failure and most and scheduling.last_failures(journal.read(), run.dag.pk, most):
        why = f"its last {most} runs failed (max_consecutive_failed_dag_runs)"
        dags.set_paused(journal.write(), run.dag.pk, True, why)
        run.dag.row = dags.with_digests(journal.read(), [run.dag.pk])[0]
        board.to_reload.update(pk for lane in run.dag.lanes.values() for pk in lane.running)
