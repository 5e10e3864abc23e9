"""What the scheduler and its runner tell each other. All of it is a hint: the database decides."""

from __future__ import annotations

from datetime import datetime

from flowctl.spec.dag import Data
from flowctl.spec.jobs import AttemptJob, Done, Message, Result, ScheduleJob
from flowctl.spec.states import TaskState
from flowctl.spec.teams import Owner


class TaskChange(Data):
    """The columns of a task instance that a runner writes."""

    state: TaskState | None
    wake_at: datetime | None = None
    resume: str | None = None  # a sealed Resume
    skips: list[str] = []


class Ended(Data):
    """An attempt is over. There is no change if a clear or a mark took its task from it."""

    attempt_id: int
    run_pk: int
    ti_pk: int
    change: TaskChange | None


class News(Message):
    """From the runner, after a commit."""

    ended: list[Ended] = []
    released: list[int] = []  # attempts that gave up their slots


class Details(Data):
    """The columns of an attempt that its runner fills in."""

    started_at: datetime | None = None
    hostname: str | None = None
    pid: int | None = None
    rendered: str | None = None


class Succeeded(Message):
    """From the runner, before any commit: store this together with what it lets start."""

    job: AttemptJob
    result: Result
    details: Details
    pushed: bool  # it may have stored XComs already


class Stored(Message):
    """The answer to `Succeeded`: the runner may forget these attempts."""

    attempt_ids: list[int]


class NotStored(Message):
    """The other answer: the scheduler's step failed, so the runner stores these results itself."""

    attempt_ids: list[int]


class DagCodeAnswer(Message):
    dag_id: str
    serial: int
    done: Done
    waits: str | None = None  # why the answer is still to come


class Launch(Message):
    job: AttemptJob
    resume: str | None = None
    refusal: str | None = None  # why it is to fail without being run
    may_retry: bool = False  # after that refusal
    owner: Owner | None = None  # of its source, for a worker, whose settings may not say


class WatchTrigger(Message):
    """Run the trigger of the deferred task that `job` describes."""

    job: AttemptJob
    resume: str


class ForgetTrigger(Message):
    attempt_id: int


class Reconcile(Message):
    """The database says that the runner holds these. It gives back those that never reached it."""

    attempt_ids: list[int]


class AskDagCode(Message):
    """For what only a DAG's own code can say: its ticks, run ids, partitions or placements."""

    serial: int
    job: ScheduleJob


class FolderRead(Message):
    """From the runner: the files that changed while no scheduler ran have been read."""


class WatchersDeclared(Message):
    """A DAG has new asset watchers."""


class Look(Message):
    """Callbacks may be due, or attempts may have been told to stop."""


class Materialize(Message):
    """A materialization has been made."""
