"""Has tasks run again: those that are cleared, and those that a stop skipped."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from flowctl.models.columns import batches, now
from flowctl.models.database import Conn, Row
from flowctl.models.schema.tables import dag, task_instance, xcom
from flowctl.models.transitions import (
    attempts,
    dags,
    deadlines,
    items,
    kept_xcoms,
    runs,
    scheduling,
)
from flowctl.models.transitions.changes.run_state import lock, reopen, set_run
from flowctl.models.transitions.changes.task_states import take_over, tell_of_cut_tries
from flowctl.models.transitions.code import pins, rerun_code
from flowctl.rules import loops, marks
from flowctl.rules.graph import Graph, graph_of
from flowctl.spec.code import Pin
from flowctl.spec.states import TaskState

_ti = task_instance.c
_INSTANCES = sa.select(
    *_ti["id", "task_id", "map_index", "iteration", "state", "try_number", "is_cut_short"]
)


def clear(
    conn: Conn,
    run_pk: int,
    ti_pks: Collection[int] | None,
    reason: str,
    same_code: bool | None = None,
    pin: Pin | None = None,
    *,
    later_iterations: bool = True,
) -> None:
    """Have tasks run again. None is the whole run. With no `pin`, `rerun_code` picks the code.

    In a run that was stopped, the tasks that the stop skipped run too. With `later_iterations`,
    those after a loop's gate are withdrawn, for the gate to decide on again.
    """
    run = lock(conn, run_pk)
    deadlines.restart(conn, run)
    current = conn.execute(sa.select(dag.c.version_pk).where(dag.c.id == run.dag_pk)).scalar_one()
    stays = not pin and rerun_code.stays(conn, run, current, same_code)
    version_pk = pin.version_pk if pin else run.version_pk if stays else current
    graph, rows = graph_of(dags.spec(conn, version_pk)), _instances(conn, run)
    chosen = rows if ti_pks is None else _with_teardowns(graph, rows, set(ti_pks))
    goes_on = marks.lifts_stop(graph, {row.task_id for row in chosen})
    if goes_on:
        chosen = list({row.id: row for row in chosen + marks.resumed(graph, rows)}.values())
    if later_iterations:
        gone = _withdraw_iterations(conn, run, chosen, rows, reason)
        chosen = [row for row in chosen if row.id not in gone]
    _rerun(conn, run, graph, chosen, reason)
    if version_pk != run.version_pk:
        pins.keep_labels(conn, run)
    spec = runs.move_to_version(conn, run, version_pk)
    is_waiting = reopen(conn, run, keep_stop=not goes_on) or not run.start_date
    if pin:
        set_run(conn, run, snapshot=pin.snapshot)
    elif not stays:  # one that waits takes the code that is current when it starts
        snapshot = None if is_waiting else runs.snapshot_for(conn, version_pk, spec.unpinned)
        set_run(conn, run, snapshot=snapshot)


def move_queued(conn: Conn, run: Row, version_pk: int) -> None:
    """Give a run that is about to start another version. It may have been cleared or marked."""
    if run.revision:
        pins.keep_labels(conn, run)
        _forget_items(conn, run, graph_of(dags.spec(conn, version_pk)), [])
    runs.move_to_version(conn, run, version_pk)


def resume(conn: Conn, run: Row, reason: str, marked: Collection[int] = ()) -> None:
    """Have what a stop skipped run after all."""
    graph = graph_of(dags.spec(conn, run.version_pk))
    if rows := marks.resumed(graph, _instances(conn, run), marked):
        _rerun(conn, run, graph, rows, reason)


def _instances(conn: Conn, run: Row) -> list[Row]:
    rows = conn.execute(_INSTANCES.where(_ti.run_pk == run.id))
    return [row for row in rows if not loops.is_withdrawn(row)]


def _withdraw_iterations(
    conn: Conn, run: Row, cleared: list[Row], rows: list[Row], reason: str
) -> set[int]:
    """Remove those after the cleared gates. Their instances keep their tries and logs."""
    graph = graph_of(dags.spec(conn, run.version_pk))
    if gates := [row.id for row in cleared if graph.is_gate(row.task_id)]:
        # A gate may have begun another iteration since the rows were read. Now none can.
        take_over(conn, gates, {}, reason)
        rows = _instances(conn, run)
    later = loops.after_gates(graph, cleared, rows) if gates else []
    tell_of_cut_tries(conn, run, later, reason)
    why = f"an earlier iteration's gate was {reason}"
    ended = sa.func.coalesce(_ti.end_date, sa.literal(now(), _ti.end_date.type))
    values = {"state": TaskState.REMOVED, "reason": why, "skips": None, "end_date": ended}
    take_over(conn, pks := {row.id for row in later}, values, reason)
    scheduling.forget_xcoms(conn, pks)
    return pks


def _rerun(conn: Conn, run: Row, graph: Graph, rows: list[Row], reason: str) -> None:
    tell_of_cut_tries(conn, run, rows, reason)
    number = run.clear_number + 1
    alike: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for row in rows:
        task = graph.tasks.get(row.task_id)
        copied = tuple(runs.placement(task).items()) if task else ()
        alike[task.retry.retries if task else 0, copied].append(row.id)
    blank = dict.fromkeys(("state", "reason", "ready_at", "start_date", "end_date", "skips"))
    for (retries, copied), pks in alike.items():
        renewed = {"max_tries": _ti.try_number + retries, "store": None, "cleared_in": number}
        take_over(conn, pks, blank | dict(copied) | renewed, reason)
    kept_xcoms.keep(conn, [row.id for row in rows if _outlives_clear(graph, row)])
    for batch in batches(row.id for row in rows):  # one that is skipped this time passes on nothing
        conn.execute(xcom.delete().where(xcom.c.ti_pk.in_(batch)))
    _recall(conn, run, graph.below({row.task_id for row in rows}))
    _forget_items(conn, run, graph, rows)
    set_run(conn, run, clear_number=number)


def _with_teardowns(graph: Graph, rows: list[Row], wanted: set[int]) -> list[Row]:
    """The wanted instances. What a setup among them makes again must be torn down again."""
    chosen = [row for row in rows if row.id in wanted]
    places = marks.places(chosen)
    return chosen + [
        row
        for row in rows
        if row.task_id in graph.setups_of and row.id not in wanted
        if places.intersection(graph.own_setups(row.task_id, row.map_index, row.iteration))
    ]


def _outlives_clear(graph: Graph, row: Row) -> bool:
    """Whether its XComs are to be kept: those of a setup, or a list that is expanded over."""
    task = graph.tasks.get(row.task_id)
    return task is not None and (task.is_setup or (bool(task.mapped_keys) and row.map_index < 0))


def _recall(conn: Conn, run: Row, task_ids: Collection[str]) -> None:
    """Take these tasks' attempts back from the broker, for the scheduler to judge them again."""
    unclaimed = (row for row in attempts.live(conn, run.id) if row.runner_id is None)
    attempts.take_back(conn, [row.id for row in unclaimed if row.task_id in task_ids])


def _forget_items(conn: Conn, run: Row, graph: Graph, cleared: list[Row]) -> None:
    """An expansion starts afresh if its definition changed, or if nothing relies on its indexes.

    That is when all of it is to run again, and so is all that expands over it.
    """
    before = graph_of(dags.spec(conn, run.version_pk))
    afresh = {
        name
        for name, length in before.lengths.items()
        if (length, before.mapped_group.get(name))
        != (graph.lengths.get(name), graph.mapped_group.get(name))
    }
    items.forget(conn, run.id, afresh)
    mapped = (row for row in cleared if row.task_id in graph.lengths)
    for together, iteration in {(graph.expanded_with[r.task_id], r.iteration) for r in mapped}:
        if not items.in_use(conn, run.id, graph.expanded_from(together), iteration or None):
            items.forget(conn, run.id, together, iteration)
