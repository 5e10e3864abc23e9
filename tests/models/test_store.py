"""Every operation of the Store can cross a network, and can be sent twice."""

import json
from datetime import timedelta
from pathlib import Path
from typing import get_type_hints

import msgspec
import pytest
from msgspec import msgpack

from flowctl.app.trials.blocking import run_now, store_on
from flowctl.models.columns import now
from flowctl.models.schema.tables import attempt, metadata, task_instance
from flowctl.models.secrets import sealing, variables
from flowctl.models.transitions import approvals, attempts, services
from flowctl.models.transitions.code import blobs, snapshots
from flowctl.spec import requests as r
from flowctl.spec import store as m
from flowctl.spec.airflow_tables import RowChange
from flowctl.spec.code import digest_of
from flowctl.spec.dag import AssetRef, TaskSpec
from flowctl.spec.footprint import digest
from flowctl.spec.jobs import Fired, Result, Resume
from flowctl.spec.progress import Details
from flowctl.spec.questions import Question
from flowctl.spec.records import AssetUpdate, External, XCom
from flowctl.spec.states import RunState, TaskState

SECRET = "hunter2-hunter2"
READS = {
    "held",
    "open_resume",
    "variables_changed",
    "may_call_back",
    "fetch_manifest",
    "fetch_files",
}
CASES = {}


def case(operation):
    """Registers a function that readies the database and returns the message to send."""

    def register(make):
        CASES[make.__name__] = operation, make
        return make

    return register


@pytest.fixture
def job(bench):
    """A running attempt, whose task has a callback and a mail for its failure."""
    task = TaskSpec("a", callbacks=["failure"], email=["ops@example.invalid"])
    bench.define(task, "b", edges="a>b")
    bench.define("x", dag_id="other")
    bench.do(services.register, bench.id, 1)
    bench.do(variables.put, "token", SECRET)
    bench.trigger()
    yield bench.running.popitem()[1]
    bench.restart()  # its scheduler was not told of what the test changed


def send(bench, operation, message):
    """As a store on another machine would: nothing is shared but bytes."""
    hints = get_type_hints(getattr(m.Store, operation))
    received = msgpack.decode(msgpack.encode(message), type=hints["message"])
    reply = run_now(getattr(store_on(bench.db), operation)(received))
    return msgpack.decode(msgpack.encode(reply), type=hints["return"])


def contents(bench):
    """Every row, decrypted, but for what only says when a runner was last heard of."""

    def plain(value):
        return sealing.opened(value) or value if isinstance(value, str) else value

    found = {}
    for name, table in metadata.tables.items():
        # The inbox is a set of hints.
        ignored = {"runner": "renewed", "inbox": "id"}.get(name)
        columns = [column for column in table.c if column.name != ignored]
        rows = [
            repr([*map(plain, row)])
            for row in bench.rows(table.select().with_only_columns(*columns))
        ]
        found[name] = sorted(set(rows) if name == "inbox" else rows)
    return found


def without_hint(reply):
    return reply.news if isinstance(reply, m.Recorded) else reply


@case("register")
def a_new_worker(bench, job):
    return m.Registration("0123456789abcdef", "far", 7, ["default"], 4)


@case("renew")
def a_lease(bench, job):
    return m.RunnerId(bench.id)


@case("unregister")
def a_runner_that_leaves(bench, job):
    return m.RunnerId(bench.id)


@case("claim")
def a_queued_attempt(bench, job):
    with bench.db.write() as conn:
        conn.execute(attempt.update().values(runner_id=None))
        this = task_instance.c.id == job.ti.pk
        conn.execute(task_instance.update().where(this).values(state=TaskState.QUEUED))
    return m.Claim(bench.id, "far", job.attempt_id, ["default"])


@case("held")
def what_is_held(bench, job):
    return m.RunnerId(bench.id)


@case("open_resume")
def a_sealed_state(bench, job):
    sealed = bench.do(attempts.seal_resume, Resume(kind="defer", method="go_on"))
    bench.do(lambda conn: attempts.write_as(conn, job, resume=sealed))
    return m.Sealed(sealed, job.attempt_id)


@case("variables_changed")
def a_changed_variable(bench, job):
    return m.VariableDigests({"token": digest("older")}, job)


@case("report")
def details(bench, job):
    return m.Report(job, Details(now(), "far", 7, "{}"))


@case("report")
def a_wait(bench, job):
    return m.Report(job, waiting_for="waiting for a process")


@case("append_log")
def a_chunk(bench, job):
    return m.LogChunk(job.ti.pk, 1, "token", b"a line\n\xff")


@case("keep_secrets")
def a_secret_in_a_conf(bench, job):
    return m.Secrets([SECRET], job.ti.pk)


@case("keep_secrets")
def a_secret_in_a_pushed_xcom(bench, job):
    send(bench, "answer", m.Ask(r.PushXCom(XCom("k", json.dumps(SECRET))), job))
    return m.Secrets([SECRET], job.ti.pk, in_xcoms=True)


@case("pause")
def a_pause(bench, job):
    return m.Pause(job=job, reason="poking", until=now() + timedelta(hours=1), most_waiting=1)


