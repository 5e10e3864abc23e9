"""Runs by partition key, on the scheduler's engine."""

import itertools
import json
import random
import sys
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from flowctl.actions import Actor, backfills
from flowctl.authoring.definition.assets import Asset, AssetAlias
from flowctl.models.queries import assets as assets_read
from flowctl.models.queries.reader import Reader
from flowctl.models.schema import asset_tables, tables
from flowctl.models.transitions import assets, dags
from flowctl.models.transitions.imported import asset_events as imported_events
from flowctl.models.transitions.imported.records import AssetEvent
from flowctl.rules.partitions.mappers import (
    AllowedKeyMapper,
    FixedKeyMapper,
    PartitionMapper,
    RollupMapper,
)
from flowctl.rules.partitions.matching import Matcher
from flowctl.rules.partitions.stored import Mappers
from flowctl.rules.partitions.temporal import FanOutMapper, StartOfDayMapper, StartOfWeekMapper
from flowctl.rules.partitions.windows import (
    DayWindow,
    MinimumCount,
    SegmentWindow,
    WeekWindow,
    Window,
)
from flowctl.spec.dag import Schedule, TaskSpec
from flowctl.spec.errors import Invalid
from flowctl.spec.jobs import Done
from flowctl.spec.progress import DagCodeAnswer
from flowctl.spec.records import AssetUpdate
from flowctl.spec.scope import ALL_DAGS
from tests.partitions.steps import A, B, by_assets, by_cron, keys, send, waits
from tests.support.bench import Bench

DAILY = RollupMapper(upstream_mapper=StartOfDayMapper(), window=DayWindow())
WEEK = FanOutMapper(upstream_mapper=StartOfWeekMapper(), window=WeekWindow())


def day(number, hour=0):
    return datetime(2024, 6, number, hour, tzinfo=UTC)


def hours(*numbers):
    return [f"2024-06-01T{hour:02}:00:00" for hour in numbers]


def regions(policy=None):
    window = SegmentWindow(["us", "eu", "apac"])
    return RollupMapper(upstream_mapper=FixedKeyMapper("all"), window=window, wait_policy=policy)


def consumed(bench, run):
    with bench.db.read() as conn:
        return [(e.asset.name, e.partition_key) for e in assets.consumed_by(conn, run.id)]


def refusals(bench):
    rows = bench.rows(tables.audit.select().where(tables.audit.c.event == "asset_event_refused"))
    return [json.loads(row.detail)["reason"] for row in rows]


def test_a_key_and_its_date_pass_from_a_tick_through_an_asset(bench):
    bench.define("use", schedule=by_assets(A))
    make = TaskSpec("make", outlets=[A.to_ref()])
    schedule = by_cron("0 0 * * *", timezone="Asia/Tokyo", run_offset=-1, key_format="%Y/%m/%d")
    bench.define(make, dag_id="up", schedule=schedule)
    bench.advance(hours=3)
    [run] = bench.runs("up")
    assert (run.partition_key, run.logical_date, run.run_after) == ("2024/06/01", None, day(1, 15))
    assert run.run_id.startswith("scheduled__2024-06-01T15:00:00+00:00__2024-06-01__")
    bench.end("make", assets=[AssetUpdate(A.to_ref())])
    bench.settle()
    [below] = bench.runs()
    assert (below.partition_key, below.partition_date) == ("2024/06/01", run.partition_date)
    assert run.partition_date == datetime(2024, 5, 31, 15, tzinfo=UTC)
    bench.restart()
    bench.advance(days=1)
    assert keys(bench, "up") == ["2024/06/01", "2024/06/02"]


def test_both_assets_must_have_the_same_key(bench):
    bench.define("t", schedule=by_assets(A & B))
    send(bench, A, "x", "y")
    send(bench, B, "z")
    assert waits(bench)["x"] == "a [updated] and b"
    bench.restart()
    send(bench, B, "y")
    [run] = bench.runs()
    assert consumed(bench, run) == [("a", "y"), ("b", "y")]
    assert sorted(waits(bench)) == ["x", "z"]


def test_a_rollup_waits_for_its_window_and_says_what_it_lacks(bench):
    bench.define("t", schedule=by_assets(A, DAILY))
    send(bench, A, *hours(*range(22), 3), "2024-06-01T22:30:00")
    lacks = "2024-06-01T22:00:00 and 2024-06-01T23:00:00"
    assert waits(bench) == {"2024-06-01": f"a [22 of 24 keys; lacks {lacks}]"}
    send(bench, A, *hours(22, 23))
    [run] = bench.runs()
    assert (run.partition_key, run.partition_date) == ("2024-06-01", day(1))
    assert (len(consumed(bench, run)), waits(bench)) == (26, {})


