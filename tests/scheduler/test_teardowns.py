"""However work is stopped, what was set up is torn down, and only once that work is dead."""

from datetime import UTC, datetime

import pytest

from flowctl import DAG, task
from flowctl.actions import backfill_plan, backfills
from flowctl.actions import runs as run_actions
from flowctl.actions import tasks as task_actions
from flowctl.actions.selection import Selection
from flowctl.actions.why import Why
from flowctl.models.queries.runs import RUNS
from flowctl.models.queries.tasks import TASKS
from flowctl.models.schema.tables import outbox
from flowctl.models.transitions import changes, dags, services
from flowctl.models.transitions.audit import Actor
from flowctl.spec.dag import GroupSpec, Length, Schedule, TaskSpec, TimetableSpec
from flowctl.spec.errors import Conflict
from flowctl.spec.states import RunState, TaskState, TriggerRule
from tests.support.reading import unlimited
from tests.support.real_tasks import RealTasks

ME = Actor("me", "cli")
STOPS = {
    "cancel": ("failed", "failed"),
    "mark failed": ("failed", "failed"),
    "mark success": ("success", "success"),
    "time out": ("failed", "skipped"),
}


@pytest.fixture
def any_db(db):
    """SQLite alone: test_random_reruns.py takes the same statements to the other databases."""
    return db


def setup(name, **fields):
    return TaskSpec(name, is_setup=True, **fields)


def teardown(name, **fields):
    return TaskSpec(
        name, is_teardown=True, trigger_rule=TriggerRule.ALL_DONE_SETUP_SUCCESS, **fields
    )


def start(bench, **fields):
    tasks = setup("up"), "work", "more", teardown("down"), "after"
    edges = "up>work work>more more>down up>down down>after"
    bench.define(*tasks, edges=edges, dagrun_timeout=600, **fields)
    return bench.trigger()


def stop(bench, run, how):
    if how == "time out":
        bench.advance(seconds=600)
    elif how == "cancel":
        run_actions.cancel(bench.db, ME, "d", run.run_id)
    else:
        run_actions.mark(bench.db, ME, "d", run.run_id, RunState(how.split()[1]))
    bench.settle()


def mark(bench, state, **chosen):
    task_actions.mark(bench.db, ME, Selection(dag_id="d", **chosen), TaskState(state))
    bench.settle()


@pytest.mark.parametrize("how", STOPS)
@pytest.mark.parametrize(("version", "ending"), [(2, "success"), (3, "failed")])
def test_a_stopped_run_tears_down_and_then_ends_as_it_was_told(bench, how, version, ending):
    run = start(bench, callbacks=["success", "failure"], airflow_version=version)
    bench.end("up")
    stop(bench, run, how)
    bench.restart()
    bench.advance(seconds=601)
    assert (bench.names, bench.runs()[0].state) == (["work"], "running")
    bench.end("work", "failed")
    assert bench.names == ["down"]
    bench.restart()
    bench.end("down", ending)
    assert (bench.runs()[0].state, bench.states()["work"]) == STOPS[how]
    assert bench.runs()[0].reason == bench.tasks()["work"].reason
    assert bench.started == ["up", "work", "down"]
    assert len(bench.rows(outbox.select())) == 1


@pytest.mark.parametrize("how", STOPS)
def test_a_running_teardown_is_left_to_finish(bench, how):
    run = start(bench)
    for name in "up", "work", "more":
        bench.end(name)
    stop(bench, run, how)
    bench.end("down")
    assert (bench.states()["down"], bench.runs()[0].state) == ("success", STOPS[how][0])


@pytest.mark.parametrize("how", ["cancel", "mark success"])
def test_a_teardown_whose_setup_never_ran_is_skipped(bench, how):
    run = start(bench, paused_at_creation=True)
    stop(bench, run, how)
    assert (bench.runs()[0].state, bench.states()["down"]) == (STOPS[how][0], "skipped")
    assert bench.started == []


@pytest.mark.parametrize("how", STOPS)
def test_nested_teardowns_keep_their_order(bench, how):
    tasks = (
        setup("s1"),
        setup("s2"),
        "w",
        setup("s3"),
        teardown("t3"),
        teardown("t2"),
        teardown("t1"),
    )
    edges = "s1>s2 s2>w w>s3 s3>t3 t3>t2 t2>t1 s1>t1 s2>t2"
    bench.define(*tasks, edges=edges, dagrun_timeout=600)
    run = bench.trigger()
    bench.end("s1"), bench.end("s2")
    stop(bench, run, how)
    for name in "w", "t2", "t1":
        assert bench.names == [name]
        bench.end(name)
    assert (bench.states()["t3"], bench.runs()[0].state) == ("skipped", STOPS[how][0])


@pytest.mark.parametrize("how", STOPS)
def test_each_lane_is_torn_down_if_it_was_set_up(bench, how):
    bench.set_pool("one", 1)
    tasks = (
        setup("up", group_id="g", pool="one"),
        TaskSpec("work", group_id="g"),
        teardown("down", group_id="g"),
    )
    groups = [GroupSpec("g", expand=Length("literal", 3))]
    bench.define(*tasks, edges="up>work work>down up>down", groups=groups, dagrun_timeout=600)
    run = bench.trigger()
    bench.end("up[0]")
    stop(bench, run, how)
    bench.drain()
    # The second setup was under way, so it is a success if the run is.
    expected = ["down[0]", "down[1]"] if how == "mark success" else ["down[0]"]
    assert sorted(name for name in bench.started if name.startswith("down")) == expected
    assert bench.states()["down[2]"] == "skipped"


