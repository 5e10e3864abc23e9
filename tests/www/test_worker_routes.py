"""What a worker's token reaches: each operation of the Store, for its holder and for others."""

import threading
from datetime import timedelta

import pytest
from msgspec import msgpack
from msgspec.structs import replace
from werkzeug.test import Client

from flowctl.actions import credentials, users
from flowctl.actions import worker_tokens as token_actions
from flowctl.app.store_service import StoreService
from flowctl.models.schema.tables import attempt, dag, runner, task_instance, xcom
from flowctl.models.schema.team_tables import team, team_source
from flowctl.models.schema.worker_tables import web_uptime as uptime_table
from flowctl.models.secrets import resealing, sealing
from flowctl.models.store.checked_store import CheckedStore
from flowctl.models.transitions import attempts, web_uptime, worker_tokens
from flowctl.models.transitions.code import blobs
from flowctl.scheduler.recovery import Recovery
from flowctl.spec import http_store as protocol
from flowctl.spec import requests as r
from flowctl.spec import store as m
from flowctl.spec.dag import AssetRef
from flowctl.spec.errors import Conflict, FlowctlError, Invalid, Unavailable
from flowctl.spec.http_store import TokenRefused
from flowctl.spec.jobs import Result, Resume
from flowctl.spec.progress import Ended, News
from flowctl.spec.records import AssetUpdate, XCom
from flowctl.spec.states import TaskState
from flowctl.www import execution
from flowctl.www.app import create_app
from tests.cli.support import ADA
from tests.models import test_store
from tests.models.test_store import CASES, READS, SECRET, contents
from tests.support.site import environment

job = test_store.job  # a fixture
RUNNER = "00000000000000aa"
SUCCESS = Result(TaskState.SUCCESS)
ERRORS = {kind.__name__: kind for kind in protocol.STATUSES}
everywhere = pytest.mark.parametrize("new_url", ["sqlite", "postgres", "mariadb"], indirect=True)


@pytest.fixture
def new_url(request):
    """SQLite, unless a test is marked `everywhere`."""
    name = getattr(request, "param", "sqlite")
    return (
        (lambda migrated: None) if name == "sqlite" else request.getfixturevalue(name).new_database
    )


class Holder:
    """Whoever has a token. Its attributes are the Store's operations."""

    def __init__(self, bench, secret=None, app=None, **binding):
        self.id, self.secret = None, secret
        if secret is None:
            self.id, self.secret = token_actions.issue(bench.db, ADA, "test", **binding)
        self.client = Client(app or execution.WorkerRoutes(StoreService(bench.db), None))
        self.headers = {"Authorization": f"Bearer {self.secret}"}

    def post(self, operation, body, content_type=protocol.MEDIA_TYPE):
        path = f"/execution/{operation}"
        reply = self.client.post(path, data=body, headers=self.headers, content_type=content_type)
        if reply.status_code != 200:
            refusal = msgpack.decode(reply.data, type=protocol.Refusal)
            raise ERRORS[refusal.kind](refusal.text)
        return msgpack.decode(reply.data, type=protocol.types_of(operation)[1])

    def __getattr__(self, operation):
        return lambda message: self.post(operation, msgpack.encode(message))

    def take(self, attempt_pk, runner_id=RUNNER):
        self.register(m.Registration(runner_id, "far", 7, None, 1))
        return self.claim(m.Claim(runner_id, "far", attempt_pk, None)).launch

    def ask(self, job, request):
        return self.answer(m.Ask(request, job)).value


@pytest.fixture
def owner(bench, job):
    """The token that has claimed `job`."""
    made = Holder(bench)
    for table in runner, attempt:
        bench.do(lambda conn, table=table: conn.execute(table.update().values(bearer=made.id)))
    return made


def queued(bench, dag_id="other"):
    """An attempt that waits for a worker."""
    bench.trigger(dag_id)
    _, made = bench.running.popitem()
    with bench.db.write() as conn:
        conn.execute(attempt.update().where(attempt.c.id == made.attempt_id).values(runner_id=None))
        attempts.write_as(conn, made, state=TaskState.QUEUED)
    return made


