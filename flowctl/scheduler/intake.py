"""Takes in what has happened outside the scheduler: the inbox, and its runner's messages."""

from __future__ import annotations

from collections import defaultdict, deque

from flowctl.models.transitions import attempts, inbox, results
from flowctl.scheduler.loading import Loader
from flowctl.scheduler.runs.planner import Planner
from flowctl.scheduler.state.agenda import Agenda
from flowctl.scheduler.state.journal import Journal
from flowctl.scheduler.state.outgoing import Outgoing
from flowctl.scheduler.state.records import Run
from flowctl.scheduler.state.registry import Registry
from flowctl.scheduler.tasks.admission import Admission
from flowctl.scheduler.tasks.capacity import Capacity
from flowctl.scheduler.tasks.progress import TaskProgress
from flowctl.spec.jobs import Message
from flowctl.spec.progress import (
    DagCodeAnswer,
    FolderRead,
    Look,
    Materialize,
    News,
    Succeeded,
    WatchersDeclared,
)
from flowctl.spec.states import LIVE_STATES


class Intake:
    """Passes each piece of news to the part that it concerns."""

    def __init__(
        self,
        journal: Journal,
        registry: Registry,
        agenda: Agenda,
        outgoing: Outgoing,
        capacity: Capacity,
        admission: Admission,
        tasks: TaskProgress,
        loader: Loader,
        planner: Planner,
    ) -> None:
        self._journal, self._registry, self._agenda = journal, registry, agenda
        self._outgoing, self._capacity, self._admission = outgoing, capacity, admission
        self._tasks, self._loader, self._planner = tasks, loader, planner

    def read_inbox(self) -> bool:
        """Returns whether it may have more rows."""
        ids, named = inbox.peek(self._journal.read())
        if not ids:
            return False
        if named["dag"]:
            self._loader.read_changed_dags(named["dag"])
        if named["pools"]:
            self._loader.read_pools()
        if named["watchers"]:
            self._outgoing.order(WatchersDeclared())
        if named["materialization"]:
            self._outgoing.order(Materialize())
        if named["run"]:
            self._agenda.reload(named["run"])
            # A run that was deleted took its attempts' rows with it.
            self._agenda.check(self._capacity.live_attempts)
            self._outgoing.order(Look())
        self._agenda.check(named["attempt"])
        inbox.consume(self._journal.write(), ids)
        return len(ids) >= inbox.MOST_AT_ONCE

    def check_attempts(self, pks: set[int]) -> None:
        """Ask the database what has become of them."""
        ended, live = attempts.endings(self._journal.read(), pks)
        for each in ended:
            self._tasks.take_in(each)
        self._journal.culprit = None
        for pk in pks - live.keys():
            self._capacity.attempt_ended(pk)
        self._admission.take_in_pauses([pk for pk, holds_slot in live.items() if not holds_slot])

    def take_messages(self, heard: deque[Message]) -> None:
        """Successes come last, so that those of one run can share their statements."""
        by_run: dict[int, list[Succeeded]] = defaultdict(list)
        while heard:
            if isinstance(message := heard.popleft(), Succeeded):
                self._outgoing.answer_for(message.job.attempt_id)
                by_run[message.job.run.pk].append(message)
            else:
                self._take_message(message)
        for run_pk, successes in by_run.items():
            self._store(self._registry.run(run_pk), successes)

    def _take_message(self, message: Message) -> None:
        match message:
            case News():
                for ended in message.ended:
                    self._tasks.take_in(ended)
                self._agenda.check(message.released)
            case DagCodeAnswer():
                if not self._admission.placing.take(message):
                    self._planner.take_ticks(message)
            case FolderRead():
                self._registry.all_files_read()

    def _store(self, run: Run | None, successes: list[Succeeded]) -> None:
        """A result and the starts that it allows then share one commit."""
        self._journal.culprit = run.dag.pk if run else None
        conn = self._journal.write(run)
        if run and _are_awaited(run, successes):
            endings = results.finish_all(conn, successes)
        else:
            endings = [
                results.finish(conn, s.job, s.result, details=s.details, pushed=s.pushed)[0]
                for s in successes
            ]
        for ended in endings:
            self._tasks.take_in(ended)


def _are_awaited(run: Run, successes: list[Succeeded]) -> bool:
    """As far as is known, none has been cleared or marked."""
    pairs = ((run.tasks.by_pk.get(each.job.ti.pk), each.job.attempt_id) for each in successes)
    return all(task and task.attempt_pk == pk and task.state in LIVE_STATES for task, pk in pairs)