def test_a_minimum_count_takes_all_that_came_together(bench):
    bench.define("t", schedule=by_assets(A, regions(MinimumCount(2))))
    send(bench, A, "us", "eu", "apac")
    assert [len(consumed(bench, run)) for run in bench.runs()] == [3]
    bench.define("t", schedule=by_assets(A, regions(MinimumCount(4))))
    send(bench, A, "us")
    assert waits(bench) == {"all": "a [MinimumCount(n=4) can never be met by a window of 3]"}


def test_a_fan_out_makes_its_runs_in_order_as_there_is_room(bench):
    bench.define("t", schedule=by_assets(A, WEEK), max_active_runs=2)
    send(bench, A, "2024-06-05T10:00:00")
    assert keys(bench) == ["2024-06-03", "2024-06-04"]
    bench.define("t", schedule=by_assets(A | B, WEEK), max_active_runs=2)  # mapped afresh
    bench.drain()
    assert [run.partition_date for run in bench.runs()] == [day(n) for n in range(3, 10)]


@pytest.mark.parametrize(("batch", "expected"), [(False, [1, 1, 1]), (True, [1, 2])])
def test_events_of_one_key_share_a_run_only_if_batched(bench, batch, expected):
    bench.define("t", schedule=by_assets(A, batch_asset_events=batch), max_active_runs=1)
    for _ in range(3):
        send(bench, A, "x")
    bench.drain()
    assert [len(consumed(bench, run)) for run in bench.runs()] == expected


def test_events_that_cannot_be_mapped_are_refused_with_a_reason(bench):
    narrow = FanOutMapper(
        upstream_mapper=StartOfWeekMapper(), window=WeekWindow(), max_downstream_keys=6
    )
    bench.define("t", schedule=by_assets(A | B, AllowedKeyMapper(["us"]), {B: narrow}))
    send(bench, A, "mars", None, "us")
    send(bench, B, *hours(0))
    assert keys(bench) == ["us"]
    assert refusals(bench) == [
        "the key 'mars' of a cannot be mapped: ValueError: 'mars' is not one of the allowed keys",
        "an event of a has no partition key",
        "the key '2024-06-01T00:00:00' of b maps to 7 keys, and max_downstream_keys is 6",
    ]


def test_a_keyed_event_starts_no_dag_without_partitions(bench):
    bench.define("t", schedule=Schedule(assets=A.to_condition()))
    send(bench, A, "x")
    assert bench.runs() == []
    assert [row.key for row in bench.rows(asset_tables.asset_partition.select())] == ["x"]
    assert assets_read.last_keyed(Reader(bench.db, ALL_DAGS), bench.dag().id) == ["a"]


def test_a_changed_mapper_takes_the_events_that_wait(bench):
    bench.define("t", schedule=by_assets(A, DAILY))
    send(bench, A, *hours(1, 2))
    bench.define("t", schedule=by_assets(A, StartOfDayMapper(), batch_asset_events=True))
    assert (keys(bench), waits(bench)) == (["2024-06-01"], {})


def test_a_key_has_waited_since_its_first_event_whatever_is_edited(bench):
    bench.define("t", schedule=by_assets(A, regions()))
    send(bench, A, "us")
    bench.advance(hours=1)
    send(bench, A, "eu")
    bench.define("t", schedule=by_assets(A, regions(MinimumCount(3))))
    [wait] = bench.rows(asset_tables.partition_wait.select())
    assert wait.since == min(
        row.created_at for row in bench.rows(asset_tables.asset_event.select())
    )


def test_a_dropped_event_no_longer_counts(bench):
    bench.define("t", schedule=by_assets(A, regions()))
    us, _ = send(bench, A, "us", "eu")
    bench.do(assets.unqueue, bench.dag().id, [us])
    send(bench, A, "apac")
    assert waits(bench) == {"all": "a [2 of 3 keys; lacks us]"}


def test_a_manual_run_takes_a_key_that_fits(bench):
    bench.define("t", schedule=by_assets(A, DAILY))
    bench.define("t", dag_id="plain")
    assert bench.trigger(partition_key="2024-06-02").partition_date == day(2)
    for dag_id, key, words in [
        ("d", "June", "does not fit"),
        ("d", " ", "not blank"),
        ("plain", "x", "has no partitions"),
    ]:
        with pytest.raises(Invalid, match=words):
            bench.trigger(dag_id, partition_key=key)