# All that is said to someone who names what is not theirs, if it is not a refusal.
SILENCE = {
    **dict.fromkeys(("unregister", "report", "keep_secrets", "give_back", "touch", "end_callback")),
    **dict.fromkeys(("variables_changed", "postpone", "may_call_back"), True),
    "renew": m.Renewed(is_known=False),
    "claim": m.Claimed(is_known=False),
    "held": m.Held({}, set()),
    "pause": m.Recorded(News()),
}
REFUSED = {"open_resume", "answer", "append_log", "fetch_manifest", "fetch_files", "fire"}


def test_every_operation_has_its_own_check_and_a_case():
    assert vars(CheckedStore).keys() >= protocol.OPERATIONS
    assert {operation for operation, _ in CASES.values()} == protocol.OPERATIONS
    assert {*SILENCE, *REFUSED, "register", "finish"} == protocol.OPERATIONS


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name][0] != "register"])
def test_only_the_token_that_claimed_an_attempt_reaches_it(bench, job, owner, name):
    operation, make = CASES[name]
    message, theirs = make(bench, job), queued(bench)
    # One that is at work on another attempt, and one that has no other.
    busy = Holder(bench, worker_tokens.for_attempt(bench.db, theirs.attempt_id))
    assert busy.take(theirs.attempt_id)
    strangers = [Holder(bench), busy]
    before = contents(bench)
    for stranger in strangers:
        if operation in REFUSED or (operation == "claim" and stranger is busy):
            with pytest.raises(Conflict):
                getattr(stranger, operation)(message)
        else:
            nothing = m.Recorded(News([Ended(job.attempt_id, 0, 0, None)]))
            assert getattr(stranger, operation)(message) == SILENCE.get(operation, nothing)
    assert contents(bench) == before
    if operation != "fire":
        reply = getattr(owner, operation)(message)
        assert (contents(bench) == before) == (operation in {*READS, "renew"})
        if operation in READS:
            assert reply == test_store.send(bench, operation, message)


def test_a_message_is_believed_only_in_which_attempt_it_names(bench, job, owner):
    victim = queued(bench)
    forged = replace(victim, attempt_id=job.attempt_id)
    forged.ti = replace(victim.ti, max_tries=99)
    owner.ask(forged, r.PushXCom(XCom("k", "1")))
    with pytest.raises(Conflict):
        owner.append_log(m.LogChunk(job.ti.pk, 2, "another try", b"x"))
    with pytest.raises(Conflict):
        theirs = m.LogChunk(victim.ti.pk, 1, "another task", b"x")
        owner.finish(m.Finish(job=job, result=Result(TaskState.SUCCESS), log=theirs))
    owner.finish(m.Finish(job=forged, result=Result(TaskState.FAILED), via_inbox=False))
    assert [row.ti_pk for row in bench.rows(xcom.select())] == [job.ti.pk]
    states = {row.id: row.state for row in bench.rows(task_instance.select())}
    assert (states[job.ti.pk], states[victim.ti.pk]) == ("failed", "queued")
    bench.settle()  # the scheduler is told all the same
    assert bench.states(bench.runs()[0])["b"] == "upstream_failed"


def test_it_opens_no_other_sealed_value_and_no_other_file(bench, job, owner):
    message = test_store.a_sealed_state(bench, job)
    another = bench.do(attempts.seal_resume, Resume(kind="defer", method="another's"))
    assert owner.open_resume(replace(message, resume=another)).method == "go_on"
    snapshot = test_store.a_snapshot(bench, job).digest
    with pytest.raises(Conflict, match="not files of"):
        owner.fetch_files(m.Digests([bench.do(blobs.put, b"another source's")], snapshot))
    with pytest.raises(Conflict):
        owner.ask(None, r.GetVariable("token"))


def test_a_resume_carries_none_of_the_platforms_secrets(bench, job, owner):
    resume = Resume(kind="defer", secrets=[SECRET, "the-cookie-key"])
    sealed = bench.do(attempts.seal_resume, resume)
    bench.do(lambda conn: attempts.write_as(conn, job, resume=sealed))
    with environment({"FLOWCTL__WEBSERVER__SECRET_KEY": "the-cookie-key"}):
        assert owner.open_resume(m.Sealed(sealed, job.attempt_id)).secrets == [SECRET]


def test_a_cleared_attempt_cannot_write_as_if_it_were_a_callback(bench, job, owner):
    bench.clear(bench.runs()[0], "a")
    assert owner.ask(job, r.GetVariable("token")) == SECRET  # for its on_kill
    with pytest.raises(Conflict, match="cannot write"):
        owner.ask(job, r.SetVariable("token", "late"))


