"""Slots for a task that needs several, and for a sensor that waits in its process."""

from datetime import timedelta

import pytest

from flowctl.models.columns import now
from flowctl.models.schema.tables import attempt
from flowctl.models.transitions import dags, inbox, pokes
from flowctl.spec.dag import TaskSpec
from flowctl.spec.jobs import Resume


def crowd(bench, **large):
    bench.set_pool("p", 2)
    small = [TaskSpec(f"s{n}", pool="p") for n in range(6)]
    bench.define(*small, dag_id="small")
    bench.define(TaskSpec("large", pool="p", priority_weight=9, **large), dag_id="large")
    return bench.trigger("small"), bench.trigger("large")


@pytest.mark.parametrize("restart", [False, True])
def test_a_task_of_two_slots_is_not_overtaken_and_the_others_say_why(bench, restart):
    small, _ = crowd(bench, pool_slots=2)
    if restart:
        bench.restart()
    bench.end("s0")
    assert bench.names == ["s1"]
    assert "reserved for any task that needs several" in bench.tasks(small)["s5"].reason
    bench.end("s1")
    assert bench.names == ["large"]
    bench.end("large")
    assert bench.names == ["s2", "s3"]


@pytest.mark.parametrize(
    "large", [{"pool_slots": 3}, {"pool_slots": 2, "max_active_tis_per_dag": 0}]
)
def test_a_task_that_could_not_start_anyway_reserves_nothing(bench, large):
    crowd(bench, **large)
    bench.end("s0")
    assert bench.names == ["s1", "s2"]


def test_a_reservation_ends_when_its_dag_is_paused(bench):
    crowd(bench, pool_slots=2)
    bench.end("s0")
    bench.do(dags.set_paused, bench.dag("large").id, True)
    assert bench.names == ["s1", "s2"]


def pause(bench, name, seconds=10):
    job = next(job for key, job in bench.running.items() if key[2] == name)

    def release(conn):
        pokes.pause(conn, job, "waiting for rain", now() + timedelta(seconds=seconds))
        inbox.post(conn, "attempt", [job.attempt_id])

    bench.do(release)


def holders(bench):
    held = {row.id for row in bench.rows(attempt.select()) if row.holds_slot}
    return sorted(key[2] for key, job in bench.running.items() if job.attempt_id in held)


@pytest.fixture
def sensing(bench):
    """`sensor` is between pokes, and `work` has the one slot."""
    bench.set_pool("p", 1)
    bench.define(TaskSpec("sensor", pool="p", priority_weight=2), TaskSpec("work", pool="p"))
    run = bench.trigger()
    pause(bench, "sensor")
    assert holders(bench) == ["work"]
    return run


UPSETS = {
    "nothing": lambda bench: None,
    "restart": lambda bench: bench.restart(),
    "pause": lambda bench: bench.do(dags.set_paused, bench.dag().id, True),
    "pool": lambda bench: bench.set_pool("p", 1, description="changed"),
    "sweep": lambda bench: bench.advance(seconds=61),
}


@pytest.mark.parametrize("upset", UPSETS)
def test_a_poke_waits_for_its_slot_and_says_so(bench, sensing, upset):
    bench.advance(seconds=10)
    UPSETS[upset](bench)
    bench.settle()
    assert holders(bench) == ["work"]
    held_back = "its next poke is due, but pool `p` is full (1 of 1)"
    assert bench.tasks()["sensor"].reason == f"waiting for rain; {held_back}"
    bench.end("work")
    assert holders(bench) == ["sensor"]
    assert bench.tasks()["sensor"].reason == "waiting for rain"


def test_a_poke_holds_its_slot_and_not_before_it_is_due(bench, sensing):
    bench.end("work", "up_for_reschedule", resume=Resume("poke"), wake_at=now() + timedelta(0, 11))
    assert holders(bench) == []
    bench.advance(seconds=10)
    bench.restart()
    bench.advance(seconds=1)
    assert bench.names == holders(bench) == ["sensor"]
    pause(bench, "sensor")
    assert holders(bench) == ["work"]


def test_a_sensor_that_is_cleared_between_pokes_starts_afresh(bench, sensing):
    bench.advance(seconds=10)
    bench.clear(sensing, "sensor")
    bench.end("work")
    assert holders(bench) == []
    bench.end("sensor", "failed")
    assert holders(bench) == ["sensor"]
    assert bench.tasks()["sensor"].try_number == 2


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("is_sensor", "seconds"), [(True, 5), (False, 1800)])
def test_a_reservation_does_not_count_on_a_task_that_may_wait_for_those_behind_it(
    bench, is_sensor, seconds, restart
):
    bench.set_pool("p", 2)
    bench.define(TaskSpec("waits", pool="p", is_sensor=is_sensor), dag_id="first")
    bench.trigger("first")
    large = TaskSpec("large", pool="p", pool_slots=2, priority_weight=9)
    bench.define(large, TaskSpec("awaited", pool="p"), TaskSpec("later", pool="p"))
    bench.trigger()
    bench.advance(seconds=seconds - 1)
    if restart:
        bench.restart()
        bench.settle()
    assert bench.names == ["waits"]
    bench.advance(seconds=1)
    assert bench.names == ["awaited", "waits"]
    bench.end("waits")
    assert bench.names == ["awaited"]
    bench.end("awaited")
    assert bench.names == ["large"]
