"""A teardown undoes what its setup made, even if the setup or the run was cleared since."""

from datetime import UTC, datetime

import pytest

from flowctl import DAG
from flowctl.models.transitions import changes, dags
from flowctl.spec.states import RunState
from tests.scheduler.test_rerun_inputs import World
from tests.scheduler.test_teardowns import setup, start, stop, teardown
from tests.support.real_tasks import RealTasks

ENDINGS = {
    "fails": lambda real: real.play("up"),
    "fails twice": lambda real: (real.play("up"), real.clear("up"), real.play("up")),
    "is marked": lambda real: real.mark("success", "up"),
    "is cancelled": lambda real: real.bench.do(changes.mark_run, real.run.id, RunState.FAILED, "x"),
}


def begin(bench, mapped=False):
    world = World(up=["c1", "c2"], work=None)
    with DAG("d") as dag:
        up, down = world.source("up").as_setup(), world.reader("down")
        down = down.expand(x=up) if mapped else down(up)
        up >> world.source("work") >> down.as_teardown(setups=up)
    real = RealTasks(bench, dag)
    real.play("up")
    return world, real


@pytest.mark.parametrize("mapped", [False, True])
def test_the_teardown_gets_what_was_made_if_the_rerun_fails(bench, mapped):
    world, real = begin(bench, mapped)
    world.values["up"] = ValueError()
    real.clear("up")
    real.play("up")
    bench.restart()
    real.finish()
    assert world.values_of("down") == (["c1", "c2"] if mapped else [["c1", "c2"]])


class TestOnSQLite:
    @pytest.fixture
    def any_db(self, db):
        return db

    @pytest.mark.parametrize("mapped", [False, True])
    @pytest.mark.parametrize("ending", ENDINGS)
    def test_it_does_however_the_rerun_ends(self, bench, ending, mapped):
        world, real = begin(bench, mapped)
        world.values["up"] = ValueError()
        real.clear("up")
        ENDINGS[ending](real)
        real.finish()
        assert world.values_of("down") == (["c1", "c2"] if mapped else [["c1", "c2"]])

    @pytest.mark.parametrize("value", ["c3", None])
    def test_a_rerun_that_succeeds_has_its_own_value_torn_down(self, bench, value):
        world, real = begin(bench)
        world.values["up"] = value
        real.clear("up")
        real.finish()
        assert world.values_of("down") == [value]

    def test_what_was_torn_down_already_is_not_again(self, bench):
        world, real = begin(bench)
        real.finish()
        world.values["up"] = ValueError()
        real.clear()
        assert real.finish().state == "failed"
        assert len(world.values_of("down")) == 1

    @pytest.mark.parametrize("how", ["cancel", "mark success"])
    @pytest.mark.parametrize("paused", [False, True])
    def test_a_stopped_run_that_was_queued_waits_for_no_pause_or_limit(self, bench, how, paused):
        run = start(bench, max_active_runs=1)
        bench.drain()
        other = bench.trigger()
        bench.clear(run, "work", "down")
        bench.do(dags.set_paused, bench.dag().id, paused)
        assert bench.runs()[0].state == "queued"
        stop(bench, run, how)
        bench.end("down", run=run)
        assert [each.state for each in bench.runs()] == [
            "failed" if how == "cancel" else "success",
            "running",
        ]
        assert bench.states(other)["up"] == "running"

    def test_a_stopped_run_does_not_wait_for_the_teardown_of_the_run_before(self, bench):
        tasks = setup("up"), "work", teardown("down", depends_on_past=True)
        bench.define(*tasks, edges="up>work work>down up>down")
        bench.trigger(logical_date=datetime(2024, 5, 1, tzinfo=UTC))
        bench.end("up"), bench.end("work"), bench.end("down", "failed")
        run = bench.trigger(logical_date=datetime(2024, 5, 2, tzinfo=UTC))
        bench.end("up")
        stop(bench, run, "cancel")
        bench.end("work", "failed")
        assert bench.names == ["down"]
