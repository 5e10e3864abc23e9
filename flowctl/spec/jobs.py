"""The work that a runner gives to a host, and what comes back."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from msgspec import field

from flowctl.spec.airflow_version import AirflowVersion, Basis, Choice
from flowctl.spec.code import Layout
from flowctl.spec.connection_types import ConnectionType
from flowctl.spec.dag import (
    AssetRef,
    DagSpec,
    Data,
    DeadlineSpec,
    Fixed,
    LoopSpec,
    Placement,
    TaskSpec,
)
from flowctl.spec.partitions import Answers, Questions
from flowctl.spec.questions import Question
from flowctl.spec.records import (
    AssetEventInfo,
    AssetUpdate,
    ConnectionInfo,
    Leftover,
    RunInfo,
    TaskInfo,
    Tick,
    XCom,
)
from flowctl.spec.states import RunType, TaskState

Kind = Literal[
    "success", "failure", "retry", "skipped", "sla_miss", "log",
    "deadline_unset", "deadline_missed", "on_kill",
    # Only listeners hear of these.
    "running", "asset_event", "new_assets", "new_import_error", "import_error",
    # Only alert rules hear of these.
    "approval", "lost", "check", "message",
]  # fmt: skip


class Message(Data, tag=True):
    """Anything that crosses a socket."""


class DagFile(Fixed, frozen=True):
    """`path` is relative to the dags folder, so that each machine finds its own copy, or absolute.

    A zip archive is one file.
    """

    path: str
    airflow_version: AirflowVersion
    snapshot: str | None = None  # with none, the folder is read as it is
    # The key of a snapshot in which all that the file is known to use was the same.
    read_in: int | None = None
    live: tuple[str, ...] = ()  # the snapshot's files that the run itself has written
    layout: Layout | None = None  # filled in by the runner


class Resume(Data):
    """How to go on with a try that gave up its process. Stored encrypted."""

    # "poke" is a built-in sensor in poke mode: like "reschedule", but still the same execution,
    # so execution_timeout runs on and on_execute_callback does not fire again. If either has a
    # trigger, the task has no `wake_at`, and pokes next when that fires.
    kind: Literal["defer", "reschedule", "poke", "input"]
    count: int = 1  # how often this try has left so far
    method: str = ""
    kwargs: str = "{}"  # JSON
    trigger: str = ""  # the trigger's class path
    trigger_kwargs: str = "{}"  # JSON
    is_own_trigger: bool = False  # its class is in the user's code, and not in a library
    event: str | None = None  # JSON, once the trigger has fired
    error: str | None = None  # why the trigger ended with no event
    # With neither an event nor an error, a resumed deferral has timed out.
    secrets: list[str] = []  # filled in by the runner, so that masking carries over


class AttemptJob(Message):
    attempt_id: int
    file: DagFile
    run: RunInfo
    ti: TaskInfo
    task: TaskSpec
    resume: Resume | None = None
    map_length: int | None = None  # how many instances a mapped task has in this run
    tasks_left: int = 1  # in its run, roughly, and itself included
    process_tag: str = ""  # the runner's name for this attempt's processes
    listeners: list[str] = []  # as in `DagSpec`
    may_watch: bool = False  # a sensor may leave the looking between its pokes to a trigger
    loop: LoopSpec | None = None  # as its run has it, which newer code may not


class Started(Message):
    """Sent once templates are rendered, and only if there is something to show."""

    rendered: str | None = None  # a JSON object of template fields; the runner masks it
    map_label: str | None = None


class RestartClock(Message):
    """Has `execution_timeout` begin again, `extra` seconds from now: listeners do not count."""

    extra: float = 0


class Retrying(Message):
    """The try has failed, and its result will follow once `on_retry_callback` has returned."""


class Result(Message):
    """How an attempt ended. A failure becomes a retry in the runner, if tries are left."""

    state: TaskState  # success, failed, skipped, deferred, awaiting_input or up_for_reschedule
    reason: str | None = None  # one line: "ValueError: no rows (sales.py:14)", or what it waits for
    may_retry: bool = True
    xcoms: list[XCom] = []  # the return value, committed with the state
    skip: list[str] = []  # tasks that a branch or a short circuit rules out
    repeats: bool = False  # a loop's gate asks for another iteration
    assets: list[AssetUpdate] = []
    resume: Resume | None = None
    wake_at: datetime | None = None  # the next poke or try, or the deferral's timeout
    question: Question | None = None  # with awaiting_input
    links: dict[str, str] = {}
    map_label: str | None = None
    # "done": the host has already run the callback for this ending, or there is none.
    # "next": it runs it once the result is committed; if it dies first, another host does.
    # "due": it cannot run it, so another host must.
    callback: Literal["done", "next", "due"] = "done"
    tells_listeners: bool = False  # once the result is committed, after any callback
    is_alone: bool = False  # its process has one thread, and has never had a child
    cpu_seconds: float | None = None
    peak_memory: int | None = None  # bytes

    @property
    def goes_on(self) -> bool:
        """Whether its process has more to do once this is committed."""
        return self.callback == "next" or self.tells_listeners


def lost_result(reason: str) -> Result:
    """For an attempt that gave none. One that may have begun fails: a repeat might not be safe."""
    return Result(state=TaskState.FAILED, reason=reason, callback="due")


class CallbackJob(Message):
    """A task's callback when `ti` is set, or else the DAG's."""

    file: DagFile
    event: Kind
    run: RunInfo
    reason: str
    ti: TaskInfo | None = None  # for "sla_miss", the late task


class Facts(Data):
    """What a listener is told of an event, as it was at the time."""

    run: RunInfo | None = None  # without its conf
    ti: TaskInfo | None = None
    is_marked: bool = False  # the task's state was set from outside
    asset_event: AssetEventInfo | None = None
    assets: list[AssetRef] = []
    filename: str = ""
    deadline_pk: int = 0  # for a deadline's own events
    resume: str = ""  # sealed; it describes the trigger whose `on_kill` is owed


class ListenerJob(CallbackJob):
    """Has listeners told of an event of a run."""

    facts: Facts = field(default_factory=Facts)


class DeadlineJob(CallbackJob):
    """Has the time of a run's deadline worked out, or its callback called."""

    alert: DeadlineSpec | None = None
    place: int = 0  # among its DAG's alerts
    reference_time: datetime | None = None
    context: str = "{}"  # JSON, for the callback


