"""On PostgreSQL a step's writes go in one request, and each is still a compare-and-set."""

import pytest

from flowctl.models.schema.tables import attempt, dag_run, leader, task_instance, xcom
from flowctl.models.transitions import changes, dags, runs, scheduling
from flowctl.rules.new_runs import ManualRun
from flowctl.scheduler import decider
from flowctl.spec.jobs import Result
from flowctl.spec.progress import Details, NotStored, Succeeded
from flowctl.spec.records import XCom
from flowctl.spec.states import RunState, TaskState
from tests.support.statements import requests, statements

on_postgres = pytest.mark.parametrize("new_url", ["postgres"], indirect=True)


def succeed(bench, label=None, value="1", **details):
    """All that run, in one step."""
    jobs, bench.running = list(bench.running.values()), {}
    result = Result(
        TaskState.SUCCESS, xcoms=[XCom("return_value", value)] if value else [], map_label=label
    )
    bench.engine.hear(Succeeded(job, result, Details(**details), pushed=True) for job in jobs)
    return bench.engine.step(), jobs


@on_postgres
@pytest.mark.parametrize("count", [1, 8])
def test_a_hop_is_one_request_once_its_code_is_known(bench, count):
    bench.define("a", "b", edges="a>b")
    for number in range(count):
        bench.trigger(run_id=f"r{number}")
    with requests() as sent:
        succeed(bench, value=None)
    assert bench.names == ["b"] * count
    assert len(sent) == 2  # these runs have no snapshot, so the newest is looked up


@on_postgres
@pytest.mark.parametrize("count", [1, 8])
def test_no_request_that_a_guard_may_fail_holds_an_xcom(bench, count):
    bench.define("a", "b", edges="a>b")
    for number in range(count):
        bench.trigger(run_id=f"r{number}")
    with requests() as sent:
        succeed(bench, value='"hunter2"')
    assert [row.value for row in bench.rows(xcom.select())] == ['"hunter2"'] * count
    [with_values] = [each for each in sent if "hunter2" in each]
    assert "UPDATE" not in with_values
    assert len(sent) == 3


@pytest.mark.parametrize(
    "meddling",
    [
        leader.update().values(term=5),
        dag_run.update().values(revision=1),
        task_instance.update().where(task_instance.c.task_id == "a").values(attempt_pk=0),
        task_instance.update().where(task_instance.c.task_id == "b").values(state="removed"),
        attempt.update().values(is_live=False),
    ],
    ids=["term", "revision", "its attempt", "next task", "ended"],
)
def test_any_guard_undoes_the_whole_step(bench, meddling):
    bench.define("a", "b", edges="a>b")
    bench.trigger()
    bench.db.transact(lambda conn: conn.execute(meddling))
    tables = [each.select().order_by(each.c.id) for each in (dag_run, task_instance, attempt)]
    before = list(map(bench.rows, tables))
    committed, [job] = succeed(bench)
    assert not committed and not bench.running and NotStored([job.attempt_id]) in bench.orders
    assert (list(map(bench.rows, tables)), bench.rows(xcom.select())) == (before, [])
    bench.db.transact(lambda conn: conn.execute(leader.update().values(term=0)))


@pytest.mark.parametrize("text", ["'; -- %s %(rows)s $1 \\ \" \\u0000 é", "a\0b", "a\ud800b"])
def test_any_text_is_stored(bench, text):
    bench.define("a")
    bench.trigger()
    assert succeed(bench, text)[0]
    assert bench.tasks()["a"].map_label == text.replace("\0", "\ufffd").replace("\ud800", "?")


@on_postgres
def test_a_write_that_the_database_refuses_is_blamed_on_its_own_dag(bench):
    for dag_id in "bad", "good":
        bench.define("a", "b", edges="a>b", dag_id=dag_id)
        bench.trigger(dag_id)
    with bench.db.write() as conn:
        is_bad = f"dag_pk = {bench.dag('bad').id} AND task_id = 'b' AND state IS NOT NULL"
        conn.exec_driver_sql(
            f"ALTER TABLE task_instance ADD CHECK (CASE WHEN {is_bad} THEN id / (id - id) = 1 END)"
        )
    committed, jobs = succeed(bench)
    assert not committed
    for job in jobs:  # as the runner then does
        bench.running[job.ti.dag_id, job.ti.run_id, "a"] = job
        bench.end("a", tell=False)
    bench.settle()
    assert "division by zero" in bench.dag("bad").error
    assert (bench.dag("good").error, [key[::2] for key in bench.running]) == (None, [("good", "b")])


def queue_runs(bench, count):
    """The scheduler has yet to hear of them."""
    with bench.db.write() as conn:
        for number in range(count):
            runs.trigger(conn, dags.get(conn, "d"), ManualRun(run_id=f"r{number:02}"))


def test_runs_that_start_or_end_together_share_their_reads(bench, monkeypatch):
    monkeypatch.setattr(decider, "_BUDGET", 60)
    bench.define("a", max_active_runs=8)
    queue_runs(bench, 16)
    bench.settle()
    with statements(bench.db) as seen:
        succeed(bench)
    assert sorted(key[1] for key in bench.running) == [f"r{n:02}" for n in range(8, 16)]
    # The alert rules, the runs, their tasks, and the newest code for the runs and for the tasks.
    assert sum(text.startswith("SELECT") for text in seen) == 5


@pytest.mark.parametrize("new_url", ["postgres", "mariadb"], indirect=True)
def test_a_run_that_is_marked_after_it_was_read_ahead_does_not_start(bench, monkeypatch):
    bench.define("a")
    queue_runs(bench, 3)
    read, marked = scheduling.instance_rows, bench.runs()[-1]

    def read_and_mark(conn, pks):
        found = read(conn, pks)
        if marked.id in pks and bench.runs()[-1].state == "queued":
            bench.db.transact(lambda other: changes.mark_run(other, marked.id, RunState.FAILED, ""))
        return found

    monkeypatch.setattr(scheduling, "instance_rows", read_and_mark)
    bench.settle()
    assert [run.state for run in bench.runs()] == ["running", "running", "failed"]
    assert marked.run_id not in {key[1] for key in bench.running}