@case("finish")
def a_success_with_the_end_of_its_log(bench, job):
    end = m.LogChunk(job.ti.pk, job.ti.try_number, "end", b"done")
    return m.Finish(job=job, result=Result(TaskState.SUCCESS), log=end)


@case("finish")
def a_success_with_an_xcom_and_an_asset(bench, job):
    made = {"xcoms": [XCom("return_value", "1")], "assets": [AssetUpdate(AssetRef("s", "s"))]}
    return m.Finish(job=job, result=Result(TaskState.SUCCESS, **made))


@case("finish")
def a_failure_that_owes_alerts(bench, job):
    return m.Finish(
        job=job, result=Result(TaskState.FAILED, "no", callback="next"), runner_id=bench.id
    )


@case("finish")
def a_deferral(bench, job):
    return m.Finish(job=job, result=Result(TaskState.DEFERRED, resume=Resume(kind="defer")))


@case("fire")
def a_triggers_event(bench, job):
    send(bench, "finish", a_deferral(bench, job))
    return m.Fire(job=job, resume=Resume(kind="defer"), fired=Fired(job.attempt_id, "1"))


@case("postpone")
def a_broken_file(bench, job):
    return m.Postponement(job, "d.py:1: SyntaxError", 60)


@case("fetch_manifest")
def a_snapshot(bench, job):
    files = {f"dags/{name}.py": snapshots.File(digest_of(name.encode()), 1) for name in "xy"}
    draft = snapshots.Draft("s", "dags", None, files, "")
    bench.do(snapshots.store, draft, lambda name: Path(name).stem.encode())
    bench.do(lambda conn: conn.execute(attempt.update().values(snapshot=draft.digest())))
    return m.SnapshotId(draft.digest())


@case("fetch_files")
def a_file_and_a_purged_one(bench, job):
    snapshot = a_snapshot(bench, job).digest
    bench.do(blobs.delete, [digest_of(b"y")])
    return m.Digests([digest_of(b"x"), digest_of(b"y")], snapshot)


@case("give_back")
def an_attempt_that_never_began(bench, job):
    return m.AttemptIds([job.attempt_id])


@case("touch")
def an_announcement(bench, job):
    return m.Change(job=job)


@case("may_call_back")
def a_callback_that_is_next(bench, job):
    send(bench, "finish", a_failure_that_owes_alerts(bench, job))
    return m.InlineCallback(bench.id, job.attempt_id)


@case("end_callback")
def a_callback_that_was_called(bench, job):
    return msgspec.structs.replace(a_callback_that_is_next(bench, job), called=True)


def pushed(bench, job):
    send(bench, "answer", m.Ask(r.PushXCom(XCom("k", "1")), job))
    return "k"


def left_over(bench, job):
    value = XCom("k", '"address"', external=External("own.Backend", may_purge=True))
    send(bench, "answer", m.Ask(r.PushXCom(value), job))
    return [1]


def unanswered(bench, job):
    with bench.db.write() as conn:
        approvals.ask(conn, job, Question("Ship?", ["Yes"], defaults=["Yes"]), None)
    return r.TakeResponse()


WRITES = {
    r.SetVariable: lambda bench, job: r.SetVariable("token", "another-secret"),
    r.PushXCom: lambda bench, job: r.PushXCom(XCom("k", "1")),
    r.DeleteXCom: lambda bench, job: r.DeleteXCom(pushed(bench, job)),
    r.MarkPurged: lambda bench, job: r.MarkPurged(left_over(bench, job)),
    r.SetTaskStore: lambda bench, job: r.SetTaskStore('{"page": 2}'),
    r.TakeResponse: lambda bench, job: unanswered(bench, job),
    r.TriggerRun: lambda bench, job: r.TriggerRun("other"),
    r.MarkTask: lambda bench, job: r.MarkTask(job.ti.pk, None),
    r.WroteCode: lambda bench, job: r.WroteCode(["dags/made.sql"]),
    r.MarkRun: lambda bench, job: r.MarkRun(job.run.pk, RunState.FAILED),
    r.CommitRows: lambda bench, job: r.CommitRows([RowChange("variable", "insert", ["k"])]),
}
for kind, request in WRITES.items():
    CASES[kind.__name__] = (
        "answer",
        lambda bench, job, request=request: m.Ask(request(bench, job), job, fenced=True),
    )


def test_every_operation_and_every_request_that_writes_has_a_case():
    operations = {name for name in dir(m.Store) if not name.startswith("_")}
    assert {operation for operation, _ in CASES.values()} == operations
    assert set(WRITES) == set(r.WRITES)


@pytest.mark.parametrize("name", CASES)
def test_a_repeat_gets_the_same_reply_and_changes_nothing(bench, job, name):
    operation, make = CASES[name]
    message = make(bench, job)
    before = contents(bench)
    first, after_one = send(bench, operation, message), contents(bench)
    second, after_two = send(bench, operation, message), contents(bench)
    assert without_hint(second) == without_hint(first)
    assert after_two == after_one
    assert (after_one == before) == (operation in {*READS, "renew"})
