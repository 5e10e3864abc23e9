"""What tasks are given while the tasks that feed them are cleared, marked and run again."""

from datetime import timedelta

import pytest

from flowctl import DAG, task, task_group
from flowctl.authoring.definition.base_operator import BaseOperator
from flowctl.authoring.exceptions import AirflowSkipException
from flowctl.executors.base import Executor
from flowctl.models.transitions import attempts
from flowctl.operators.temporal import TimeDeltaTrigger
from flowctl.spec.jobs import Fired
from flowctl.spec.progress import News
from tests.support.real_tasks import RealTasks


@pytest.fixture
def any_db(db):
    """SQLite alone: test_random_reruns.py takes the same statements to the other databases."""
    return db


class World:
    """What sources return, which a test changes between their runs, and what others received."""

    def __init__(self, **values):
        self.values, self.got = values, {}

    def give(self, name):
        if isinstance(value := self.values[name], Exception):
            raise value
        return value

    def source(self, name, **options):
        return task(task_id=name, **options)(lambda: self.give(name))()

    def mapped_source(self, name, count):
        self.values |= {f"{name}{n}": f"{name}{n}" for n in range(count)}
        return task(task_id=name)(lambda n: self.give(f"{name}{n}")).expand(n=list(range(count)))

    def reader(self, name, **options):
        def read(x, y=None, ti=None):
            value = x if y is None else (x, y)
            self.got.setdefault(name, []).append((ti.map_index, value))
            return value

        return task(task_id=name, **options)(read)

    def values_of(self, name):
        return [value for _, value in self.got.get(name, [])]


def etl(bench, world, slots, **options):
    """Four extracts have ended and one load has. `slots` of the other three are launched."""
    bench.set_pool("loads", slots)
    with DAG("d") as dag:
        loads = world.reader("load", pool="loads", **options).expand(x=world.mapped_source("e", 4))
        world.reader("total")(loads)
    real = RealTasks(bench, dag)
    real.play("e[0]", "e[1]", "e[2]", "e[3]", "load[0]")
    return real


def play_all(real, prefix):
    while names := [name for name in real.bench.names if name.startswith(prefix)]:
        real.play(names[0])


@pytest.mark.parametrize("slots", [1, 4])
@pytest.mark.parametrize("restart", [False, True])
def test_each_instance_gets_its_own_item_or_waits(bench, slots, restart):
    real = etl(bench, world := World(), slots)
    world.values["e1"] = "again"
    real.clear("e[1]")
    if restart:
        bench.restart()
    play_all(real, "load")
    bench.advance(seconds=1)
    assert bench.states()["load[1]"] is None
    assert real.finish().state == "success"
    assert sorted(world.got["load"]) == [(0, "e0"), (1, "again"), (2, "e2"), (3, "e3")]
    assert world.values_of("total") == [["e0", "again", "e2", "e3"]]
    assert bench.tasks()["load[1]"].try_number == 1


@pytest.mark.parametrize("slots", [1, 4])
@pytest.mark.parametrize("nothing", [None, AirflowSkipException()])
def test_an_item_that_has_gone_shifts_no_other(bench, slots, nothing):
    real = etl(bench, world := World(), slots, trigger_rule="none_failed")
    world.values["e1"] = nothing
    real.clear("e[1]")
    assert real.finish().state == "success"
    assert sorted(world.got["load"]) == [(0, "e0"), (2, "e2"), (3, "e3")]
    assert bench.states()["load[1]"] == "removed"

    real.clear("load[2]")
    real.finish()
    assert world.got["load"][-1] == (2, "e2")

    world.got.clear()
    real.clear(*(f"load[{n}]" for n in range(4)))
    real.finish()
    assert world.got["load"] == [(0, "e0"), (1, "e2"), (2, "e3")]


def test_an_item_that_appears_gets_a_new_instance(bench):
    world = World()
    with DAG("d") as dag:
        world.reader("load").expand(x=world.mapped_source("e", 3))
    world.values["e0"] = None
    real = RealTasks(bench, dag)
    real.play("e[0]", "e[1]", "e[2]", "load[0]")
    world.values["e0"] = "late"
    real.clear("e[0]")
    real.finish()
    assert sorted(world.got["load"]) == [(0, "e1"), (1, "e2"), (2, "late")]