@pytest.mark.parametrize("how", ["cancel", "mark success"])
def test_a_teardown_that_expands_over_its_setup_gets_what_was_made(bench, how):
    removed = []
    with DAG("d") as dag:
        made = task(task_id="make")(lambda n: f"disk {n}").expand(n=[0, 1, 2])
        remove = task(task_id="remove")(lambda disk: removed.append(disk)).expand(disk=made)
        made >> task(task_id="work")(lambda: None)() >> remove.as_teardown(setups=made)
    real = RealTasks(bench, dag)
    real.play("make[0]", "make[2]")
    stop(bench, real.run, how)
    assert (real.finish().state, removed) == (STOPS[how][0], ["disk 0", "disk 2"])


def test_a_cancelled_backfill_tears_down_the_runs_that_had_begun(bench):
    first, last = (datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2))
    daily = Schedule(TimetableSpec("cron", crons=["0 0 * * *"]), start_date=first, end_date=last)
    tasks = setup("up"), "work", teardown("down")
    bench.define(*tasks, edges="up>work work>down up>down", schedule=daily, paused_at_creation=True)
    request = backfill_plan.Request(dag_id="d", start=first, end=last, max_active_runs=1)
    backfill = backfills.create(bench.db, ME, backfills.plan(bench.db, ME, request))
    bench.settle()
    bench.end("up")
    backfills.cancel(bench.db, ME, backfill.id, stop_running=True)
    bench.settle()
    bench.drain()
    assert [run.state for run in bench.runs()] == ["failed", "failed"]
    assert [bench.states(run)["down"] for run in bench.runs()] == ["success", "skipped"]


def test_a_teardown_with_no_setup_waits_for_all_the_stopped_work(bench):
    bench.define("a", "b", teardown("tidy"), edges="a>b b>tidy")
    stop(bench, bench.trigger(), "cancel")
    assert bench.names == ["a"]
    bench.drain()
    assert bench.started == ["a", "tidy"]


def test_a_pause_does_not_hold_back_the_teardown_of_a_stopped_run(bench):
    run = start(bench)
    bench.end("up")
    bench.do(dags.set_paused, bench.dag().id, True)
    stop(bench, run, "cancel")
    bench.drain()
    assert (bench.states()["down"], bench.runs()[0].state) == ("success", "failed")


@pytest.mark.parametrize("state", ["success", "failed", "skipped"])
@pytest.mark.parametrize(
    "chosen",
    [{"task_ids": ["work"], "downstream": True}, {"task_ids": ["more"], "upstream": True}, {}],
)
def test_marking_the_work_leaves_its_teardown_to_run(bench, state, chosen):
    start(bench)
    bench.end("up")
    mark(bench, state, **chosen)
    assert bench.names == ["work"]
    bench.drain()
    assert bench.started[:3] == ["up", "work", "down"]


def test_marking_the_teardown_itself_ends_a_stopped_run_as_it_was_told(bench):
    run = start(bench)
    for name in "up", "work", "more":
        bench.end(name)
    stop(bench, run, "cancel")
    with pytest.raises(Conflict, match="has teardowns left"):
        run_actions.delete(bench.db, ME, "d", run.run_id)
    mark(bench, "success", task_ids=["down"])
    bench.drain()
    assert (bench.runs()[0].state, bench.runs()[0].reason) == ("failed", "cancelled by me")


@pytest.mark.parametrize("then", ["cancel", "fail"])
def test_a_setup_that_was_cleared_after_its_success_is_still_torn_down(bench, then):
    run = start(bench)
    bench.end("up")
    bench.clear(run)
    if then == "cancel":
        stop(bench, run, "cancel")
    bench.end("up", "failed")
    assert bench.names == ["work"]
    bench.drain()
    assert bench.started == ["up", "work", "up", "down", *["after"] * (then == "fail")]


def test_a_setup_that_runs_again_is_torn_down_again(bench):
    run = start(bench)
    bench.drain()
    bench.clear(run, "up")
    bench.drain()
    assert bench.started[-2:] == ["up", "down"]


def test_a_retry_revives_a_run_that_is_still_tearing_down(bench):
    run = start(bench)
    bench.end("up")
    stop(bench, run, "time out")
    bench.clear(run)
    bench.drain()
    assert (bench.runs()[0].state, set(bench.states().values())) == ("success", {"success"})


def test_the_preview_and_the_reasons_tell_of_the_teardown(bench):
    run = start(bench)
    bench.end("up")
    changing = run_actions.preview_mark(bench.db, ME, "d", run.run_id, RunState.SUCCESS)
    assert [task.task_id for task in changing] == ["work", "more", "after"]
    bench.do(changes.mark_run, run.id, RunState.FAILED, "cancelled by me")
    with bench.db.write() as conn:
        services.take_lease(conn, services.lease(conn), "leader", 60, False)
        why, down = Why(unlimited(conn)), TASKS.first(unlimited(conn), {"task_id": "down"})
        assert why.task(down) == "Task down is waiting for upstream task `work` (being stopped)."
        said = why.run(RUNS.first(unlimited(conn), {"id": run.id}))
        assert "will end as failed (cancelled by me) after its teardowns, and task down is" in said
        conn.exec_driver_sql("UPDATE leader SET term = 0")