class NoticeJob(Message):
    """Has listeners told of an event that belongs to no run."""

    event: Kind
    reason: str
    facts: Facts


class MailJob(Message):
    event: str  # "failure", "retry" or "sla_miss"
    to: list[str]
    run: RunInfo
    ti: TaskInfo
    reason: str
    log_tail: str


class TicksJob(Message):
    """Asks a custom timetable for the ticks after `last`, at most `limit` of them."""

    file: DagFile
    dag_id: str
    last: Tick | None
    earliest: datetime | None
    latest: datetime | None
    catchup: bool
    limit: int = 1
    run_type: RunType = RunType.SCHEDULED  # for the ticks' run ids
    by_partition: bool = False  # the two dates are partition dates


class PartitionsJob(Message):
    """Asks a schedule's mappers, of which a user wrote some."""

    file: DagFile
    dag_id: str
    asked: Questions
    most_keys: int = 0  # that one event may map to, unless its mapper says


class RunIdJob(Message):
    """Asks a timetable to name a run that is being started by hand."""

    file: DagFile
    dag_id: str
    run: RunInfo


class PlacementJob(Message):
    """Asks weight strategies and `task_instance_mutation_hook` about some tries of one run."""

    file: DagFile
    dag_id: str
    run: RunInfo
    tries: list[tuple[TaskInfo, Placement]]  # each with what it would have without them


ScheduleJob = TicksJob | PartitionsJob | RunIdJob | PlacementJob


class ConnectionTypesJob(Message):
    """Asks what the installed providers say of their connections' forms."""


class ConnectionTestJob(Message):
    """Has a connection's hook try it."""

    connection: ConnectionInfo


class RemoteLog(Data):
    ti: TaskInfo  # with the number of the try
    file: str


class RemoteLogsJob(Message):
    """Uploads some logs from their files, or fetches one into its file if the store has it."""

    folder: str  # a private one to work in
    uploads: list[RemoteLog] = []
    fetch: RemoteLog | None = None


class PurgeJob(Message):
    """Has the XCom backend delete these."""

    leftovers: list[Leftover]


class ToRender(Data):
    attempt: AttemptJob
    fields: list[str]


class RenderJob(Message):
    """Asks for the templates of some tasks of one file's DAGs, filled in."""

    file: DagFile
    tasks: list[ToRender]


class RenderedField(Data):
    json: str = "null"  # with null for each object, if it is not plain
    text: str = "None"  # as Python prints it
    is_plain: bool = True
    uses_clock: bool = False  # or chance


class Rendering(Message):
    """Sent for each task of a `RenderJob` in turn. It is not masked."""

    fields: dict[str, RenderedField] = {}
    error: str | None = None


class Done(Message):
    """The end of any job but an attempt or a parse."""

    error: str | None = None
    lost: bool = False  # through no fault of its own, so it is worth repeating
    outage: bool = False  # what comes after it would fail too
    killed: bool = False  # by a signal
    ticks: list[Tick] = []
    run_id: str | None = None
    placements: list[Placement] = []
    answers: Answers | None = None
    deadline_time: datetime | None = None
    connection_types: list[ConnectionType] = []
    # A mail's recipients that lack it while others have it, or other items that failed, and why.
    refused: dict[str, str] = {}


class ParseJob(Message):
    path: str
    check: bool = False  # also look for what only `flowctl check` reports
    stored: Choice | None = None  # the version that the file's DAGs have


class Parsed(Message):
    """A file with an error still lists the DAGs that were sound."""

    dags: list[DagSpec] = []
    rejected: list[str] = []  # the ids of the DAGs that were not
    refused: list[str] = []  # those among them that a policy ruled out
    ran_through: bool = False  # its top level did, so a DAG that it does not list has left it
    airflow_version: AirflowVersion = 2
    version_reason: str = ""
    version_basis: Basis = "stated"
    version_is_guess: bool = False  # nothing was stated or stored
    version_doubt: str = ""  # what a wrong guess would change, and the statement to make
    source: str = ""
    error: str | None = None  # "dags/sales.py:14: task 'load' has no argument 'retry'. ..."
    traceback: str | None = None  # the user's frames only
    listeners: list[str] = []  # as in `DagSpec`
    warnings: list[str] = []  # each in the same "file:line: text" form
    # Only for `check`: what the file names, by kind: "pool", "connection" and "variable", and if
    # they are absent "provider", "package", and "module" for one whose package is not known.
    needs: dict[str, list[str]] = {}
    folder_needs: dict[str, list[str]] = {}  # by DAG: what it needs there that no snapshot has


class Watch(Message):
    """Tells the trigger host to run a deferred task's trigger. `key` is the attempt's id."""

    key: int
    file: DagFile
    run: RunInfo
    ti: TaskInfo
    resume: Resume


class Unwatch(Message):
    key: int


class Fired(Message):
    """From the trigger host: the trigger's event, or why there will be none."""

    key: int
    event: str | None = None  # JSON
    error: str | None = None


class TriggerLog(Message):
    """From the trigger host: text for the deferred task's log."""

    key: int
    text: str
