"""How a run ends: by its last task, by a deadline, by hand, or by `fail_fast`."""

from __future__ import annotations

import json
from datetime import timedelta
from functools import partial

from flowctl.models.transitions import callbacks, changes, dags, scheduling, teardowns
from flowctl.rules.run_graph import Instance, Node
from flowctl.rules.versions import dialect
from flowctl.rules.waiting import listed
from flowctl.scheduler import tasks
from flowctl.scheduler.board import Board
from flowctl.scheduler.state import Run
from flowctl.spec.progress import Look
from flowctl.spec.states import FINISHED_STATES, RunState, RunType, TaskState
from flowctl.spec.stops import Stop


def set_deadlines(board: Board, run: Run) -> None:
    def valid() -> bool:
        return not run.dropped

    seconds = run.tasks.graph.spec.dagrun_timeout
    if seconds is not None and run.info.start_date and not run.row.stop:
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
    conn = board.journal.write(run)
    if teardowns.owed(conn, run.tasks.graph, run.pk, Stop.TIMED_OUT):
        changes.stop_run(conn, changes.lock(conn, run.pk), Stop.TIMED_OUT, reason)
        run.dropped = True  # it keeps its place among the running until it has been read again
        board.to_reload.add(run.pk)
    else:
        _end(board, run, RunState.FAILED, reason, "timed_out")
        stateless = dialect(run.file.airflow_version).timeout_skips_stateless
        locked = changes.lock(conn, run.pk)
        changes.halt(conn, locked, reason, under_way=TaskState.SKIPPED, stateless=stateless)
    board.orders.append(Look())


def halt_after_failure(board: Board, run: Run) -> bool:
    """For `fail_fast`. Returns whether the run changed, and so must be read again."""
    instances = run.tasks.by_pk.values()
    spared = {each.pk for each in instances if each.task_id in run.tasks.graph.setups_of}
    others = (each for each in instances if each.pk not in spared)
    if all(each.state in FINISHED_STATES for each in others):
        return False
    board.journal.flush(run)
    if failed := scheduling.failed_since(
        board.journal.read(), run.pk, run.info.start_date or board.now
    ):
        conn = board.journal.write(run)
        reason = f"task `{failed}` failed, and the DAG has fail_fast"
        changes.halt(conn, changes.lock(conn, run.pk), reason, sparing=spared)
        board.orders.append(Look())
    return bool(failed)


def close(board: Board, run: Run) -> None:
    if run.tasks.unfinished:
        return
    if run.row.stop:
        stop = Stop(run.row.stop)
        word = "task_failure" if stop is Stop.FAILED else stop.value
        _end(board, run, stop.state, run.row.stop_reason, word)
    elif failures := run.tasks.failures():
        _end(board, run, RunState.FAILED, _blame(board, run, failures), "task_failure")
    else:
        _end(board, run, RunState.SUCCESS, None, "success")


def _blame(board: Board, run: Run, failures: list[Instance]) -> str:
    names = listed([each.name for each in failures])
    if len(failures) > 1:
        return f"tasks {names} failed"
    board.journal.flush(run)
    cause = scheduling.reason_of(board.journal.read(), failures[0].pk)
    return f"task {names} failed: {cause}" if cause else f"task {names} failed"


def _end(board: Board, run: Run, state: RunState, reason: str | None, word: str) -> None:
    """`word` is Airflow's, which a DAG's callback finds in `context["reason"]`."""
    journal, spec, failed = board.journal, run.tasks.graph.spec, state is RunState.FAILED
    event = "failure" if failed else "success"
    journal.change_run(run, state=state, reason=reason, end_date=board.now)
    journal.flush(run)
    board.forget_run(run.pk)
    for attempt_pk in (
        [pk for pk, owner in board.watched.items() if owner is run] if run.tasks.unfinished else ()
    ):
        tasks.unwatch(board, attempt_pk)
    if event in spec.callbacks:
        callbacks.owe(journal.write(), run.pk, event, word)
        board.orders.append(Look())
    ending = f"failed: {reason}" if failed else "succeeded"
    board.reports.append(f"Run {run.info.run_id} of {run.info.dag_id} {ending}.")
    most = board.spec(run.dag).max_consecutive_failed_dag_runs
    if failed and most and scheduling.last_failures(journal.read(), run.dag.pk, most):
        why = f"its last {most} runs failed (max_consecutive_failed_dag_runs)"
        dags.set_paused(journal.write(), run.dag.pk, True, why)
        run.dag.row = dags.with_digests(journal.read(), [run.dag.pk])[0]
        board.to_reload.update(pk for lane in run.dag.lanes.values() for pk in lane.running)
