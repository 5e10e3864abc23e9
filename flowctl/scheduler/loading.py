"""Reads DAGs and runs into memory, in batches of a few queries each.

Work starts while runs are still unloaded. Limits hold meanwhile, because live attempts are counted
first, and a DAG makes and starts no run until all of its runs are loaded.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from flowctl.models.database import Row
from flowctl.models.transitions import attempts, dags, scheduling
from flowctl.scheduler import past, pools, runs
from flowctl.scheduler.board import Board
from flowctl.scheduler.state import Dag, Unloaded
from flowctl.spec.states import RunState

_BATCH = 1000  # rows of runs and task instances; a larger run is a batch by itself


def survey(board: Board, dag_pks: Collection[int] | None) -> None:
    """Distrust all that is remembered of these DAGs, or of all, and list their runs for loading."""
    conn = board.journal.read()
    pools.read(board)
    board.unsure |= board.live
    runs.hold_attempts(board, attempts.live(conn))
    for dag in read_dags(board, dag_pks):
        dag.forget_plan()
        board.to_reload.update(dag.run_pks())
    _await_loading(board, scheduling.sizes_of_active(conn, dag_pks))
    scheduling.complete_backfills(board.journal.write())


def read_dags(board: Board, pks: Collection[int] | None) -> list[Dag]:
    """Take in the rows of these DAGs, or of all. Returns those that are to be scheduled."""
    rows = {row.id: row for row in dags.with_digests(board.journal.read(), pks)}
    for pk in rows if pks is None else pks:
        board.journal.culprit = pk
        if pk in rows and pk not in board.quarantined:
            _take_dag(board, rows[pk])
        elif dag := board.dags.get(pk):
            _drop_dag(board, dag)
    board.journal.culprit = None
    return [board.dags[pk] for pk in rows if pk in board.dags]


def _drop_dag(board: Board, dag: Dag) -> None:
    for pk in dag.run_pks():
        runs.take(board, pk, None)
    dag.alarm = None
    board.to_review.pop(dag, None)
    del board.dags[dag.pk]


def _take_dag(board: Board, row: Row) -> None:
    dag = board.dags.get(row.id)
    if dag is None:
        dag = board.dags[row.id] = Dag(row, dags.schedule(row))
        dag.forget_plan()
    before, dag.row, dag.has_events = dag.row, row, True
    if before.is_paused:  # pruning may have moved it past the ticks that a backfill ran
        dag.last = dags.last_tick(row)
    if row.digest != before.digest:
        dag.newest, dag.schedule = None, dags.schedule(row)
    switched = (row.is_paused, row.is_stale) != (before.is_paused, before.is_stale)
    custom = dag.schedule.timetable.kind == "custom" and row.digest != before.digest
    if switched or custom or row.schedule != before.schedule:
        dag.planned = False
    if switched or (row.version_pk, row.path) != (before.version_pk, before.path):
        board.to_reload.update(pk for lane in dag.lanes.values() for pk in lane.running)
    for lane in dag.lanes.values():
        lane.backfill = None
    board.review(dag)


def note_reloads(board: Board) -> None:
    """Stop deciding for the runs that have to be read again, and list them for loading."""
    pks = set(board.to_reload)
    found = scheduling.sizes(board.journal.read(), pks)
    if unknown := {row.dag_pk for row in found} - board.dags.keys():
        read_dags(board, unknown)
    _await_loading(board, found)
    _take_deleted(board, pks - {row.id for row in found})
    board.to_reload -= pks


def _await_loading(board: Board, found: Iterable[Row]) -> None:
    for row in sorted(found):
        if dag := board.dags.get(row.dag_pk):
            board.unloaded[row.id] = Unloaded(dag, 1 + row.instances)
            dag.unloaded.add(row.id)
        if run := board.runs.get(row.id):
            run.dropped = True


def _take_deleted(board: Board, pks: Collection[int]) -> None:
    for pk in pks:
        runs.take(board, pk, None)
    for dag in board.dags.values() if pks else ():  # a deleted run does not say whose past it was
        past.release(board, dag)


def _next_batch(board: Board) -> list[int]:
    batch: list[int] = []
    room = _BATCH
    for pk, each in board.unloaded.items():
        room -= each.rows
        if batch and room < 0:
            break
        batch.append(pk)
    return batch


def load_batch(board: Board) -> None:
    """Call it with no change pending, since the reads would not see it."""
    journal, batch = board.journal, _next_batch(board)
    conn = journal.read()
    rows = scheduling.some_runs(conn, batch)
    running = {pk for pk, row in rows.items() if row.state == RunState.RUNNING}
    live = defaultdict(list)
    # In this order, an attempt that ends between the two reads is still waited for, and heard of.
    for attempt in attempts.live(conn) if running else ():
        live[attempt.run_pk].append(attempt)
    instances = scheduling.instance_rows(conn, running)
    versions = _versions(board, rows.values())
    for pk, row in sorted(rows.items()):
        journal.culprit, contents = row.dag_pk, None
        if dag := board.dags.get(row.dag_pk):
            if dag.row.version_pk in versions:
                dag.newest = dags.spec_of(versions[dag.row.version_pk])
            if pk in running:
                spec = dags.spec_of(old) if (old := versions.get(row.version_pk)) else None
                found = [scheduling.instance(each) for each in instances[pk]]
                contents = runs.Contents(live[pk], found, spec or board.spec(dag))
        runs.take(board, pk, row, contents)
    journal.culprit = None
    _take_deleted(board, batch - rows.keys())


def _versions(board: Board, rows: Iterable[Row]) -> dict[int, Row]:
    """Those that loading these runs needs, and that are not in memory."""
    pks = set()
    for row in rows:
        if dag := board.dags.get(row.dag_pk):
            if dag.newest is None:
                pks.add(dag.row.version_pk)
            if row.state == RunState.RUNNING and row.version_pk != dag.row.version_pk:
                pks.add(row.version_pk)
    return dags.versions(board.journal.read(), pks)