@pytest.mark.parametrize(
    "result",
    [
        Result(TaskState.RUNNING),
        Result(TaskState.UP_FOR_RETRY),
        Result(TaskState.DEFERRED),
        Result(TaskState.SUCCESS, resume=Resume(kind="defer")),
        Result(TaskState.UP_FOR_RESCHEDULE, resume=Resume(kind="poke")),
        Result(TaskState.FAILED, assets=[AssetUpdate(AssetRef("s", "s"))]),
    ],
)
def test_a_result_that_no_task_could_give_is_refused(bench, job, owner, result):
    with pytest.raises(Invalid):
        owner.finish(m.Finish(job=job, result=result))
    assert bench.states()["a"] == "running"


@everywhere
@pytest.mark.parametrize("ending", ["plain", "called", "late", "lost"])
def test_secrets_are_out_of_reach_once_an_attempt_and_its_callback_have_ended(bench, job, ending):
    pk = queued(bench).attempt_id
    pod = Holder(bench, worker_tokens.for_attempt(bench.db, pk))
    own = pod.take(pk).job
    result = replace(SUCCESS, callback="done" if ending == "plain" else "next")
    first = pod.finish(m.Finish(job=own, result=result))
    if ending != "plain":
        assert pod.ask(own, r.GetVariable("token")) == SECRET
    if ending == "called":
        pod.end_callback(m.InlineCallback(RUNNER, pk, called=True))
    elif ending == "late":
        bench.clock.shift(timedelta(minutes=12))
    elif ending == "lost":
        Recovery(bench.db).declare_dead(RUNNER)
    # A repeat gets its reply, and no more time.
    assert pod.finish(m.Finish(job=own, result=replace(result, callback="next"))).news == first.news
    for request in r.GetVariable("token"), r.GetConnection("c"), r.RunSql("SELECT 1"):
        with pytest.raises(Conflict, match="has ended"):
            pod.ask(own, request)
    bench.clock.shift(timedelta(minutes=2))
    with pytest.raises(Conflict):
        pod.append_log(m.LogChunk(own.ti.pk, 1, "late", b"x"))


def test_a_token_takes_only_its_queues_and_its_teams_tasks(bench, job):
    pk = queued(bench).attempt_id
    bench.do(lambda conn: conn.execute(team.insert(), [{"name": "red"}, {"name": "blue"}]))
    # Its code is red's, and would be given red's secrets, though the DAG has been handed to blue.
    owned = {"source": "dags-folder", "owner": '{"team_name": "red"}'}
    bench.do(lambda conn: conn.execute(team_source.insert(), owned))
    bench.do(lambda conn: conn.execute(dag.update().values(team_name="blue")))
    with pytest.raises(Conflict, match="not for queue `default`"):
        Holder(bench, queues=["gpu"]).take(pk, "00000000000000a1")
    blue = Holder(bench, team="blue")
    with pytest.raises(Conflict, match="team `blue`"):
        blue.take(pk, "00000000000000a2")
    with pytest.raises(Conflict, match="another attempt"):
        Holder(bench, worker_tokens.for_attempt(bench.db, pk + 1)).take(pk)
    red = Holder(bench, queues=["gpu", "default"], team="red")
    assert red.take(job.attempt_id) is None  # the scheduler's own runner has it
    assert red.take(pk).job.ti.task_id == "x"
    # A second delivery, with a token of its own.
    second = Holder(bench, worker_tokens.for_attempt(bench.db, pk))
    assert second.take(pk, "00000000000000a3") is None
    bench.do(lambda conn: conn.execute(team.delete().where(team.c.name == "blue")))
    with pytest.raises(TokenRefused):
        blue.greet(protocol.Greeting("far"))


def test_a_runner_cannot_pass_for_another_or_for_a_scheduler(bench, job):
    first, second = Holder(bench, queues=["gpu"]), Holder(bench)
    good = m.Registration(RUNNER, "far", 7, ["gpu"], 1)
    first.register(good)
    for holder, change in [
        (second, {}),
        (first, {"runner_id": "../../fernet"}),
        (first, {"concurrency": 0}),
        (first, {"queues": ["default"]}),
    ]:
        with pytest.raises((Invalid, Conflict)):
            holder.register(replace(good, **change))
    assert first.renew(m.RunnerId(RUNNER)) == m.Renewed(is_known=True, schedulers=[])


