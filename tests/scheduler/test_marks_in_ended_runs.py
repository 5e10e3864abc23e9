"""A mark that leaves nothing to run judges its ended run at once, and keeps the run's dates."""

import pytest

from flowctl.models.columns import now
from flowctl.models.schema.tables import outbox
from flowctl.models.transitions import changes, dags
from flowctl.spec.states import RunState, TaskState


def mark(bench, name, state):
    bench.do(changes.mark, bench.runs()[0].id, [bench.tasks()[name].id], TaskState(state), "by me")
    return bench.runs()[0]


def yesterday(bench, **outcomes):
    """A run whose tasks ended so, a second apart."""
    bench.trigger()
    for name, state in outcomes.items():
        bench.advance(seconds=1)
        bench.end(name, state, reason="boom" if state == "failed" else None)
    bench.advance(hours=24)
    return bench.runs()[0]


def dates(run):
    return run.queued_at, run.start_date, run.end_date


@pytest.mark.parametrize("paused", [False, True])
def test_the_run_follows_its_last_task_both_ways(bench, paused):
    bench.define("a", "b", edges="a>b")
    before = yesterday(bench, a="success", b="failed")
    bench.do(dags.set_paused, before.dag_pk, paused)
    run = mark(bench, "b", "success")
    assert (run.state, run.reason, dates(run)) == ("success", None, dates(before))
    bench.restart()
    run = mark(bench, "b", "failed")
    assert (run.state, run.reason) == ("failed", "task `b` failed: by me")
    assert dates(run) == dates(before)


def test_tasks_that_stay_ruled_out_do_not_reopen_it(bench):
    bench.define("a", "b", "c", "d", edges="a>c b>c c>d")
    before = yesterday(bench, a="failed", b="failed")
    run = mark(bench, "a", "success")
    assert (run.reason, dates(run)) == ("task `b` failed: boom", dates(before))
    assert bench.tasks()["c"].reason == "upstream task `b` failed"
    run = mark(bench, "b", "skipped")
    assert (run.state, dates(run)) == ("success", dates(before))
    assert bench.states() == {"a": "success", "b": "skipped", "c": "skipped", "d": "skipped"}


def test_with_work_to_do_it_is_timed_afresh(bench):
    bench.define("a", "b", edges="a>b", dagrun_timeout=60)
    yesterday(bench, a="failed")
    began = now()
    mark(bench, "a", "success")
    bench.advance(seconds=2)
    bench.end("b")
    run = bench.runs()[0]
    assert (run.state, run.start_date, run.end_date) == ("success", began, now())


def test_a_cancelled_run_stays_so_when_a_task_is_marked_failed(bench):
    bench.define("a", "b", "c", edges="a>b b>c")
    run = bench.trigger()
    bench.end("a")
    bench.do(changes.mark_run, run.id, RunState.FAILED, "cancelled by me")
    bench.drain()
    before = bench.runs()[0]
    bench.advance(hours=24)
    run = mark(bench, "a", "failed")
    assert (run.state, run.reason, dates(run)) == ("failed", "cancelled by me", dates(before))


def test_the_dags_callback_hears_only_of_a_new_state(bench):
    bench.define("a", "b", callbacks=["success", "failure"])
    yesterday(bench, a="failed", b="failed")
    mark(bench, "a", "success")
    mark(bench, "b", "success")
    told = bench.rows(outbox.select().order_by(outbox.c.id))
    assert [event.kind for event in told] == ["failure", "success"]
