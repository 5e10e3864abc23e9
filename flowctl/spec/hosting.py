"""The messages that start, prepare and end host processes."""

from __future__ import annotations

from msgspec import Raw, Struct

from flowctl.spec.footprint import Footprint
from flowctl.spec.jobs import DagFile, Message, Parsed, Result

# In the environment of an attempt's processes, so that strays can be found.
ATTEMPT_VARIABLE = "FLOWCTL_ATTEMPT"

MOST_FORKS = 8  # in one message
LONGEST_BLOCK = 60.0  # seconds for which a trigger may keep its event loop from turning


def process_tag(runner_id: str, attempt_pk: int) -> str:
    return f"{runner_id}.{attempt_pk}"


class Fork(Message):
    """Comes with a socket and an output pipe for each child. Each gets a `Forked`."""

    count: int = 1


class Forked(Message):
    pid: int | None
    error: str | None = None
    errno: int | None = None


class Exited(Message):
    pid: int
    code: int | None  # negative for a signal; None if its parent is gone too
    cpu_seconds: float | None = None
    peak_memory: int | None = None


class Retire(Message):
    pass


class Preload(Message):
    modules: list[str]


class ImportFirst(Message):
    """To a template's fork, for `FirstImports.modules`. The reply is `Preloaded`."""

    modules: tuple[str, ...]


class Preloaded(Message):
    """Only a process with one thread may be forked."""

    forkable: bool


class Load(Message):
    """Run a file's top level now, ahead of a job for this DAG and task."""

    file: DagFile
    dag_id: str | None = None
    task_id: str | None = None


class FirstImports(Struct):
    """The libraries that these tasks, each a DAG's id and its own, begin by importing."""

    modules: tuple[str, ...]  # `a:b` stands for `from a import b`
    tasks: set[tuple[str, str]]


class Loaded(Message):
    footprint: Footprint
    first_imports: list[FirstImports] = []


class HooksImported(Message):
    """An attempt had to import these providers' modules for the hooks of its connections."""

    modules: list[str]


class ParseReply(Message):
    """The reply to a ParseJob."""

    parsed: Parsed
    footprint: Footprint


class TimeLimit(Message):
    """What `get_dagbag_import_timeout` allows the top level that is about to run. 0 is no limit."""

    seconds: float


class Running(Message):
    """The top level has run, so its time limit no longer applies."""


class NotLoaded(Message):
    """The reply to an AttemptJob whose task the file does not yield. Nothing of it has run."""

    error: str
    may_retry: bool = True


class Exiting(Message):
    """The task has ended, and its threads and exit handlers get a limited time.

    The result is sent again when they are done. It stands even if they never are.
    """

    result: Result


class Committed(Message):
    """The result is stored. `current` is False if a clear or a mark came first."""

    current: bool


class ServeTriggers(Message):
    file: DagFile | None = None  # one of those whose code all of its triggers come from


class Responsive(Message):
    """From a trigger host, every second that its event loop turns."""

    is_busy: bool = False  # some trigger loads, runs or is being cleaned up


class TriggerNotLoaded(Message):
    """From a trigger host: the trigger's class cannot be had, so it is no longer watched."""

    key: int
    error: str


class PodJob(Message):
    """Asks for the draft of a task's pod. The host stays for more of these, with the same code."""

    file: DagFile
    template: str  # JSON
    template_file: str | None  # the task's own, which takes its place
    layers: str  # JSON


class PodDraft(Message):
    pod: str = "{}"  # JSON
    error: str | None = None


class Answer(Message):
    value: Raw = Raw(b"\xc0")  # MessagePack, of the request's reply type
    error: str | None = None  # the name of a class in spec.errors
    text: str = ""