def test_each_key_runs_once_both_sides_have_it_in_any_order(bench):
    bench.define("t", schedule=by_assets(A & B), max_active_runs=3)
    chance = random.Random(7)
    events = [(asset, f"k{n}") for asset in (A, B) for n in range(12) if asset is A or n % 3]
    chance.shuffle(events)
    for asset, key in events:
        send(bench, asset, key)
        if chance.random() < 0.2:
            bench.restart()
    bench.drain()
    assert sorted(keys(bench)) == sorted(f"k{n}" for n in range(12) if n % 3)
    assert sorted(waits(bench)) == ["k0", "k3", "k6", "k9"]


@pytest.mark.parametrize("aliases", [["late"], ["late", "other"]])
def test_an_alias_completes_a_condition(bench, aliases):
    condition = (Asset.ref(name="a") & AssetAlias("late")).to_condition()
    bench.define("t", schedule=Schedule(assets=condition))
    send(bench, A, None, None)
    bench.do(assets.add_event, AssetUpdate(A.to_ref(), aliases=["other", "third"]))
    assert bench.runs() == []
    bench.do(assets.add_event, AssetUpdate(B.to_ref(), aliases=aliases))
    assert [len(consumed(bench, run)) for run in bench.runs()] == [4]


@pytest.mark.parametrize("kind", ["plain", "many keys", "one key"])
def test_an_event_costs_the_same_however_many_wait(db, kind):
    bench = Bench(db, clock=None)  # it counts SQLite's steps
    plain = Schedule(assets=(A & B).to_condition())
    bench.define("t", schedule=plain if kind == "plain" else by_assets(A & B))
    names = (f"k{n}" if kind == "many keys" else "k" for n in range(10_000))
    steps = []

    def count(connection, *_):
        connection.connection.set_progress_handler(lambda: steps.append(1), 10)

    def cost(more):
        send(bench, A, *(None if kind == "plain" else next(names) for _ in range(more)))
        steps.clear()
        send(bench, A, None if kind == "plain" else next(names))
        return len(steps)

    sa.event.listen(bench.db.engine, "before_cursor_execute", count)
    assert cost(10) * 1.2 > cost(300) > 0


class Upper(PartitionMapper):
    def to_downstream(self, key):
        return key.upper()


def be_host(bench, mapper, dies_of=lambda asked: False):
    matcher = Matcher(A.to_condition(), Mappers(mapper, []), 10)
    while bench.orders:
        order = bench.orders.pop()
        asked = order.job.asked
        done = Done(error="killed") if dies_of(asked) else Done(answers=matcher.answer(asked))
        bench.engine.hear([DagCodeAnswer(serial=order.serial, dag_id="d", done=done)])
        bench.settle()


def test_events_outlast_a_host_that_fails(bench):
    bench.define("t", schedule=by_assets(A, Upper()))
    send(bench, A, "x")

    be_host(bench, Upper(), lambda asked: True)
    assert bench.dag().error == "Its partition mappers failed on the key 'x' of a: killed"
    bench.advance(minutes=10)
    be_host(bench, Upper())
    assert (keys(bench), bench.dag().error) == (["X"], None)


def test_a_slow_mapper_gets_through_a_burst(bench):
    bench.define("t", schedule=by_assets(A, Upper()))
    send(bench, A, *"abcdefghij")
    be_host(bench, Upper(), lambda asked: len(asked.events) > 3)
    assert (keys(bench), bench.dag().error) == (list("ABCDEFGHIJ"), None)


def test_the_key_that_kills_a_host_is_named_and_those_before_it_run(bench):
    bench.define("t", schedule=by_assets(A, Upper()))
    *_, bad = send(bench, A, "x", "y", "bad")
    be_host(bench, Upper(), lambda asked: any(event.id == bad for event in asked.events))
    assert keys(bench) == ["X", "Y"]
    assert "on the key 'bad' of a" in bench.dag().error
    bench.do(assets.unqueue, bench.dag().id, [bad])
    assert bench.dag().error is None


class Wild(PartitionMapper):
    def to_downstream(self, key):
        return {"exit": sys.exit, "endless": lambda: itertools.repeat("k")}.get(key, key.upper)()


