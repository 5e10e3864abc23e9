"""Collects the scheduler's decisions, and writes those of one step in one transaction."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, TypeVar

from flowctl.models import row_writes
from flowctl.models.database import Conn, Database, pipeline_of
from flowctl.models.transitions import dags, scheduling
from flowctl.rules.run_graph import Instance
from flowctl.scheduler.state.records import Dag, Run
from flowctl.spec.records import Tick
from flowctl.spec.states import FINISHED_STATES, TaskState

T = TypeVar("T")

_MOST_RUNS = 32  # in one step, since each takes statements of its own
_WARY_FOR = timedelta(minutes=5)


@dataclass
class _Pending:
    values: dict[str, Any] = field(default_factory=dict)
    was: dict[Instance, TaskState | None] = field(default_factory=dict)
    attempts: dict[Instance, dict[str, Any]] = field(default_factory=dict)


class Journal:
    """The scheduler's one way to the database. `now` is the time at which the step began."""

    def __init__(self, db: Database, term: int, clock: Callable[[], datetime]) -> None:
        self._db, self._term, self.clock = db, term, clock
        self._pending: dict[Run, _Pending] = defaultdict(_Pending)
        self._stack = ExitStack()
        self._conn: Conn | None = None
        self._writing = self._checked = False
        self._locked: set[Run] = set()
        self.now = datetime.min
        self._explained: dict[Instance, Run] = {}  # outlives a step that fails
        self._plans: dict[int, Tick | None] = {}
        self._answers: dict[Hashable, Any] = {}
        self.steps = 0
        self.round_trip: float | None = None  # seconds, of its quickest commit
        self._culprit: int | None = None
        self.touched: set[int] = set()  # the DAGs that the step has worked on
        self._wary_until: datetime | None = None
        self._holds_writes = False

    @property
    def culprit(self) -> int | None:
        """The DAG that is being worked on. Set it before changing what is remembered of one."""
        return self._culprit

    @culprit.setter
    def culprit(self, dag_pk: int | None) -> None:
        self._culprit = dag_pk
        if dag_pk is not None:
            self.touched.add(dag_pk)

    @property
    def is_full(self) -> bool:
        return len(self._pending) >= _MOST_RUNS

    @contextmanager
    def step(self) -> Iterator[None]:
        self.now, self.culprit = self.clock(), None
        self._conn, self._writing, self._checked = None, False, False
        self._holds_writes = False
        self._locked.clear()
        self._pending.clear()
        self._plans, self._answers = {}, {}
        self.steps += 1
        self.touched = set()
        with self._stack:
            yield
            self.flush()
            self.culprit = None
            self._write_reasons()
            if self._plans:
                dags.show_plans(self.write(), self._plans)
            began = time.monotonic()
        if self._writing:
            self.round_trip = min(self.round_trip or math.inf, time.monotonic() - began)
        self._explained.clear()

    def grow_wary(self) -> bool:
        """After a fault of the database. True if it may have been in any of the step's writes.

        For a while each is then sent by itself, so that the next fault has the right culprit.
        """
        self._wary_until = self.now + _WARY_FOR
        return self._holds_writes

    def forget(self) -> None:
        """Drop the reasons that a failed step left to be written, and what is known of the link."""
        self.round_trip = None
        self._explained.clear()

    def read(self) -> Conn:
        """Sees nothing that is still pending."""
        self._conn = self._conn or self._stack.enter_context(self._db.read())
        return self._conn

    def read_once(self, query: Callable[..., T], *keys: Hashable) -> T:
        """For what no step writes. The answer is newer than the news that the step acts on."""
        if (query, keys) not in self._answers:
            self._answers[query, keys] = query(self.read(), *keys)
        answer: T = self._answers[query, keys]
        return answer

    def _begin(self) -> Conn:
        conn = self.read()
        if not self._writing:
            self._stack.enter_context(self._db.transaction(conn))
            self._writing = True
            if self._wary_until and self.now < self._wary_until:
                row_writes.stop_waiting(conn)
            else:
                self._holds_writes = pipeline_of(conn) is not None
        return conn

    def write(self, run: Run | None = None) -> Conn:
        """For a statement of the caller's own. With `run`, that run is written and locked first."""
        if run:
            self.change_run(run)
            self.flush(run)
        elif not self._checked:
            scheduling.check_term(self._begin(), self._term)
            self._checked = True
        return self._begin()

    def change_run(self, run: Run, **values: Any) -> None:
        self._pending[run].values |= values

    def change(
        self, run: Run, instance: Instance, state: TaskState | None, reason: str | None
    ) -> None:
        self._pending[run].was.setdefault(instance, instance.state)
        instance.state, instance.reason = state, reason

    def explain(self, run: Run, instance: Instance, reason: str) -> None:
        """Say why a scheduled task waits. One statement serves any number of runs."""
        instance.reason = reason
        if run not in self._pending or instance not in self._pending[run].was:
            self._explained[instance] = run

    def plan(self, dag: Dag, *, moved: bool) -> None:
        """Store its next run. Unless its last tick has `moved`, one statement serves all DAGs."""
        if moved:
            self._plans.pop(dag.pk, None)
            dags.set_plan(self.write(), dag.pk, dag.last, dag.upcoming)
        else:
            self._plans[dag.pk] = dag.upcoming

    def _write_reasons(self) -> None:
        alike = defaultdict(list)
        for instance, run in self._explained.items():
            if instance.state is TaskState.SCHEDULED and not run.dropped:
                alike[instance.reason].append(instance.pk)
        for reason, pks in alike.items():
            scheduling.explain_tasks(self.write(), pks, reason)

    def start(self, run: Run, instance: Instance, attempt: dict[str, Any]) -> None:
        """After the `change` that makes it running or queued."""
        self._pending[run].attempts[instance] = attempt

    def flush(self, only: Run | None = None) -> None:
        for run in [only] if only else list(self._pending):
            if pending := self._pending.pop(run, None):
                culprit, self.culprit = self.culprit, run.dag.pk
                self._write(self._begin(), run, pending)
                self.culprit = culprit

    def _write(self, conn: Conn, run: Run, pending: _Pending) -> None:
        if pending.values or run not in self._locked:
            scheduling.write_run(conn, self._term, run.pk, run.row.revision, pending.values)
            self._locked.add(run)
        self._checked = True
        alike: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        starts = []
        for each, was in pending.was.items():
            if each in pending.attempts:
                starts.append(self._started(each, was))
            else:
                alike[was, each.state, each.reason, each.ready_at].append(each.pk)
        for (was, state, reason, ready_at), pks in alike.items():
            values = {"state": state, "reason": reason, "ready_at": ready_at, "wake_at": None}
            if state in FINISHED_STATES:
                values |= {"start_date": self.now, "end_date": self.now, "resume": None}
            scheduling.move(conn, pks, was, values)
        if starts:
            scheduling.start(conn, starts, list(pending.attempts.values()))
            again = [
                each.pk for each in pending.attempts if each.try_number > 1 and not each.resume
            ]
            scheduling.forget_xcoms(conn, again)

    def _started(self, instance: Instance, was: TaskState | None) -> dict[str, Any]:
        return {
            "pk": instance.pk,
            "was": was or "",
            "state": instance.state,
            "reason": instance.reason,
            "try_number": instance.try_number,
            "attempt_pk": instance.attempt_pk,
            "ready_at": instance.ready_at,
            "start_date": instance.start_date,
            "end_date": None,
            "wake_at": None,
            "updated_at": self.now,
        }
