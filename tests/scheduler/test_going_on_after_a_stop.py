"""A stopped run that is cleared or marked runs what the stop skipped, and keeps its dates."""

import pytest

from flowctl.actions import dags as dag_actions
from flowctl.actions import runs, tasks
from flowctl.actions.selection import Selection
from flowctl.spec.dag import Length, TaskSpec
from flowctl.spec.errors import Conflict
from flowctl.spec.states import RunState, TaskState
from tests.cli.support import daily
from tests.scheduler.test_teardowns import ME, setup, teardown

STOPS = ["cancel", "mark failed", "time out", "fail fast"]


def stop(bench, run, how, failing="a"):
    if how == "cancel":
        runs.cancel(bench.db, ME, "d", run.run_id)
    elif how == "mark failed":
        runs.mark(bench.db, ME, "d", run.run_id, RunState.FAILED)
    elif how == "time out":
        bench.advance(seconds=600)
    else:
        bench.end(failing, "failed")
    bench.settle()
    bench.drain()
    assert bench.runs()[-1].state == "failed"
    bench.started.clear()


def change(bench, how, *names):
    selection = Selection(dag_id="d", task_ids=names, downstream=how == "clear")
    if how == "clear":
        done = tasks.clear(bench.db, ME, selection)
    else:
        done = tasks.mark(bench.db, ME, selection, TaskState(how))
    bench.settle()
    bench.drain()
    return done


@pytest.mark.parametrize("then", ["clear", "success"])
@pytest.mark.parametrize("how", STOPS)
def test_every_task_that_was_skipped_runs(bench, how, then):
    bench.set_pool("one", 1)
    mapped = TaskSpec("m", pool="one", expand=Length(op="literal", count=2))
    first = TaskSpec("a", pool="one", priority_weight=9)
    options = {"dagrun_timeout": 600, "fail_fast": how == "fail fast"}
    bench.define(first, "b", mapped, "z", edges="a>b m>z", **options)
    run = bench.trigger()
    stop(bench, run, how)
    again = {"m[0]"} & {name for name, state in bench.states().items() if state == "failed"}
    done = change(bench, then, "a", *[("m", 0)] * len(again))
    assert sorted(bench.started) == ["a"] * (then == "clear") + [
        name for name in ("b", "m[0]", "m[1]", "z") if then == "clear" or name not in again
    ]
    assert set(bench.states().values()) == {"success"}
    assert bench.runs()[-1].state == "success"
    assert done.notes[0].startswith("A run that was stopped goes on, with ")


@pytest.mark.parametrize("how", ["cancel", "time out"])
def test_what_was_torn_down_is_set_up_again(bench, how):
    edges = "up>a a>b b>down up>down"
    bench.define(setup("up"), "a", "b", teardown("down"), edges=edges, dagrun_timeout=600)
    run = bench.trigger()
    bench.end("up")
    stop(bench, run, how)
    change(bench, "success", "a")
    assert bench.started == ["up", "b", "down"]
    assert bench.runs()[-1].state == "success"


def test_another_failure_keeps_the_run_red(bench):
    bench.define("a", "b", "x", "y", edges="a>b x>y")
    stop(bench, bench.trigger(), "cancel")
    change(bench, "clear", "a")
    assert bench.states() == {"a": "success", "b": "success", "x": "failed", "y": "upstream_failed"}
    assert bench.runs()[-1].state == "failed"


def test_marking_a_failure_starts_nothing(bench):
    bench.define("a", "b", "c", edges="a>b b>c")
    stop(bench, bench.trigger(), "cancel")
    change(bench, "failed", "b")
    assert (bench.started, bench.runs()[-1].state) == ([], "failed")
    change(bench, "success", "a", "b")
    assert (bench.started, bench.runs()[-1].state) == (["c"], "success")


def test_a_mark_keeps_the_dates_of_what_had_ended(bench):
    bench.define("a")
    run = bench.trigger()
    bench.advance(seconds=1)
    bench.end("a", "failed")
    bench.advance(days=1)
    runs.mark(bench.db, ME, "d", run.run_id, RunState.SUCCESS)
    [run] = bench.runs()
    assert (run.end_date - run.start_date).total_seconds() == 1
    change(bench, "skipped", "a")
    task = bench.tasks()["a"]
    assert (task.state, (task.end_date - task.start_date).total_seconds()) == ("skipped", 1)


def test_a_paused_dag_refuses_a_retry_and_a_clear_says_that_it_waits(bench):
    bench.define("a")
    run = bench.trigger()
    bench.end("a", "failed")
    dag_actions.set_paused(bench.db, ME, "d", True)
    with pytest.raises(Conflict, match="is paused, so a retry would not run"):
        tasks.retry(bench.db, ME, "d", run.run_id)
    assert bench.runs()[-1].state == "failed"
    assert change(bench, "clear", "a").notes == ["Nothing runs in d while it is paused."]


def test_a_deleted_dag_comes_back_paused(bench):
    schedule = daily("0 0 1 * *", catchup=True)
    bench.define("a", schedule=schedule)
    bench.drain()
    assert dag_actions.delete(bench.db, ME, "d") == 6
    bench.define("a", schedule=schedule)
    assert (bench.dag().is_paused, bench.runs()) == (True, [])
