"""Starts the ready tasks that their limits have room for, and lets waiting sensors poke again."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from flowctl.models.transitions import pokes, runs
from flowctl.models.transitions.code import pins
from flowctl.rules import jobs, reasons
from flowctl.rules.limits import Limit, Slots
from flowctl.rules.run_graph import Instance
from flowctl.scheduler.state.journal import Journal
from flowctl.scheduler.state.outgoing import Outgoing
from flowctl.scheduler.state.records import Run, Ticket
from flowctl.scheduler.state.registry import Registry
from flowctl.scheduler.state.timers import Timers
from flowctl.scheduler.tasks.capacity import Capacity
from flowctl.scheduler.tasks.placing import Placing
from flowctl.spec.code import Pin
from flowctl.spec.jobs import AttemptJob
from flowctl.spec.progress import Launch
from flowctl.spec.records import TaskInfo
from flowctl.spec.states import TaskState

_PAUSED = Limit("paused", 0, 1, reasons.PAUSED)


class Admission:
    """Takes tasks from `scheduled` to an attempt. Pokes work as `transitions.pokes` describes."""

    def __init__(
        self,
        journal: Journal,
        registry: Registry,
        timers: Timers,
        outgoing: Outgoing,
        slots: Slots[Ticket],
        capacity: Capacity,
        serials: Iterator[int],
    ) -> None:
        self._journal, self._registry, self._timers = journal, registry, timers
        self._outgoing, self._slots, self._capacity = outgoing, slots, capacity
        self._serials = serials
        self.placing = Placing(journal, outgoing, serials, self._next_job, self._queue)

    def _next_job(self, run: Run, instance: Instance) -> AttemptJob:
        return job(run, instance, pin_of(self._journal, run, instance))

    def offer(self, ticket: Ticket) -> None:
        if ticket.run.tasks.graph.is_placed_by_code and not ticket.instance.live_attempt:
            self.placing.add(ticket)
        else:
            self._queue(ticket)

    def _queue(self, ticket: Ticket) -> None:
        run, instance = ticket.run, ticket.instance
        name, task = instance.task_id, run.task_of(instance)
        if name not in run.limits or task.is_placed_by_code:
            newest = self._registry.spec(run.dag)
            run.limits[name] = self._capacity.limits_of(run, task, newest)
        is_placed = task.is_placed_by_code and instance.placement
        weight = task.priority_weight if is_placed else run.tasks.graph.priorities[name]
        order = -weight, run.serial, instance.index
        poking = bool(instance.live_attempt)  # as a running task, it goes on in a paused DAG
        own = [_PAUSED] if run.is_paused and not poking else run.limits[name]
        self._slots.offer(ticket, order, own, resumed=poking or bool(instance.resume))

    def admit(self) -> None:
        """Start all that has room, and tell the rest why they wait."""
        self.placing.ask()
        for (run, instance, _), reason in self._slots.admit(Ticket.valid):
            if instance.live_attempt:
                self._journal.culprit = run.dag.pk
                self._admit_poke(run, instance, reason)
            elif reason is None:
                self._journal.culprit = run.dag.pk
                self._start(run, instance)
            elif instance.reason != reason:
                self._journal.explain(run, instance, reason)

    def prune(self) -> None:
        self._slots.prune(Ticket.valid)

    def _start(self, run: Run, instance: Instance) -> None:
        task = run.task_of(instance)
        executor = self._capacity.executor_of(task)
        refusal = (
            instance.placement.error if task.is_placed_by_code and instance.placement else None
        )
        local, pk, now = executor.local or bool(refusal), next(self._serials), self._journal.now
        pin = pin_of(self._journal, run, instance)
        if not instance.resume:
            instance.try_number += 1
            instance.start_date = now
        attempt = {
            "id": pk,
            "ti_pk": instance.pk,
            "try_number": instance.try_number,
            "version_pk": pin.version_pk,
            "snapshot": pin.snapshot,
            "is_live": True,
            "holds_slot": True,
            "executor": None if refusal else executor.name or None,
            # A local attempt is made already claimed, which saves a commit.
            "runner_id": executor.runner.id if local else None,
            "waited_for": instance.reason,
            "ready_at": instance.ready_at,
            "queued_at": now,
            "started_at": now if local else None,
        }
        instance.attempt_pk = instance.live_attempt = pk
        instance.ticket += 1
        launch = Launch(job(run, instance, pin), instance.resume, refusal, may_retry=bool(refusal))
        reason = None if local else executor.waits_for(launch.job.ti.queue)
        state = TaskState.RUNNING if local else TaskState.QUEUED
        self._journal.change(run, instance, state, reason)
        self._journal.start(run, instance, attempt)
        self._capacity.hold(pk, run, task)
        if refusal:  # the scheduler's own runner fails it, with a log and callbacks
            self._outgoing.order(launch)
        else:
            self._outgoing.launch(launch)

    # Sensors that wait in their process

    def take_in_pauses(self, attempt_pks: Collection[int]) -> None:
        """These live attempts hold no slots. Safe to repeat: none loses its place in the queue."""
        for pk in attempt_pks:
            self._capacity.release(pk)
        for pause in pokes.pauses(self._journal.read(), attempt_pks):
            if found := self._registry.instance(pause.run_pk, pause.ti_pk):
                (run, instance), pk = found, pause.attempt_pk
                if instance.live_attempt == pk and run.next_pokes.get(pk) != pause.until:
                    run.next_pokes[pk], instance.reason = pause.until, pause.reason
                    self.queue_poke(run, instance)

    def queue_poke(self, run: Run, instance: Instance) -> None:
        ticket, moment = run.new_ticket(instance), run.next_pokes[instance.live_attempt]
        self._timers.at(moment, run.dag.pk, ticket.valid, lambda: self.offer(ticket))

    def _admit_poke(self, run: Run, instance: Instance, blocker: str | None) -> None:
        pk, reason = instance.live_attempt, reasons.poke_held_back(instance.reason, blocker)
        if instance.reason != reason:
            instance.reason = reason
            pokes.explain(self._journal.write(run), instance.pk, pk, reason)
        if blocker is None:
            pokes.grant(self._journal.write(run), pk)
            del run.next_pokes[pk]
            self._capacity.hold(pk, run, run.task_of(instance))


def pin_of(journal: Journal, run: Run, instance: Instance) -> Pin:
    """The code for a task's next attempt. In a pinned run that was never cleared, it is known."""
    may_have_moved = instance.resume and (run.row.clear_number or not run.snapshot)
    if may_have_moved and (own := pins.of_try(journal.read(), instance.pk, instance.try_number)):
        return own
    if run.snapshot:
        return Pin(run.row.version_pk, run.row.path, run.snapshot, run.row.read_in)
    return journal.read_once(pins.of_version, run.dag.row.version_pk)


def job(run: Run, instance: Instance, pin: Pin) -> AttemptJob:
    node = run.tasks.node_of(instance)
    placed = runs.placement(task := run.task_of(instance))
    ti = TaskInfo(
        pk=instance.pk,
        dag_id=run.info.dag_id,
        run_id=run.info.run_id,
        task_id=instance.task_id,
        map_index=instance.index,
        iteration=instance.iteration,
        state=TaskState.RUNNING,
        try_number=instance.try_number,
        max_tries=instance.max_tries,
        logical_date=run.info.logical_date,
        start_date=instance.start_date,
        pool=placed["pool"],
        queue=placed["queue"],
        operator=placed["operator"],
    )
    return jobs.attempt_job(
        instance.attempt_pk,
        jobs.pinned_file(pin, run.spec, run.row.live_files),
        run.spec,
        run.info,
        ti,
        task,
        map_length=node.own.total if instance.index >= 0 else None,
        tasks_left=run.tasks.unfinished,
    )
