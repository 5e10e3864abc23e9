"""Gives tasks, or a whole run, a final state by hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from flowctl.models.database import Conn, Row
from flowctl.models.transitions import dags, outbox, scheduling
from flowctl.models.transitions.changes.clearing import resume
from flowctl.models.transitions.changes.run_state import (
    has_cut_short,
    lock,
    reopen,
    set_run,
    tell_of_end,
)
from flowctl.models.transitions.changes.stopping import stop_run
from flowctl.models.transitions.changes.task_states import carry_out, locked_for_mark
from flowctl.rules import loops, marks
from flowctl.rules.graph import Graph, graph_of
from flowctl.rules.run_graph import RunGraph
from flowctl.rules.subscriptions import subscribers
from flowctl.spec.events import Event
from flowctl.spec.states import ACTIVE_RUN_STATES, RunState, TaskState
from flowctl.spec.stops import Stop


def mark(conn: Conn, run_pk: int, ti_pks: Collection[int], state: TaskState, reason: str) -> None:
    """End tasks by hand. What their failure had ruled out, or a stop skipped, is judged again."""
    run = lock(conn, run_pk)
    graph = graph_of(dags.spec(conn, run.version_pk))
    rows = locked_for_mark(conn, run, ti_pks)
    chosen = set(ti_pks) - {row.id for row in rows if loops.is_withdrawn(row)}
    if plan := marks.mark(graph, rows, chosen, state):
        carry_out(conn, run, rows, plan, reason)
        marked = {row.task_id for row in rows if plan.get(row.id)}
        if goes_on := marks.lifts_stop(graph, marked, state):
            resume(conn, run, reason, chosen)
        # A failure does overturn a run that was marked a success.
        overturns = run.stop == Stop.SUCCESS and marks.lifts_stop(graph, marked)
        keep_stop = not (goes_on or overturns)
        if run.state in ACTIVE_RUN_STATES or not _judge_ended(conn, run, graph, keep_stop):
            reopen(conn, run, keep_stop=keep_stop)


def _judge_ended(conn: Conn, run: Row, graph: Graph, keep_stop: bool) -> bool:
    """Give an ended run the state that its tasks now call for. False if some are yet to run.

    It does not go through the queue, so it keeps its dates, and no pause or limit holds it.
    """
    tasks = RunGraph(graph, scheduling.instances(conn, run.id))
    ruled_out = marks.rule_out(tasks)
    if tasks.unfinished:
        return False
    alike = defaultdict(list)
    for each in ruled_out:
        alike[each.state, each.reason].append(each.pk)
    dates = dict.fromkeys(("start_date", "end_date"), run.end_date)
    for (ending, reason), pks in alike.items():
        scheduling.move(conn, pks, None, {"state": ending, "reason": reason, **dates})
    is_cut_short = has_cut_short(conn, run)
    if keep_stop and is_cut_short and run.state == RunState.FAILED:
        return True
    if failures := tasks.failures(halted=graph.spec.fail_fast and is_cut_short):
        state, event = RunState.FAILED, Event("failure", "task_failure", run.id)
        set_run(conn, run, state=state, reason=scheduling.blame(conn, failures))
    else:
        state, event = RunState.SUCCESS, Event("success", "success", run.id)
        set_run(conn, run, state=state, reason=None)
    if state != run.state:
        outbox.publish(conn, event, subscribers(event.kind, graph.spec))
        tell_of_end(conn, run, event.cause)
    return True


def mark_run(conn: Conn, run_pk: int, state: RunState, reason: str) -> None:
    """Stop a run as a success or a failure, or queue it to be judged again."""
    run = lock(conn, run_pk)
    if state in ACTIVE_RUN_STATES:
        resume(conn, run, reason)
        reopen(conn, run)
    else:
        stop_run(conn, run, Stop(state), reason)
