"""Makes the runs that schedules and assets ask for, one at a time and only when there is room."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from flowctl.models.transitions import assets, dags, scheduling
from flowctl.models.transitions import runs as stored_runs
from flowctl.rules import asset_conditions, handover, new_runs
from flowctl.scheduler import runs
from flowctl.scheduler.board import Board
from flowctl.scheduler.state import Dag
from flowctl.spec.jobs import DagFile, TicksJob
from flowctl.spec.progress import FindTicks, TicksFound
from flowctl.spec.records import AssetEventInfo, RunInfo, Tick

_AT_ONCE = 16  # then other DAGs have their turn


def review(board: Board, dag: Dag) -> None:
    if board.backfills_only or dag.row.is_stale or dag.row.path in board.unread:
        return
    for _ in range(_AT_ONCE):
        if not (_follow_timetable(board, dag) or _follow_assets(board, dag)):
            return
    board.review(dag)


def _has_room(board: Board, dag: Dag) -> bool:
    most = 1 if dag.schedule.timetable.kind == "continuous" else board.spec(dag).max_active_runs
    return not dag.row.is_paused and len(dag.lanes[None]) < most


def _follow_timetable(board: Board, dag: Dag) -> bool:
    """Returns whether a tick was used up."""
    timetable = dag.schedule.timetable
    if dag.held_back and _has_room(board, dag):
        dag.held_back = False
        # With no catchup, a later tick may have taken this one's place meanwhile.
        dag.planned = dag.schedule.catchup or timetable.kind == "events"
    if not dag.planned:
        _plan(board, dag)
    tick = dag.upcoming
    if tick is None or dag.row.is_paused:
        return False
    if tick.run_after > board.clock():
        if dag.alarm != tick.run_after:
            dag.alarm = moment = tick.run_after
            board.timers.at(moment, dag.pk, lambda: dag.alarm is moment, lambda: _ring(board, dag))
        return False
    if not _has_room(board, dag):
        dag.held_back = True
        return False
    events = _satisfying_events(board, dag) if timetable.wait_for_assets else []
    if timetable.wait_for_assets and not events:
        dag.held_back = True
        return False
    wanted = new_runs.for_tick(board.spec(dag), tick)
    if run := stored_runs.to_make(board.journal.read(), dag.pk, wanted, tick):
        _create(board, dag, run, events, "timetable")
    dag.last = tick
    _plan(board, dag, moved=True)
    return True


def _ring(board: Board, dag: Dag) -> None:
    dag.alarm = None
    board.review(dag)


def _plan(board: Board, dag: Dag, *, moved: bool = False) -> None:
    schedule, last, upcoming = dag.schedule, dag.last, None
    if schedule.timetable.kind == "custom":
        window = schedule.start_date, schedule.end_date, handover.catches_up(schedule, last)
        dag.asked = next(board.serials)
        file = DagFile(dag.row.path, board.spec(dag).airflow_version)
        board.orders.append(FindTicks(dag.asked, TicksJob(file, dag.row.dag_id, last, *window)))
    else:
        if last and schedule.timetable.kind == "continuous":
            last = msgspec.structs.replace(last, end=max(last.end, board.clock()))
        upcoming = handover.next_tick(schedule, last, board.clock())
    _set_upcoming(board, dag, upcoming, moved=moved)


def _set_upcoming(board: Board, dag: Dag, upcoming: Tick | None, *, moved: bool = False) -> None:
    dag.upcoming, dag.planned = upcoming, True
    shown = (upcoming.start, upcoming.run_after) if upcoming else None
    if moved or shown != dag.shown:
        dags.set_plan(board.journal.write(), dag.pk, dag.last, upcoming)
        dag.shown = shown


def take_ticks(board: Board, dag: Dag, found: TicksFound) -> None:
    if found.serial != dag.asked:
        return
    dag.asked, board.journal.culprit = 0, dag.pk
    tick: Tick | None = next(iter(found.done.ticks), None)
    error = found.done.error
    if tick and dag.last and tick.start <= dag.last.start and tick.run_after <= dag.last.run_after:
        error = f"it asks again for the run of {tick.start.isoformat()}"
        tick = None
    dags.set_error(board.journal.write(), dag.pk, error and f"Its timetable failed: {error}")
    _set_upcoming(board, dag, tick)
    board.review(dag)


def _satisfying_events(board: Board, dag: Dag) -> list[AssetEventInfo]:
    if not (dag.schedule.assets and dag.has_events):
        return []
    events = assets.pending(board.journal.read(), dag.pk)
    dag.has_events = asset_conditions.met(dag.schedule.assets, events)
    return events if dag.has_events else []


def _follow_assets(board: Board, dag: Dag) -> bool:
    timetable = dag.schedule.timetable
    if not dag.schedule.assets or timetable.wait_for_assets or not _has_room(board, dag):
        return False
    events = _satisfying_events(board, dag)[: None if timetable.batch_asset_events else 1]
    if events:
        _create(
            board, dag, new_runs.for_events(board.spec(dag), events, board.clock()), events, "asset"
        )
    return bool(events)


def _create(
    board: Board, dag: Dag, run: RunInfo, events: Sequence[AssetEventInfo], cause: str
) -> None:
    conn = board.journal.write()
    pk = stored_runs.create(
        conn, dag.pk, dag.row.version_pk, board.spec(dag), run, triggered_by=cause
    )
    if assets.consume(conn, dag.pk, [event.id for event in events], pk) != len(events):
        raise scheduling.Stale
    runs.take(board, pk, stored_runs.by_pk(conn, pk))