SHAPES = {
    "plain": (lambda f, a, b: f.expand(x=a), ["A0", "A1", "A2"], ["A0"]),
    "map": (lambda f, a, b: f.expand(x=a.map(str.lower)), ["a0", "a1", "a2"], ["a0"]),
    "kwargs": (
        lambda f, a, b: f.expand_kwargs(a.map(lambda x: {"x": x})),
        ["A0", "A1", "A2"],
        ["A0"],
    ),
    "concat": (
        lambda f, a, b: f.expand(x=a.concat(b)),
        ["A0", "A1", "b0", "b1", "A2"],
        ["A0", "b0", "b1"],
    ),
    "zip": (lambda f, a, b: f.expand(x=a.zip(b)), [("A0", "b0"), ("A1", "b1")], [("A0", "b0")]),
    "zip and fill": (
        lambda f, a, b: f.expand(x=a.zip(b, fillvalue="-")),
        [("A0", "b0"), ("A1", "b1"), ("A2", "-")],
        [("A0", "b0"), ("-", "b1")],
    ),
    "product": (
        lambda f, a, b: f.expand(x=b, y=a),
        [("b0", "A0"), ("b0", "A1"), ("b1", "A0"), ("b1", "A1"), ("b0", "A2"), ("b1", "A2")],
        [("b0", "A0"), ("b1", "A0")],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("length", [3, 1])
def test_a_list_that_changes_length_has_each_item_used_once(bench, shape, length):
    expand, longer, shorter = SHAPES[shape]
    world = World(a=["old0", "old1"], b=["b0", "b1"])
    with DAG("d", max_active_tasks=2) as dag:
        loads = expand(world.reader("load"), world.source("a"), world.source("b"))
        world.reader("total")(loads)
    real = RealTasks(bench, dag)
    real.play("a", "b")
    world.values["a"] = [f"A{n}" for n in range(length)]
    real.clear("a")
    play_all(real, "load")
    assert real.finish().state == "success"
    expected = longer if length == 3 else shorter
    assert [value for _, value in sorted(world.got["load"])] == expected
    assert len(world.values_of("total")[0]) == len(expected)


def test_a_dict_and_one_of_multiple_outputs_are_read_from_the_rerun(bench):
    world = World(a={"k": 1}, b={"rows": [1]})
    with DAG("d") as dag:
        world.reader("pairs").expand(x=world.source("a"))
        world.reader("rows").expand(x=world.source("b", multiple_outputs=True)["rows"])
    real = RealTasks(bench, dag)
    real.play("a", "b")
    world.values = {"a": {"k": 2, "l": 3}, "b": {"rows": [4, 5]}}
    real.clear("a", "b")
    real.play("pairs[0]", "rows[0]")
    real.finish()
    assert sorted(world.got["pairs"]) == [(0, ("k", 2)), (1, ("l", 3))]
    assert sorted(world.got["rows"]) == [(0, 4), (1, 5)]


def test_the_tasks_of_a_lane_agree_on_its_item_when_lanes_come_and_go(bench):
    world = World()
    with DAG("d") as dag:

        @task_group
        def g(x):
            world.reader("first")(x) >> world.reader("second")(x)

        g.expand(x=world.mapped_source("e", 4))
    world.values["e2"] = None
    real = RealTasks(bench, dag)
    real.play("e[0]", "e[1]", "e[2]", "e[3]", "g.first[0]", "g.first[1]", "g.first[2]")
    world.values |= {"e0": None, "e2": "e2"}
    real.clear("e[0]", "e[2]")
    assert real.finish().state == "success"
    assert sorted(world.got["first"]) == [(0, "e0"), (1, "e1"), (2, "e3"), (3, "e2")]
    assert sorted(world.got["second"]) == [(1, "e1"), (2, "e3"), (3, "e2")]


def test_a_running_reducer_waits_for_the_whole_list(bench):
    real = etl(bench, world := World(), 4)
    play_all(real, "load")
    real.clear("load[2]")
    real.play("total")
    assert "total" not in world.got
    real.finish()
    assert world.values_of("total") == [["e0", "e1", "e2", "e3"]]


def chain(bench, world, rule="all_success"):
    """`c` has been launched, and pulls from `a`, which is two steps above it."""
    with DAG("d") as dag:

        @task(trigger_rule=rule)
        def c(ti=None):
            world.got["c"] = ti.xcom_pull("a")

        first = world.source("a")
        first >> task(task_id="b")(lambda: None)() >> c()
        first >> task(task_id="other")(lambda: None)()
    real = RealTasks(bench, dag)
    real.play("a", "b", "other")
    return real


@pytest.mark.parametrize("rule", ["all_success", "one_success"])
def test_a_task_that_pulls_in_the_middle_of_its_work_waits_there(bench, rule):
    real, waits = chain(bench, world := World(a=1), rule), []
    world.values["a"] = 2
    real.clear("a")
    real.on_wait = lambda reason: (waits.append(reason), real.play("a"))
    real.play("c")
    assert world.got["c"] == 2
    assert waits == ["waiting for upstream task `a`, which is being run again"]


def test_a_task_does_not_take_a_failed_rerun_for_none(bench):
    real = chain(bench, world := World(a=1))
    world.values["a"] = ValueError()
    real.clear("a")
    real.play("a", "c")
    assert "c" not in world.got
    assert "`a` was cleared and then failed" in bench.tasks()["c"].reason


def test_a_task_that_need_not_wait_for_another_does_not_in_a_cleared_run(bench):
    world = World(fast=1, slow=2)
    with DAG("d") as dag:
        sources = [world.source("fast"), world.source("slow")]
        world.reader("first", trigger_rule="one_success")(sources)
    real = RealTasks(bench, dag)
    real.finish()
    real.clear()
    real.play("fast", "first")
    assert world.values_of("first")[-1] == [1, None]


def test_a_reducer_that_could_start_early_is_not_cut_short_by_a_rerun(bench):
    world = World()
    bench.set_pool("p", 0)
    with DAG("d") as dag:
        world.reader("total", trigger_rule="one_success", pool="p")(world.mapped_source("e", 2))
    real = RealTasks(bench, dag)
    real.play("e[0]", "e[1]")
    real.clear("e[1]")
    bench.set_pool("p", 1)
    real.play("total")
    real.finish()
    assert world.values_of("total") == [["e0", "e1"]]


class Deferring(BaseOperator):
    template_fields = ("text",)

    def __init__(self, text, got, **options):
        super().__init__(**options)
        self.text, self.got = text, got

    def execute(self, context):
        self.defer(trigger=TimeDeltaTrigger(timedelta(hours=1)), method_name="resume")

    def resume(self, context, event):
        self.got.append((self.text, event))


@pytest.mark.parametrize("cleared", ["before it fires", "once it is launched"])
def test_a_deferred_task_resumes_with_its_event_and_the_new_value(bench, cleared):
    world, got = World(a="old"), []
    with DAG("d") as dag:
        world.source("a") >> Deferring("{{ ti.xcom_pull('a') }}", got, task_id="b")
    real = RealTasks(bench, dag)
    real.play("a")
    job = real.job("b")
    real.play("b")
    world.values["a"] = "new"
    if cleared == "before it fires":
        real.clear("a")
    resume = attempts.open_resume(bench.tasks()["b"].resume)
    bench.do(
        lambda conn: bench.engine.hear([News([attempts.fire(conn, job, resume, Fired(0, "7"))])])
    )
    if cleared == "once it is launched":
        real.clear("a")
        real.play("b")
    assert bench.names == ["a"]
    real.finish()
    assert (got, bench.tasks()["b"].try_number) == ([("new", 7)], 1)


@pytest.mark.parametrize("waits_as", ["scheduled", "up_for_retry"])
@pytest.mark.parametrize("rerun", [2, ValueError()])
def test_a_waiting_task_is_judged_again_after_its_upstream(bench, waits_as, rerun):
    world = World(a=1)
    bench.set_pool("p", int(waits_as != "scheduled"))
    with DAG("d") as dag:
        world.reader("b", pool="p", retries=1, retry_delay=10)(world.source("a"))
    real = RealTasks(bench, dag)
    real.play("a")
    if waits_as == "up_for_retry":
        bench.end("b", "failed")
    assert bench.states()["b"] == waits_as
    world.values["a"] = rerun
    real.clear("a")
    bench.set_pool("p", 1)
    bench.advance(seconds=10)
    assert bench.names == ["a"]
    real.finish()
    expected = ([2], "success") if rerun == 2 else ([], "upstream_failed")
    assert (world.values_of("b"), bench.states()["b"]) == expected


class Broker(Executor):
    def submit(self, launches):
        pass


def test_a_task_that_waits_for_a_worker_is_taken_back(bench):
    bench.define("a", "b", edges="a>b")
    run = bench.trigger()
    bench.engine.use(Broker(bench))
    bench.end("a")
    queued = bench.tasks()["b"].attempt_pk
    bench.clear(run, "a")
    assert bench.do(attempts.claim, queued, "worker") is None
    assert (bench.states()["b"], bench.tasks()["b"].try_number) == (None, 0)
