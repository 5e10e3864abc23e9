"""One sentence on why a DAG, a run or a task is where it is. It names what is in the way."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, tzinfo

from flowctl.actions import backlog, watchers
from flowctl.actions.why_failed import Failures, ended
from flowctl.config import executors, settings
from flowctl.models.columns import now
from flowctl.models.queries import assets, attempts, backfills, dags, pools, services
from flowctl.models.queries import tasks as task_queries
from flowctl.models.queries.attempts import ATTEMPTS
from flowctl.models.queries.dags import DagRecord
from flowctl.models.queries.partition_waits import WAITS
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.run_parts import StoredParts
from flowctl.models.queries.runs import RUNS, RunRecord
from flowctl.models.queries.services import LeaseRecord, RunnerRecord
from flowctl.models.queries.tasks import TaskRecord
from flowctl.models.transitions.backfills import CANCELLED
from flowctl.rules import asset_conditions, loops, reasons, wording
from flowctl.rules.upstream_reasons import Waits
from flowctl.spec.dag import Schedule
from flowctl.spec.import_pauses import UNTIL_IMPORTED
from flowctl.spec.scope import ALL_DAGS
from flowctl.spec.states import ACTIVE_RUN_STATES, FINISHED_STATES, RunState, TaskState

_NO_SCHEDULER = "no scheduler is running (start one with `flowctl scheduler`)"
# The task that best explains a run that has not ended: what is stuck, before what is working.
_TELLING = (
    TaskState.AWAITING_INPUT,
    TaskState.SCHEDULED,
    TaskState.QUEUED,
    TaskState.UP_FOR_RETRY,
    TaskState.UP_FOR_RESCHEDULE,
    TaskState.DEFERRED,
    TaskState.RUNNING,
    None,
)
_ENDINGS = {
    TaskState.SUCCESS: "succeeded",
    TaskState.FAILED: "failed",
    TaskState.SKIPPED: "was skipped",
    TaskState.UPSTREAM_FAILED: "did not run",
    TaskState.REMOVED: "was removed",
}


class Why:
    """One instance serves a whole list, and remembers what it read."""

    def __init__(self, reader: Reader, zone: tzinfo = UTC, failed_runs: Iterable[int] = ()) -> None:
        """Naming a list's `failed_runs` beforehand reads all their failures at once."""
        self._reader = reader
        self._moment = functools.partial(wording.moment, zone=zone)
        self._failures = Failures(reader, failed_runs)
        self._running = functools.cache(self._read_running)
        self._dag = functools.cache(lambda dag_id: dags.get(reader, dag_id))
        self._run = functools.cache(lambda pk: RUNS.rows(reader, {"id": pk})[0])
        self._telling = functools.cache(
            lambda run: task_queries.first_by_state(reader, run, _TELLING)
        )
        self._waits = functools.cache(self._read_waits)
        self._pool_wait = functools.cache(self._read_pool)

    def expect_failures(self, run_pks: Iterable[int]) -> None:
        """More `failed_runs`."""
        self._failures.expect(run_pks)

    def dag(self, dag: DagRecord) -> str:
        """When its next run comes, or why none does."""
        return _sentence(f"DAG {dag.dag_id} {self._dag_status(dag)}")

    def run(self, run: RunRecord) -> str:
        return _sentence(f"Run {run.run_id} {self._run_status(run)}")

    def task(self, task: TaskRecord) -> str:
        return _sentence(f"Task {self._task_clause(task)}")

    def mapped(self, run: RunRecord, task_id: str, iteration: int | None = None) -> str:
        """All the instances of one task, through the one that says most."""
        groups = task_queries.grouped(self._reader, run, task_id, iteration)
        groups = [group for group in groups if not loops.is_withdrawn(group)] or groups
        states = TaskState.FAILED, *_TELLING
        if telling := [group for group in groups if group.state in states]:
            chosen = min(telling, key=lambda group: states.index(group.state))
        else:
            chosen = max(groups, key=lambda group: group.iteration)
        task = task_queries.get(self._reader, run, task_id, chosen.map_index, chosen.iteration)
        if (total := sum(group.size for group in groups)) == 1:
            return self.task(task)
        alike = sum(group.size for group in groups if group.state == chosen.state)
        return f"{self.task(task)[:-1]} ({alike:,} of its {total:,} instances are in that state)."

    def telling_task(self, run: RunRecord) -> TaskRecord | None:
        """The one through which a run is explained, if it is through one."""
        if run.state == RunState.FAILED:
            failed = self._failures.of_run(run.id)
            # A run that was stopped gave its own reason to its tasks.
            if run.stop or any(task.reason == run.reason for task in failed):
                return None
            return min(failed, key=ended, default=None)
        if run.state != RunState.RUNNING or self.run_wait(run):
            return None
        return self._telling(run)

    @functools.cached_property
    def _lease(self) -> LeaseRecord:
        return services.lease(self._reader)

    def _scheduler_wait(self, for_backfill: bool = False) -> str | None:
        lease = self._lease
        return (
            _NO_SCHEDULER if lease.expired or (lease.backfills_only and not for_backfill) else None
        )

    def _dag_wait(
        self, dag: DagRecord, for_backfill: bool = False, stopped: bool = False
    ) -> str | None:
        """What holds back everything in a DAG."""
        waits = []
        if dag.is_stale:
            if dag.import_error:
                return f"its file has an import error: {dag.import_error}"
            return f"{dag.path} is gone or no longer defines the DAG"
        if dag.is_paused and not (for_backfill or stopped):
            cause = f", since {dag.pause_reason}" if dag.pause_reason else ""
            is_premature = dag.pause_reason in UNTIL_IMPORTED
            hint = "" if is_premature else f" (`flowctl dags unpause {dag.dag_id}`)"
            waits.append(f"{reasons.PAUSED}{cause}{hint}")
        if absent := self._scheduler_wait(for_backfill):
            waits.append(absent)
        if dag.error and not waits:
            return f"the scheduler cannot handle the DAG: {dag.error}"
        return ", and ".join(waits) or None

    def _dag_status(self, dag: DagRecord) -> str:
        schedule = dag.schedule
        timetable = schedule.timetable
        if timetable.kind == "never" and not schedule.assets and not dag.is_stale:
            paused = ", and it is paused" if dag.is_paused else ""
            return f"has no schedule, so it runs only when it is triggered{paused}"
        if wait := self._dag_wait(dag):
            return f"gets no new run: {wait}"
        due = dag.next_run_after
        if due is None and timetable.kind != "custom":
            tick = backlog.upcoming(schedule, dag.last_tick, now())
            due = tick.run_after if tick else None
        if due and due > now():
            status = f"is due to run at {self._moment(due)}{self._start_note(schedule)}"
            if condition := self._unmet_assets(dag):
                joint = "once there is also" if timetable.wait_for_assets else "or sooner on"
                return f"{status}, {joint} an update of {condition}"
            return status
        if wait := self._run_limit(dag):
            return f"gets no new run yet: {wait}"
        if timetable.keys_from == "assets":
            return self._partition_status(dag)
        if schedule.assets and (due is None or timetable.wait_for_assets):
            if condition := self._unmet_assets(dag):
                trouble = watchers.trouble(self._reader, dag.id) or self._keyed_events(dag)
                return f"waits for an update of {condition}" + (
                    f", but {trouble}" if trouble else ""
                )
        elif due is None:
            if schedule.end_date:
                return f"gets no more runs: its end_date is {self._moment(schedule.end_date)}"
            return f"gets no more runs: its schedule, {timetable.summary}, asks for no other"
        return "is due, and is about to get a run"

    def _keyed_events(self, dag: DagRecord) -> str | None:
        if not (names := assets.last_keyed(self._reader, dag.id)):
            return None
        return (
            f"events of {wording.some(names)} have partition keys, "
            "so they start only a DAG with a PartitionedAssetTimetable"
        )

    def _partition_status(self, dag: DagRecord) -> str:
        assert dag.schedule.assets
        oldest = WAITS.rows(self._reader, {"dag_pk": dag.id}, limit=2)
        if not oldest:
            condition = asset_conditions.in_words(dag.schedule.assets)
            return f"waits for an update of {condition}, with a partition key"
        status = f"has a partition, {oldest[0].key}, that waits for {oldest[0].waits_for}"
        others = f" (for the others, see `flowctl partitions waiting {dag.dag_id}`)"
        return status + others if oldest[1:] else status

    def _unmet_assets(self, dag: DagRecord) -> str | None:
        """The DAG's asset condition in words, if it has one that is not met yet."""
        if not (condition := dag.schedule.assets):
            return None
        events = assets.pending(self._reader, dag.id, one_for=condition)
        is_met = asset_conditions.met(condition, events)
        return None if is_met else asset_conditions.in_words(condition, events)

    def _start_note(self, schedule: Schedule) -> str:
        if schedule.start_date and schedule.start_date > now():
            return f", since its start_date is {self._moment(schedule.start_date)}"
        return ", when its data interval ends" if schedule.timetable.data_intervals else ""

    def _read_running(self, dag: DagRecord) -> tuple[list[str], int]:
        """The runs that count against a DAG's max_active_runs, and that limit."""
        where = {"dag_pk": dag.id, "state": RunState.RUNNING, "backfill_pk": [None]}
        names = [run.run_id for run in RUNS.rows(self._reader, where, ["id"])]
        return names, dags.spec(self._reader, dag).max_active_runs

    def _run_limit(self, dag: DagRecord, run_id: str | None = None) -> str | None:
        names, limit = self._running(dag)
        # The run may have started since its row was read.
        if run_id in names or len(names) < limit:
            return None
        return reasons.run_limit(limit, wording.some(names))

    def standstill(self, run: RunRecord) -> str | None:
        """What keeps a run from going on until a person acts: a pause, a fault, no scheduler."""
        if run.state not in ACTIVE_RUN_STATES:
            return None
        stopped = bool(run.stop) and run.state == RunState.RUNNING
        return self._dag_wait(self._dag(run.dag_id), bool(run.backfill_pk), stopped)

    def run_wait(self, run: RunRecord) -> str | None:
        """What holds back everything in a run."""
        if wait := self.standstill(run):
            return wait
        if run.state != RunState.QUEUED:
            return None
        if run.run_after > now():
            return reasons.not_due(self._moment(run.run_after))
        if not run.backfill_pk:
            return self._run_limit(self._dag(run.dag_id), run.run_id) or run.reason or None
        backfill = backfills.get(self._reader, run.backfill_pk)
        if backfill.is_paused:
            return reasons.backfill_paused(backfill.id)
        return reasons.backfill_limit(backfill.id, backfill.max_active_runs)

    def _run_status(self, run: RunRecord) -> str:
        if run.state == RunState.SUCCESS:
            return _because("succeeded", run.reason)
        if run.state == RunState.FAILED and run.backfill_pk and not run.start_date:
            return _because("did not run", run.reason)
        if run.outcome == CANCELLED:
            return _because("was stopped", run.reason)
        if run.state == RunState.FAILED:
            if not (first := self.telling_task(run)):
                return _because("failed", run.reason)
            more = len(self._failures.of_run(run.id)) - 1
            others = f" ({wording.count(more, 'other task')} failed too)" if more else ""
            return f"failed because task {self._task_clause(first)}{others}"
        if run.stop:
            ending = f"will end as {run.stop.state} ({run.stop_reason}) after its teardowns"
            return f"{ending}, and {self._progress(run)}"
        return self._progress(run)

    def _progress(self, run: RunRecord) -> str:
        if wait := self.run_wait(run):
            return f"is waiting: {wait}"
        if run.state == RunState.QUEUED:
            return "is about to start"
        if not (telling := self.telling_task(run)):
            return "is ending"
        clause = f"task {self._task_clause(telling)}"
        return clause if run.stop else f"is under way, and {clause}"

    def _task_clause(self, task: TaskRecord) -> str:
        return f"{task.name} {self._task_status(task)}"

    def _task_status(self, task: TaskRecord) -> str:
        state = task.state
        if state == TaskState.UPSTREAM_FAILED and (cause := self._failures.above(task)):
            return f"did not run, since upstream task {self._task_clause(cause)}"
        if state in FINISHED_STATES:
            return _because(_ENDINGS[state], task.reason)
        if state == TaskState.RUNNING:
            return _because(
                f"has been running since {self._moment(task.start_date or now())}", task.reason
            )
        run = self._run(task.run_pk)
        if run.state not in ACTIVE_RUN_STATES:
            return _because(f"will not run, since its run has ended as {run.outcome}", run.reason)
        if state == TaskState.QUEUED:
            return _because("is queued", self._worker_wait(task) or task.reason)
        if wait := self.run_wait(run):
            return f"is waiting: {wait}"
        at = f" at {self._moment(task.wake_at)}" if task.wake_at else ""
        if state == TaskState.UP_FOR_RETRY:
            return _because(f"will be retried{at}, since try {task.try_number} failed", task.reason)
        if state == TaskState.UP_FOR_RESCHEDULE:
            return _because(f"will check again{at}", task.reason)
        if state == TaskState.AWAITING_INPUT:
            until = f", until {self._moment(task.wake_at)}" if task.wake_at else ""
            return f"is {task.reason}{until}"
        if state == TaskState.DEFERRED:
            return _because("is deferred", task.reason)
        if state == TaskState.SCHEDULED:
            wait = self._pool_wait(task.pool, task.pool_slots) or task.reason
        else:
            wait = self._waits(run.id).upstream(task.task_id, task.map_index, task.iteration)
            wait = wait or task.reason or self._old_attempt(task)
        if wait and wait.startswith("waiting "):
            return f"is {wait}"
        return _because("is waiting", wait) if wait else "is about to start"

    def _read_waits(self, run_pk: int) -> Waits:
        spec = dags.spec_at(self._reader, self._run(run_pk).version_pk)
        return Waits(spec, StoredParts(self._reader, run_pk))

    def _old_attempt(self, task: TaskRecord) -> str | None:
        live = attempts.is_live(self._reader, task.id)
        return "its previous attempt is being stopped" if live else None

    def _read_pool(self, name: str, needed: int) -> str | None:
        pool = pools.find(self._reader.within(ALL_DAGS), name)  # it is named by a task of theirs
        if pool is None:
            return reasons.pool_lacks_room(name, None, needed)
        if pool.slots < 0:
            return None
        if needed > pool.slots:
            return reasons.pool_lacks_room(name, pool.slots, needed)
        holders = every = pools.holders(self._reader, pool)
        if not self._reader.scope.has_all_dags:
            every = pools.holders(self._reader.within(ALL_DAGS), pool)
        used = sum(holder.pool_slots for holder in every)
        if used + needed <= pool.slots:
            return None
        names = wording.some([f"{each.dag_id}.{each.name} in {each.run_id}" for each in holders])
        if (unseen := len(every) - len(holders)) > 0:
            others = f"{wording.count(unseen, 'task')} of DAGs that you may not see"
            names = f"{names}, and by {others}" if names else others
        return f"{reasons.pool_lacks_room(name, pool.slots, needed, used)}, held by {names}"

    @functools.cached_property
    def _workers(self) -> list[RunnerRecord]:
        lease = settings.current().seconds("scheduler", "runner_lease")
        return [row for row in services.workers(self._reader) if row.silence < lease]

    @functools.cached_property
    def _held(self) -> Counter[str | None]:
        return attempts.by_runner(self._reader.within(ALL_DAGS), holds_slot=True)

    def _worker_wait(self, task: TaskRecord) -> str | None:
        attempt = ATTEMPTS.first(self._reader, {"id": task.attempt_pk})
        if attempt and attempt.runner_id:
            return self._scheduler_wait(for_backfill=True) or "its process is starting"
        if attempt and attempt.executor == executors.KUBERNETES:  # its reason follows its pod
            return self._scheduler_wait(for_backfill=True)
        workers = [row for row in self._workers if task.queue in row.queues]
        if any(self._held[worker.id] < (worker.concurrency or 1) for worker in workers):
            return f"a worker of queue `{task.queue}` is free, but the broker has yet to deliver it"
        if workers:
            names = wording.some([worker.hostname for worker in workers])
            return f"the workers of queue `{task.queue}` ({names}) are busy"
        start = f"`flowctl celery worker -q {task.queue}`"
        return f"no worker listens to queue `{task.queue}` (start one with {start})"


def _because(status: str, reason: str | None) -> str:
    return f"{status}: {reason.rstrip('.')}" if reason else status


def _sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."
