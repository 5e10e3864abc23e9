"""Makes the runs that schedules and assets ask for, one at a time and only when there is room."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import msgspec

from flowctl.models.transitions import assets, dags, partition_waits, runs, scheduling
from flowctl.models.transitions.code import pins
from flowctl.rules import jobs, new_runs
from flowctl.rules.dialects import handover
from flowctl.scheduler.runs.builder import RunBuilder
from flowctl.scheduler.runs.partitions import PartitionSorter
from flowctl.scheduler.state.agenda import Agenda
from flowctl.scheduler.state.journal import Journal
from flowctl.scheduler.state.outgoing import Outgoing
from flowctl.scheduler.state.records import Dag
from flowctl.scheduler.state.registry import Registry
from flowctl.scheduler.state.timers import Timers
from flowctl.spec.jobs import TicksJob
from flowctl.spec.progress import AskDagCode, DagCodeAnswer
from flowctl.spec.records import AssetEventInfo, RunInfo, Tick

_AT_ONCE = 16  # then other DAGs have their turn


class Planner:
    """Keeps each DAG's next tick, and makes its run when that falls due or its assets are met."""

    def __init__(
        self,
        journal: Journal,
        registry: Registry,
        agenda: Agenda,
        timers: Timers,
        outgoing: Outgoing,
        runs: RunBuilder,
        serials: Iterator[int],
    ) -> None:
        self._journal, self._registry, self._agenda = journal, registry, agenda
        self._timers, self._outgoing, self._runs, self._serials = timers, outgoing, runs, serials
        self._sorter = PartitionSorter(journal, registry, outgoing, serials)

    def review(self, dag: Dag) -> None:
        if dag.row.is_stale or self._registry.is_unread(dag):
            return
        for _ in range(_AT_ONCE):
            if not (self._follow_timetable(dag) or self._follow_assets(dag)):
                return
        self._agenda.review(dag)

    def _has_room(self, dag: Dag) -> bool:
        most = new_runs.most_active(self._registry.spec(dag))
        return not dag.row.is_paused and len(dag.queues[None]) < most

    def _follow_timetable(self, dag: Dag) -> bool:
        """Returns whether a tick was used up."""
        timetable = dag.schedule.timetable
        if dag.held_back and self._has_room(dag):
            dag.held_back = False
            # With no catchup, a later tick may have taken this one's place meanwhile.
            dag.planned = dag.schedule.catchup or timetable.kind == "events"
        if not dag.planned:
            self._plan(dag)
        tick = dag.upcoming
        if tick is None or dag.row.is_paused:
            return False
        if tick.run_after > self._journal.clock():
            if dag.alarm != tick.run_after:
                dag.alarm = moment = tick.run_after
                self._timers.at(
                    moment, dag.pk, lambda: dag.alarm is moment, lambda: self._ring(dag)
                )
            return False
        if not self._has_room(dag):
            dag.held_back = True
            return False
        events = self._satisfying_events(dag) if timetable.wait_for_assets else []
        if timetable.wait_for_assets and not events:
            dag.held_back = True
            return False
        wanted = new_runs.for_tick(self._registry.spec(dag), tick)
        if run := runs.to_make(self._journal.read(), dag.pk, wanted, tick):
            self._create(dag, run, events, "timetable")
        dag.last = tick
        self._plan(dag, moved=True)
        return True

    def _ring(self, dag: Dag) -> None:
        dag.alarm = None
        self._agenda.review(dag)

    def _plan(self, dag: Dag, *, moved: bool = False) -> None:
        schedule, last, upcoming = dag.schedule, dag.last, None
        if schedule.timetable.kind == "custom":
            window = schedule.start_date, schedule.end_date, handover.catches_up(schedule, last)
            dag.asked = next(self._serials)
            pin = pins.of_version(self._journal.read(), dag.row.version_pk)
            file = jobs.pinned_file(pin, self._registry.spec(dag))
            self._outgoing.order(
                AskDagCode(dag.asked, TicksJob(file, dag.row.dag_id, last, *window))
            )
        else:
            if last and schedule.timetable.kind == "continuous":
                last = msgspec.structs.replace(last, end=max(last.end, self._journal.clock()))
            upcoming = handover.next_tick(schedule, last, self._journal.clock())
        self._set_upcoming(dag, upcoming, moved=moved)

    def _set_upcoming(self, dag: Dag, upcoming: Tick | None, *, moved: bool = False) -> None:
        dag.upcoming, dag.planned = upcoming, True
        shown = (upcoming.start, upcoming.run_after) if upcoming else None
        if moved or shown != dag.shown:
            self._journal.plan(dag, moved=moved)
            dag.shown = shown

    def take_ticks(self, found: DagCodeAnswer) -> None:
        """The answer of a DAG's own timetable or mappers, unless it has been asked again since."""
        dag = self._registry.dag_named(found.dag_id)
        if dag and dag.sorting and dag.sorting.serial == found.serial:
            self._journal.culprit = dag.pk
            self._sorter.take_answer(dag, found.done)
            self._agenda.review(dag)
        if dag is None or dag.asked != found.serial:
            return
        dag.asked, self._journal.culprit = 0, dag.pk
        tick: Tick | None = next(iter(found.done.ticks), None)
        error = found.done.error
        if (
            tick
            and dag.last
            and tick.start <= dag.last.start
            and tick.run_after <= dag.last.run_after
        ):
            error = f"it asks again for the run of {tick.start.isoformat()}"
            tick = None
        dags.set_error(self._journal.write(), dag.pk, error and f"Its timetable failed: {error}")
        self._set_upcoming(dag, tick)
        self._agenda.review(dag)

    def _satisfying_events(self, dag: Dag) -> list[AssetEventInfo]:
        if not (dag.schedule.assets and dag.has_events):
            return []
        timetable = dag.schedule.timetable
        batch = timetable.batch_asset_events or timetable.wait_for_assets
        events = assets.satisfying(self._journal.read(), dag.pk, dag.schedule.assets, batch=batch)
        dag.has_events = bool(events)
        return events

    def _follow_assets(self, dag: Dag) -> bool:
        timetable = dag.schedule.timetable
        if timetable.keys_from == "assets":
            return self._follow_partitions(dag)
        if not dag.schedule.assets or timetable.wait_for_assets or not self._has_room(dag):
            return False
        events = self._satisfying_events(dag)
        if events:
            self._create(
                dag,
                new_runs.for_events(self._registry.spec(dag), events, self._journal.clock()),
                events,
                "asset",
            )
        return bool(events)

    def _follow_partitions(self, dag: Dag) -> bool:
        if dag.row.is_paused:
            return False
        has_more = self._sorter.sort(dag)
        if dag.is_behind and has_more:  # a burst is sorted over several steps
            self._agenda.review(dag)
            return False
        if not (self._has_room(dag) and (wait := self._sorter.next_ready(dag))):
            return has_more
        batch, conn = dag.schedule.timetable.batch_asset_events, self._journal.write()
        events = assets.pending(conn, dag.pk, None if batch else 2, wait.key)
        if batch or len(events) < 2:
            partition_waits.end(conn, wait.id)
        if events := events if batch else events[:1]:
            run = new_runs.for_events(self._registry.spec(dag), events, self._journal.clock())
            run.partition_key, run.partition_date = wait.key, wait.partition_date
            self._create(dag, run, events, "asset", wait.key)
        return True

    def _create(
        self, dag: Dag, run: RunInfo, events: Sequence[AssetEventInfo], cause: str, key: str = ""
    ) -> None:
        conn = self._journal.write()
        # The step's own time, or the run could start before it was queued.
        more = {"triggered_by": cause, "queued_at": self._journal.now}
        pk = runs.create(conn, dag.pk, dag.row.version_pk, self._registry.spec(dag), run, **more)
        if assets.consume(conn, dag.pk, [event.id for event in events], pk, key) != len(events):
            raise scheduling.Stale
        self._runs.take_afresh(pk)
