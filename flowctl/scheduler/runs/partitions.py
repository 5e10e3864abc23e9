"""Sorts a partitioned DAG's events by key, and says which keys are ready for a run."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

import msgspec

from flowctl.config import settings
from flowctl.models.database import Row
from flowctl.models.transitions import assets, audit, dags, partition_waits
from flowctl.models.transitions.code import pins
from flowctl.rules import jobs
from flowctl.rules.partitions.matching import Matcher
from flowctl.rules.partitions.stored import Mappers
from flowctl.scheduler.state.journal import Journal
from flowctl.scheduler.state.outgoing import Outgoing
from flowctl.scheduler.state.records import Dag, Sorting
from flowctl.scheduler.state.registry import Registry
from flowctl.spec.jobs import Done, PartitionsJob
from flowctl.spec.partitions import REFUSED, Answers, Questions, WaitState
from flowctl.spec.progress import AskDagCode

_AT_ONCE = 100  # events, and keys
_LONGEST_FAULT = 1000
_FAILED = "Its partition mappers failed"


class PartitionSorter:
    """flowctl's own mappers answer here and now. If a user wrote any, a host answers later."""

    def __init__(
        self, journal: Journal, registry: Registry, outgoing: Outgoing, serials: Iterator[int]
    ) -> None:
        self._journal, self._registry = journal, registry
        self._outgoing, self._serials = outgoing, serials

    def sort(self, dag: Dag) -> bool:
        """Takes the next few events and changed keys. Returns whether there may be more."""
        if dag.sorting or not dag.has_events:
            return False
        conn, rules = self._journal.read(), _rules(dag)
        if partition_waits.are_outdated(conn, dag.pk, rules):
            partition_waits.start_over(self._journal.write(), dag.pk)
        if dag.retries_windows and partition_waits.in_state(conn, dag.pk, WaitState.FAILING, 1):
            partition_waits.retry_failing(self._journal.write(), dag.pk)
        dag.retries_windows, at_once = False, dag.sorts_at_once or _AT_ONCE
        events = assets.pending(conn, dag.pk, at_once)
        # What came in one burst is judged together, so that a run takes all of it.
        dag.is_behind = len(events) == at_once
        changed = partition_waits.in_state(conn, dag.pk, WaitState.CHANGED, at_once)
        if changed and at_once == 1:
            events = []
        if not (events or changed):
            dag.has_events = False
            if (dag.row.error or "").startswith(_FAILED):  # what they failed on has been dropped
                dags.set_error(self._journal.write(), dag.pk, None)
            return False
        asked = Questions(events, {row.key: partition_waits.received(row) for row in changed})
        spec, condition = dag.schedule.timetable.partitions, dag.schedule.assets
        assert spec and condition
        most = settings.current().integer("scheduler", "partition_mapper_max_downstream_keys")
        if not spec.in_host:
            self._store(dag, Matcher(condition, Mappers.of(spec), most).answer(asked))
            return True
        dag.sorting = Sorting(next(self._serials), rules, _only(asked))
        file = jobs.pinned_file(pins.of_version(conn, dag.row.version_pk), self._registry.spec(dag))
        for event in events:  # a mapper sees only keys
            event.extra, event.secret_spans = "{}", None
        job = PartitionsJob(file, dag.row.dag_id, asked, most)
        self._outgoing.order(AskDagCode(dag.sorting.serial, job))
        return False

    def take_answer(self, dag: Dag, done: Done) -> None:
        assert dag.sorting
        (_, rules, only), dag.sorting = dag.sorting, None
        if rules != _rules(dag):
            return
        if done.error and not only:  # they may just be slow, or fail on only one
            dag.sorts_at_once = 1
            return
        error = done.error and f"{_FAILED} on {only}: {done.error}"
        dags.set_error(self._journal.write(), dag.pk, error)
        if done.answers:
            self._store(dag, done.answers)
            dag.sorts_at_once = dag.sorts_at_once and min(2 * dag.sorts_at_once, _AT_ONCE)
        else:  # the events stay, for the next sweep
            dag.has_events = dag.is_behind = False

    def _store(self, dag: Dag, answers: Answers) -> None:
        conn = self._journal.write()
        for verdict in answers.verdicts:  # cut only now, once any secret in it has been masked
            if verdict.has_failed and verdict.reason:
                verdict.reason = verdict.reason[:_LONGEST_FAULT]
        partition_waits.record(conn, dag.pk, answers.verdicts)
        for each in partition_waits.route(conn, dag.pk, _rules(dag), answers.mapped):
            if each.refusal:
                detail = {"asset_event": each.event_pk, "reason": each.refusal[:_LONGEST_FAULT]}
                audit.record(conn, audit.SCHEDULER, REFUSED, dag.row.dag_id, None, None, **detail)

    def next_ready(self, dag: Dag) -> Row | None:
        conn = self._journal.read()
        if dag.is_behind or not (
            ready := partition_waits.in_state(conn, dag.pk, WaitState.READY, 1)
        ):
            return None
        return None if partition_waits.are_outdated(conn, dag.pk, _rules(dag)) else ready[0]


def _only(asked: Questions) -> str | None:
    about = [f"the key {event.partition_key!r} of {event.asset.name}" for event in asked.events]
    about += [f"the window of {key!r}" for key in asked.waits]
    return about[0] if len(about) == 1 else None


def _rules(dag: Dag) -> str:
    """A digest of all that decides a key's wait. With a user's mapper, that includes its code."""
    spec = dag.schedule.timetable.partitions
    version = dag.row.version_pk if spec and spec.in_host else None
    return hashlib.sha256(msgspec.json.encode([dag.schedule.assets, spec, version])).hexdigest()
