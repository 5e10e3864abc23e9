"""How a run ends: by its last task, by a deadline, by hand, or by `fail_fast`."""

from __future__ import annotations

from datetime import timedelta
from functools import partial

from msgspec.structs import replace

from flowctl.models.transitions import (
    alert_events,
    changes,
    dags,
    deadlines,
    observed,
    outbox,
    scheduling,
)
from flowctl.rules.dialects.versions import dialect
from flowctl.rules.history.causes import FAIL_FAST
from flowctl.rules.run_graph import Node
from flowctl.rules.subscriptions import subscribers
from flowctl.scheduler.state.agenda import Agenda
from flowctl.scheduler.state.journal import Journal
from flowctl.scheduler.state.outgoing import Outgoing
from flowctl.scheduler.state.records import Run
from flowctl.scheduler.state.registry import Registry
from flowctl.scheduler.state.timers import Timers
from flowctl.scheduler.tasks.deferrals import Deferrals
from flowctl.spec.events import Event
from flowctl.spec.progress import Look
from flowctl.spec.states import FINISHED_STATES, RunState, RunType
from flowctl.spec.stops import Stop


class Endings:
    """Watches a run's deadlines, gives it its final state, and publishes the events of both."""

    def __init__(
        self,
        journal: Journal,
        registry: Registry,
        agenda: Agenda,
        timers: Timers,
        outgoing: Outgoing,
        deferrals: Deferrals,
    ) -> None:
        self._journal, self._registry, self._agenda = journal, registry, agenda
        self._timers, self._outgoing, self._deferrals = timers, outgoing, deferrals

    def set_deadlines(self, run: Run) -> None:
        def valid() -> bool:
            return not run.dropped

        seconds = run.spec.dagrun_timeout
        if seconds is not None and run.info.start_date and not run.row.stop:
            deadline = run.info.start_date + timedelta(seconds=seconds)
            self._timers.at(deadline, run.dag.pk, valid, partial(self._time_out, run, seconds))
        if run.info.run_type is RunType.SCHEDULED:
            for node in run.tasks.nodes.values():
                if node.task.sla is not None:
                    due = run.info.run_after + timedelta(seconds=node.task.sla)
                    self._timers.at(due, run.dag.pk, valid, partial(self._check_sla, run, node))

    def _check_sla(self, run: Run, node: Node) -> None:
        task = node.task
        if not (node.own.pending or node.own.broken):
            return
        conn = self._journal.write(run)
        if not scheduling.miss_sla(conn, run.pk, task.task_id):
            return
        late = next(iter(node.instances.values()))
        allowed = timedelta(seconds=task.sla or 0)
        reason = f"task `{task.task_id}` had not succeeded within its SLA of {allowed}"
        event = Event("sla_miss", reason, run.pk, late.pk, late.try_number)
        outbox.publish(conn, event, subscribers(event.kind, run.spec, task))
        self._outgoing.order(Look())
        self._outgoing.report(f"In run {run.info.run_id} of {run.info.dag_id}, {reason}.")

    def _time_out(self, run: Run, seconds: float) -> None:
        if not run.tasks.unfinished:
            return
        reason = f"the run passed its dagrun_timeout of {seconds:g} s"
        conn = self._journal.write(run)
        run.row = changes.lock(conn, run.pk)
        stateless = dialect(run.spec.airflow_version).timeout_skips_stateless
        if changes.time_out(conn, run.row, reason, skip_stateless=stateless):
            run.dropped = True  # it keeps its place among the running until it has been read again
            self._agenda.reload([run.pk])
        else:
            self._end(run, RunState.FAILED, reason, "timed_out")
        self._outgoing.order(Look())

    def halt_after_failure(self, run: Run) -> bool:
        """For `fail_fast`. Returns whether the run changed, and so must be read again."""
        journal, instances = self._journal, run.tasks.by_pk.values()
        spared = {each.pk for each in instances if each.task_id in run.tasks.graph.setups_of}
        if all(each.state in FINISHED_STATES for each in instances if each.pk not in spared):
            return False
        journal.flush(run)
        since = run.info.start_date or journal.now
        if failed := scheduling.failed_since(journal.read(), run.pk, since):
            conn = journal.write(run)
            reason = f"task `{failed}` {FAIL_FAST}"
            changes.halt(conn, changes.lock(conn, run.pk), reason, sparing=spared)
            self._outgoing.order(Look())
        return bool(failed)

    def close(self, run: Run) -> None:
        if run.tasks.unfinished:
            return
        if run.row.stop:
            stop = Stop(run.row.stop)
            word = "task_failure" if stop is Stop.FAILED else stop.value
            self._end(run, stop.state, run.row.stop_reason, word)
        elif failures := run.tasks.failures(halted=self._was_halted(run)):
            self._journal.flush(run)
            reason = scheduling.blame(self._journal.read(), failures)
            self._end(run, RunState.FAILED, reason, "task_failure")
        else:
            self._end(run, RunState.SUCCESS, None, "success")

    def _was_halted(self, run: Run) -> bool:
        return run.spec.fail_fast and changes.has_cut_short(self._journal.read(), run.row)

    def _end(self, run: Run, state: RunState, reason: str | None, word: str) -> None:
        """`word` is Airflow's, which a DAG's callback finds in `context["reason"]`."""
        journal, spec, failed = self._journal, run.spec, state is RunState.FAILED
        event = Event("failure" if failed else "success", word, run.pk)
        journal.change_run(run, state=state, reason=reason, end_date=journal.now)
        journal.flush(run)
        if spec.deadlines:
            deadlines.meet(journal.write(), run.pk)
        self._registry.forget_run(run.pk)
        if run.tasks.unfinished:
            self._deferrals.unwatch_run(run)
        if consumers := subscribers(event.kind, spec):
            outbox.publish(journal.write(), event, consumers)
            self._outgoing.order(Look())
        if observed.has_observers(spec.listeners):
            ended = replace(run.info, state=state, end_date=journal.now)
            observed.run_changed(journal.write(), spec.listeners, ended, word)
            self._outgoing.order(Look())
        has_rules = journal.read_once(alert_events.has_rules)
        if has_rules and alert_events.run_ended(journal.write(), run.pk, state, reason):
            self._outgoing.order(Look())
        ending = f"failed: {reason}" if failed else "succeeded"
        self._outgoing.report(f"Run {run.info.run_id} of {run.info.dag_id} {ending}.")
        most = self._registry.spec(run.dag).max_consecutive_failed_dag_runs
        if failed and most and scheduling.last_failures(journal.read(), run.dag.pk, most):
            why = f"its last {most} runs failed (max_consecutive_failed_dag_runs)"
            dags.set_paused(journal.write(), run.dag.pk, True, why)
            run.dag.row = dags.with_digests(journal.read(), [run.dag.pk])[0]
            self._agenda.reload(run.dag.running_pks())
