"""Tries that wait for the user's code to place them, with the test playing its host."""

from msgspec.structs import replace

from flowctl.models.transitions import attempts
from flowctl.rules import reasons
from flowctl.spec.dag import PodConfig, TaskSpec
from flowctl.spec.jobs import Done
from flowctl.spec.progress import AskDagCode, DagCodeAnswer


def placed(*names, **fields):
    return [TaskSpec(name, is_placed_by_code=True, **fields) for name in names]


def answer(bench, **changes):
    """Answer the open questions. Returns the tasks that they were about."""
    questions = [each for each in bench.orders if isinstance(each, AskDagCode)]
    bench.orders.clear()
    for each in questions:
        found = [replace(usual, **changes.get(ti.task_id, {})) for ti, usual in each.job.tries]
        bench.engine.hear([DagCodeAnswer("d", each.serial, Done(placements=found))])
    bench.settle()
    return [ti.task_id for each in questions for ti, _ in each.job.tries]


def test_tasks_that_are_ready_together_start_by_the_answer(bench):
    bench.set_pool("one", 1)
    bench.define(TaskSpec("plain", pool="one", priority_weight=5), *placed("low", "high"))
    run = bench.trigger()
    assert {row.reason for row in bench.tasks(run).values()} == {reasons.BEING_PLACED}
    asked = answer(bench, low={"pool": "one"}, high={"pool": "one", "priority_weight": 9})
    assert (sorted(asked), bench.names) == (["high", "low"], ["high"])
    assert bench.tasks(run)["low"].reason == "pool `one` is full (1 of 1)"
    bench.set_pool("one", 2)
    assert bench.names == ["high", "plain"]
    bench.drain()
    assert bench.started == ["high", "plain", "low"]


def test_a_worker_and_a_new_scheduler_see_the_stored_choice(bench):
    bench.set_pool("one", 1)
    bench.define(*placed("a", "b"))
    run = bench.trigger()
    choice = {"pool": "one", "queue": "gpu", "pod": PodConfig("{}"), "max_tries": 4}
    answer(bench, a=choice | {"priority_weight": 2}, b=choice)
    [job] = bench.running.values()
    [launch] = bench.do(attempts.launches, [job.attempt_id])
    assert launch.job.task == job.task and job.task.pod == PodConfig("{}")
    assert (launch.job.ti.queue, launch.job.ti.max_tries) == ("gpu", 4)
    bench.restart()
    bench.settle()
    assert answer(bench, b=choice) == ["b"]
    assert bench.names == ["a"]
    bench.drain()
    bench.clear(run, "a")
    assert answer(bench) == ["a"]
    assert (bench.names, bench.tasks(run)["a"].pool) == (["a"], "default_pool")


def test_an_answer_from_before_a_clear_is_not_used(bench):
    bench.define(*placed("a"))
    run = bench.trigger()
    old = bench.orders[:]
    bench.orders.clear()
    bench.clear(run)
    new, bench.orders[:] = bench.orders[:], old
    assert answer(bench, a={"queue": "old"}) == ["a"] and not bench.running
    bench.orders[:] = new
    answer(bench, a={"queue": "new"})
    assert [job.ti.queue for job in bench.running.values()] == ["new"]


def test_a_wait_for_the_file_has_its_reason_and_the_answer_still_counts(bench):
    bench.define(*placed("a"))
    run = bench.trigger()
    [question] = [each for each in bench.orders if isinstance(each, AskDagCode)]
    bench.engine.hear([DagCodeAnswer("d", question.serial, Done(), "waiting for its DAG file")])
    bench.settle()
    assert bench.tasks(run)["a"].reason == "waiting for its DAG file"
    assert (answer(bench), bench.names) == (["a"], ["a"])


def test_tasks_that_are_judged_in_separate_steps_still_start_by_weight(bench, monkeypatch):
    monkeypatch.setattr("flowctl.scheduler.decider._BUDGET", 0)
    monkeypatch.setattr("flowctl.scheduler.decider.time.monotonic", lambda: 0)
    bench.set_pool("one", 1)
    bench.define(*placed("a", "b", pool="one"))
    bench.trigger()
    first, second = (each for each in bench.orders if isinstance(each, AskDagCode))
    for question, weight in (first, 1), (second, 9):
        bench.orders[:] = [question]
        [name] = answer(bench, a={"priority_weight": weight}, b={"priority_weight": weight})
    assert bench.names == [name]