def test_a_mapper_that_exits_or_never_ends_costs_only_that_event(bench):
    bench.define("t", schedule=by_assets(A, Wild()))
    send(bench, A, "exit", "endless", "x")
    be_host(bench, Wild())
    assert keys(bench) == ["X"]
    assert [each.split("mapped: ")[1] for each in refusals(bench)] == [
        "SystemExit: ",
        "ValueError: Wild gave more than 1,000,000 keys",
    ]


def test_a_window_that_failed_is_asked_again(bench):
    members = []

    class LookedUp(Window):
        def to_upstream(self, key):
            return members[0]

    mapper = RollupMapper(upstream_mapper=FixedKeyMapper("all"), window=LookedUp())
    bench.define("t", schedule=by_assets(A, mapper))
    send(bench, A, "us")
    be_host(bench, mapper)
    assert waits(bench) == {"all": "a [its window fails: IndexError: list index out of range]"}
    members.append(["us"])
    bench.advance(minutes=10)
    be_host(bench, mapper)
    assert (keys(bench), waits(bench)) == (["all"], {})


def test_keyed_events_do_not_count_once_a_dag_has_no_partitions(bench):
    bench.define("t", schedule=by_assets(A & B))
    send(bench, A, "x", "y")
    bench.define("t", schedule=Schedule(assets=(A & B).to_condition()))
    send(bench, B, None)
    assert (bench.runs(), waits(bench)) == ([], {})
    assert refusals(bench) == ["the schedule no longer takes partition keys from assets"]
    send(bench, A, None)
    assert [consumed(bench, run) for run in bench.runs()] == [[("b", None), ("a", None)]]


def test_no_key_waits_on_account_of_an_asset_that_left_the_schedule(bench):
    bench.define("t", schedule=by_assets(A & B))
    send(bench, A, "x")
    send(bench, B, "y")
    bench.define("t", schedule=by_assets(B))
    assert (keys(bench), waits(bench)) == (["y"], {})
    assert refusals(bench) == ["the schedule no longer has the asset a"]


def test_keys_with_no_date_are_backfilled_in_turn_if_a_task_depends_on_the_past(bench):
    bench.define(TaskSpec("t", depends_on_past=True), schedule=by_assets(A))
    ada, wanted = Actor("ada", "cli"), ("c", "a", "b")
    request = backfills.Request(dag_id="d", start=day(1), end=day(1), partition_keys=wanted)
    backfills.create(bench.db, ada, backfills.plan(bench.db, ada, request))
    bench.settle()
    states = {run.partition_key: bench.states(run)["t"] for run in bench.runs()}
    assert states == {"c": "running", "a": None, "b": None}


def test_a_backfilled_partition_is_not_scheduled_again(bench):
    schedule = by_cron("0 6 * * *", run_offset=-1, key_format="%Y-%m-%d")
    schedule.start_date, schedule.catchup = datetime(2024, 5, 30, tzinfo=UTC), True
    bench.define("t", schedule=schedule, paused_at_creation=True)
    ada, wanted = Actor("ada", "cli"), ("2024-05-30", "2024-06-01")
    request = backfills.Request(dag_id="d", start=day(1), end=day(1), partition_keys=wanted)
    plan = backfills.plan(bench.db, ada, request)
    assert plan.sentence == "1 run to create. Dates still to come are left out."
    backfills.create(bench.db, ada, plan)
    bench.do(dags.set_paused, bench.dag().id, False)
    bench.drain()
    assert sorted(keys(bench)) == ["2024-05-29", "2024-05-30", "2024-05-31"]


def test_imported_events_keep_their_keys_and_stop_counting_once_airflow_has_run_them(bench):
    bench.define("t", schedule=by_assets(A, regions()))

    def store(key, number, **fate):
        fate = {"started": {}, "queued_for": []} | fate
        origin = None, None, None, -1
        event = AssetEvent(number, A.to_ref(), "{}", [], day(1), *origin, **fate, partition_key=key)
        bench.do(imported_events.store, [event], {"d": bench.dag().id}, None, None)
        bench.restart()
        bench.settle()

    store("us", 1, queued_for=["d"])
    store("eu", 2, queued_for=["d"])
    assert waits(bench) == {"all": "a [2 of 3 keys; lacks apac]"}
    store("us", 1, started={"d": "theirs"})
    assert waits(bench) == {"all": "a [1 of 3 keys; lacks apac and us]"}
    assert {row.key for row in bench.rows(asset_tables.asset_partition.select())} == {"us", "eu"}