def test_each_kind_of_token_opens_only_its_own_routes(bench, job):
    app, greeting = create_app(bench.db), protocol.Greeting("far")
    users.create(bench.db, ADA, "ada", "a long password", ["Admin"])
    person = Holder(bench, credentials.issue_token(bench.db, ADA, "ada", "ci").secret, app)
    worker = Holder(bench, app=app)
    pod = Holder(bench, worker_tokens.for_attempt(bench.db, 5), app)
    assert person.client.get("/api/v2/dags", headers=person.headers).status_code == 200
    for each in worker, pod:
        assert each.greet(greeting).lease == 90
        assert each.client.get("/api/v2/dags", headers=each.headers).status_code == 401
        assert each.client.get("/", headers=each.headers).status_code == 302
    brief = Holder(bench, lifetime=timedelta(days=1))
    bench.clock.shift(timedelta(days=2))
    token_actions.revoke(bench.db, ADA, worker.id)
    altered = Holder(bench, pod.secret.replace("_5_", "_6_"))
    for each in person, worker, brief, altered, Holder(bench, ""):
        for operation in protocol.GREET, *protocol.OPERATIONS:
            with pytest.raises(TokenRefused):
                each.post(operation, b"")


def test_an_attempts_token_outlives_a_change_of_key(bench, job):
    from cryptography.fernet import Fernet

    pod, new = Holder(bench, worker_tokens.for_attempt(bench.db, 5)), Fernet.generate_key().decode()
    with environment({"FLOWCTL__CORE__FERNET_KEY": new}), pytest.raises(Unavailable, match="key"):
        pod.greet(protocol.Greeting("far"))
    with environment({"FLOWCTL__CORE__FERNET_KEY": f"{new},{sealing.keys()}"}):
        bench.do(resealing.reseal)
    with environment({"FLOWCTL__CORE__FERNET_KEY": new}):
        assert pod.greet(protocol.Greeting("far")).attempt_id == 5
        assert worker_tokens.for_attempt(bench.db, 5) == pod.secret


def test_bad_messages_are_refused_by_name(bench, job, owner):
    with pytest.raises(Invalid, match="not a message for `renew`"):
        owner.post("renew", b"\x91" * 100_000)
    with pytest.raises(Invalid, match="same version"):
        owner.post("renew", b"{}", "application/json")
    with pytest.raises(Invalid, match="the limit is 64 MB"):
        owner.post("append_log", bytes(64 * 2**20 + 1))
    for name in "_claimed", "claims", "":
        with pytest.raises(FlowctlError, match="no such operation"):
            owner.post(name, b"")


def test_workers_hold_only_their_share_of_threads_and_can_always_renew(bench):
    most, inside, release = execution.THREADS["other"], threading.Semaphore(0), threading.Event()

    class Stuck:
        def serve(self, token, operation, message):
            if operation == "renew":
                return m.Renewed(is_known=True)
            inside.release()
            release.wait()

    routes = execution.WorkerRoutes(Stuck(), None)
    threads = [
        threading.Thread(target=Holder(bench, "", routes).unregister, args=[None])
        for _ in range(most)
    ]
    for each in threads:
        each.start()
        inside.acquire()
    try:
        with pytest.raises(Unavailable, match="busy"):
            Holder(bench, "", routes).unregister(None)
        assert Holder(bench, "", routes).renew(None).is_known
    finally:
        release.set()
        for each in threads:
            each.join()
    assert Holder(bench, "", routes).unregister(None) is None


@everywhere
def test_silence_counts_only_while_a_web_server_was_up(bench, job, owner):
    recovery = Recovery(bench.db)
    recovery._connected = float("-inf")

    def state_after(change):
        bench.do(change)
        recovery.check()
        return bench.states()["a"]

    def moved(table, **back):
        values = {name: table.c[name] - seconds for name, seconds in back.items()}
        return lambda conn: conn.execute(table.update().values(values))

    def beat(conn):
        web_uptime.renew(conn, 30)

    assert state_after(moved(runner, renewed=1000)) == "running"  # none was ever up
    bench.do(beat)
    assert state_after(moved(uptime_table, since=5000, renewed=990)) == "running"  # it is away
    assert state_after(beat) == "running"  # it is back, and gives a full lease
    assert state_after(moved(uptime_table, since=60, renewed=20)) == "running"
    assert state_after(beat) == "running"
    assert state_after(moved(uptime_table, since=31)) == "failed"
