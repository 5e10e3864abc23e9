"""Has a host ask the user's weight strategies and mutation hook about tries that are ready."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from flowctl.models.columns import batches
from flowctl.models.transitions import runs, scheduling
from flowctl.rules import reasons, teams
from flowctl.rules.run_graph import Instance
from flowctl.scheduler.state.journal import Journal
from flowctl.scheduler.state.outgoing import Outgoing
from flowctl.scheduler.state.records import Run, Ticket
from flowctl.spec.dag import DEFAULT_POOL, Placement
from flowctl.spec.jobs import AttemptJob, PlacementJob
from flowctl.spec.progress import AskDagCode, DagCodeAnswer


class Placing:
    """A run's tasks that become ready together wait for the answers, so none jumps the rest."""

    def __init__(
        self,
        journal: Journal,
        outgoing: Outgoing,
        serials: Iterator[int],
        job_of: Callable[[Run, Instance], AttemptJob],
        offer: Callable[[Ticket], None],
    ) -> None:
        self._journal, self._outgoing, self._serials = journal, outgoing, serials
        self._job_of, self._offer = job_of, offer
        self._new: dict[Run, list[Ticket]] = defaultdict(list)
        self._asked: dict[int, tuple[list[Ticket], list[Ticket]]] = {}  # with those that only wait

    def add(self, ticket: Ticket) -> None:
        self._new[ticket.run].append(ticket)

    def ask(self) -> None:
        while self._new:
            run = next(iter(self._new))
            self._journal.culprit = run.dag.pk
            tickets = list(filter(Ticket.valid, self._new.pop(run)))
            others = [each for each in tickets if not _lacks_placement(each)]
            for batch in batches(filter(_lacks_placement, tickets)):
                self._send(run, list(batch), others)
                others = []
            for each in others:
                self._offer(each)

    def _send(self, run: Run, tickets: list[Ticket], others: list[Ticket]) -> None:
        tries = []
        for _, instance, _ in tickets:
            instance.placement = None
            job, usual = self._job_of(run, instance), _usual(run, instance)
            tries.append((job.ti, usual))
        for _, instance, _ in *tickets, *others:
            self._journal.explain(run, instance, reasons.BEING_PLACED)
        self._asked[serial := next(self._serials)] = tickets, others
        question = PlacementJob(job.file, run.info.dag_id, run.info, tries)
        self._outgoing.order(AskDagCode(serial, question))

    def take(self, found: DagCodeAnswer) -> bool:
        """False if it answers another's question."""
        if found.serial not in self._asked:
            return False
        tickets, others = self._asked[found.serial]
        run = tickets[0].run
        self._journal.culprit = run.dag.pk
        if found.waits:
            for _, instance, _ in filter(Ticket.valid, (*tickets, *others)):
                self._journal.explain(run, instance, found.waits)
            return True
        del self._asked[found.serial]
        error = f"its weight strategy or mutation hook could not be called: {found.done.error}"
        answers = found.done.placements or [
            replace(_usual(run, each.instance), error=error) for each in tickets
        ]
        placed = {}
        for ticket, answer in zip(tickets, answers, strict=True):
            if ticket.valid():
                if answer.pool == DEFAULT_POOL:
                    answer.pool = teams.default_pool(run.spec.pooled_for)
                instance = ticket.instance
                instance.placement = placed[instance.pk] = answer
                instance.placed_for, instance.max_tries = instance.try_number + 1, answer.max_tries
        if placed:
            scheduling.place(self._journal.write(run), placed)
        # Tasks that became ready together may have been judged, and asked about, in several steps.
        later = next(
            (waiting for asked, waiting in self._asked.values() if asked[0].run is run), None
        )
        for each in filter(Ticket.valid, (*tickets, *others)):
            if later is None:
                self._offer(each)
            else:
                later.append(each)
        return True


def _lacks_placement(ticket: Ticket) -> bool:
    """A try keeps its own through a deferral or a reschedule."""
    run, instance, _ = ticket
    is_due = not instance.resume and instance.placed_for != instance.try_number + 1
    return is_due and run.tasks.node_of(instance).task.is_placed_by_code


def _usual(run: Run, instance: Instance) -> Placement:
    task = run.tasks.node_of(instance).task
    queue, weight = runs.placement(task)["queue"], run.tasks.graph.priorities[task.task_id]
    return Placement(
        task.pool, task.pool_slots, queue, weight, instance.max_tries, task.executor, task.pod
    )
