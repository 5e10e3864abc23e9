"""A list that is made again in another order has each of its items used exactly once."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowctl import DAG, task_group
from flowctl.rules import mapping
from tests.scheduler.test_rerun_inputs import World
from tests.support.real_tasks import RealTasks


def grouped(load, source):
    return task_group(lambda x: load(x), group_id="g", prefix_group_id=False).expand(x=source)


SHAPES = {
    "plain": lambda load, source: load.expand(x=source),
    "map": lambda load, source: load.expand(x=source.map(lambda x: x)),
    "product": lambda load, source: load.expand(x=source, y=[None]),
    "group": grouped,
}


def begin(bench, first, shape="plain", slots=1):
    """`load[0]` has ended. With several slots, the others are launched and have yet to pull."""
    world = World(source=first)
    bench.set_pool("loads", slots)
    with DAG("d") as dag:
        SHAPES[shape](world.reader("load", pool="loads"), world.source("source"))
    real = RealTasks(bench, dag)
    real.play("source", "load[0]")
    return world, real


def rerun(world, real, value):
    world.values["source"] = value
    real.clear("source")
    real.play("source")


@pytest.mark.parametrize(
    ("shape", "slots"), [("plain", 3), ("map", 1), ("product", 1), ("group", 3)]
)
def test_each_instance_keeps_its_item(bench, shape, slots):
    world, real = begin(bench, list("abc"), shape, slots)
    rerun(world, real, list("cab"))
    bench.restart()
    assert real.finish().state == "success"
    assert world.got["load"] == [(0, "a"), (1, "b"), (2, "c")]


class TestOnSQLite:
    @pytest.fixture
    def any_db(self, db):
        return db

    @pytest.mark.parametrize(
        ("first", "again", "loaded"),
        [
            (list("abc"), [list("zabc")], list("abcz")),
            (list("abc"), [list("bc")], list("abc")),
            (list("abc"), [list("ca")], list("ac")),
            (list("aab"), [list("baa")], list("aab")),
            (list("abc"), [list("cba"), ValueError(), list("bca")], list("abc")),
            (tuple("abc"), [tuple("cba")], list("abc")),
            ({"a": 1, "b": 2}, [{"b": 3, "a": 1}], [("a", 1), ("b", 3)]),
        ],
    )
    def test_lists_that_grow_shrink_repeat_and_are_made_often(self, bench, first, again, loaded):
        world, real = begin(bench, first)
        for value in again:
            rerun(world, real, value)
        if spoilt := [name for name, state in bench.states().items() if state == "upstream_failed"]:
            real.clear(*spoilt)
        assert real.finish().state == "success"
        assert sorted(world.values_of("load")) == loaded

    def test_an_expansion_that_runs_again_whole_keeps_the_indexes_that_others_rely_on(self, bench):
        world = World(source=list("abc"))
        with DAG("d") as dag:
            world.reader("load").expand(x=world.reader("e").expand(x=world.source("source")))
        real = RealTasks(bench, dag)
        real.play("source", "e[0]", "e[1]", "e[2]", "load[0]")
        world.values["source"] = list("cba")
        real.clear("source", "e[0]", "e[1]", "e[2]")
        real.play("source")
        assert real.finish().state == "success"
        assert sorted(world.values_of("load")) == list("abc")

    def test_a_run_that_is_cleared_whole_takes_the_new_order(self, bench):
        world, real = begin(bench, list("abc"))
        real.finish()
        world.values["source"], world.got = list("cba"), {}
        real.clear()
        real.finish()
        assert world.got["load"] == [(0, "c"), (1, "b"), (2, "a")]


@given(st.lists(st.integers(0, 5), max_size=6), st.lists(st.integers(0, 5), max_size=6))
def test_elements_follow_their_values_and_never_share_a_place(old, new):
    moves = mapping.moves(old, new)
    assert sorted(moves) == sorted(moves.values())
    kept = [value for at, value in enumerate(old) if new[moves.get(at, at) :][:1] == [value]]
    assert all(kept.count(value) == min(old.count(value), new.count(value)) for value in old)
