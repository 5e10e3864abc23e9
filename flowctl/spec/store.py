"""The Store: all that a runner asks of the database, as operations on messages.

Every operation is safe to repeat, since its reply may be lost after its commit. Each waits through
an outage, and raises one of `spec.errors` for any other fault.
"""

from __future__ import annotations

from datetime import datetime
from typing import Any, Protocol

from msgspec import UNSET, UnsetType

from flowctl.spec.code import Manifest
from flowctl.spec.dag import Data
from flowctl.spec.jobs import AttemptJob, Fired, Result, Resume
from flowctl.spec.progress import Details, Launch, News
from flowctl.spec.requests import AnyRequest


class RunnerId(Data):
    id: str


class Registration(Data):
    runner_id: str
    hostname: str
    pid: int
    queues: list[str] | None
    concurrency: int


class Renewed(Data):
    is_known: bool  # False once the runner has been given up for lost
    schedulers: list[str] = []  # the ids of the runners and standbys that are not workers


class Claim(Data):
    runner_id: str
    hostname: str
    attempt_id: int
    queues: list[str] | None  # None accepts any


class Claimed(Data):
    is_known: bool
    launch: Launch | None = None  # None if another has the attempt, or it is no longer wanted


class Held(Data):
    """A runner's live attempts."""

    stops: dict[int, str | None]  # each, with the reason to stop it if there is one
    with_slots: set[int]
    pause: float = 0  # the least seconds before it asks again, where many runners ask


class Sealed(Data):
    resume: str
    attempt_id: int = 0  # that goes on with it


class Report(Data):
    """What is worth showing of an attempt that is still running."""

    job: AttemptJob
    details: Details | None = None
    waiting_for: str | UnsetType | None = UNSET


class Ask(Data):
    """A request of user code. If it is `fenced`, it writes only while its attempt is current."""

    request: AnyRequest
    job: AttemptJob | None = None
    fenced: bool = False
    path: str | None = None  # of the DAG file whose code asks. With no job, it decides the team


class Reply(Data):
    value: Any = None  # of the request's reply type
    secrets: list[str] = []  # in the value, where only the database could tell


class Secrets(Data):
    """Those in a conf or an extra, or else in the XComs that a task has already pushed."""

    secrets: list[str]
    task: int | None = None  # the key of the one that knows them
    in_xcoms: bool = False


class VariableDigests(Data):
    digests: dict[str, str]  # as in a Footprint
    job: AttemptJob | None = None  # that would share the top level


class LogChunk(Data):
    ti_pk: int
    try_number: int
    token: str  # tells a repeat from another chunk with the same bytes
    data: bytes


class Change(Data, kw_only=True):
    """A change to an attempt that the scheduler must hear of."""

    job: AttemptJob
    via_inbox: bool = True  # or else the runner passes the news on itself


class Pause(Change, kw_only=True):
    reason: str
    until: datetime
    most_waiting: int | None = None  # it is refused if this many other processes wait


class Finish(Change, kw_only=True):
    result: Result
    details: Details | None = None
    runner_id: str | None = None  # which calls the callback, if the result says that it is next
    # Only with a plain success: the end of its log, which so needs no commit of its own.
    log: LogChunk | None = None


class Fire(Change, kw_only=True):
    resume: Resume
    fired: Fired


class Recorded(Data):
    news: News
    alerts_due: bool = False  # a hint, which a repeat always gives


class Postponement(Data):
    job: AttemptJob
    error: str  # of its DAG file
    most: float  # seconds for which its task may wait


class AttemptIds(Data):
    ids: list[int]


class InlineCallback(Data):
    """One that an attempt's own process calls, once its result is stored."""

    runner_id: str
    attempt_id: int
    called: bool = False  # if it ends without, another process must call it
    told: bool = False  # the same, for listeners


class Digests(Data):
    digests: list[str]
    snapshot: str = ""  # that has them


class Contents(Data):
    """The first of the files that were asked for. One that has been purged is None."""

    files: dict[str, bytes | None]


class SnapshotId(Data):
    digest: str


class HostStore(Protocol):
    """The part that serves user code. A trial, and a check with no database, have their own."""

    async def answer(self, message: Ask) -> Reply:
        """Read or write what a host has asked for."""

    async def keep_secrets(self, message: Secrets) -> None:
        """See that secrets which are stored inside other values stay hidden."""


class CodeStore(Protocol):
    """The part that serves snapshots."""

    async def fetch_manifest(self, message: SnapshotId) -> Manifest:
        """List a snapshot's files."""

    async def fetch_files(self, message: Digests) -> Contents:
        """Read as many as make a reply of modest size, and at least one."""


class Store(HostStore, CodeStore, Protocol):
    async def register(self, message: Registration) -> None:
        """List a worker, and begin its lease."""

    async def renew(self, message: RunnerId) -> Renewed:
        """Extend a runner's lease."""

    async def unregister(self, message: RunnerId) -> None:
        """Sign a runner off, and free the alerts that it had claimed."""

    async def claim(self, message: Claim) -> Claimed:
        """Take a queued attempt, and renew the lease in the same commit."""

    async def held(self, message: RunnerId) -> Held:
        """List what a runner holds, which is how it learns of clears, marks and granted slots."""

    async def open_resume(self, message: Sealed) -> Resume:
        """Decrypt the state that a waiting task left."""

    async def variables_changed(self, message: VariableDigests) -> bool:
        """Whether any Variable that a top level read now has another value."""

    async def report(self, message: Report) -> None:
        """Store a running attempt's details, or what it waits for."""

    async def append_log(self, message: LogChunk) -> None:
        """Add to the log of a try."""

    async def pause(self, message: Pause) -> Recorded:
        """Release a sensor's slots until its next poke. The news is empty if that is refused."""

    async def finish(self, message: Finish) -> Recorded:
        """End an attempt, with all that its result causes."""

    async def fire(self, message: Fire) -> Recorded:
        """Make a deferred task ready to resume, now that its trigger has ended."""

    async def postpone(self, message: Postponement) -> bool:
        """Undo an attempt whose DAG file did not load. False if its task has waited enough."""

    async def give_back(self, message: AttemptIds) -> None:
        """Undo attempts that never began, at no cost in tries."""

    async def touch(self, message: Change) -> None:
        """Make the least write to an attempt and its task, to announce it or to test them."""

    async def may_call_back(self, message: InlineCallback) -> bool:
        """Whether the earlier callbacks of its run have been called."""

    async def end_callback(self, message: InlineCallback) -> None:
        """Settle the callback that an attempt's own process was to call."""
