"""Successes that arrive together share their statements, and each keeps its own values."""

from flowctl.models.schema.tables import attempt, xcom
from flowctl.models.transitions import results, xcoms
from flowctl.spec.jobs import Result
from flowctl.spec.progress import Details, NotStored, Succeeded
from flowctl.spec.records import XCom
from flowctl.spec.states import TaskState
from tests.support.wide_runs import statements

FIRST, SECOND = ([f"{letter}{n}" for n in range(12)] for letter in "ab")


def start(bench):
    edges = " ".join(map("{}>{}".format, FIRST, SECOND))
    bench.define(*FIRST, *SECOND, edges=edges, max_active_tasks=32)
    return bench.trigger()


def successes(bench):
    """Only every other one has a label and rendered fields."""
    jobs, bench.running = bench.running.values(), {}
    found = []
    for job in jobs:
        n = int(job.ti.task_id[1:])
        result = Result(TaskState.SUCCESS, xcoms=[XCom("return_value", str(n))], cpu_seconds=n / 2)
        result.map_label = f"it's {n}%" if n % 2 else None
        details = Details(pid=n + 1, rendered=f'{{"n": {n}}}' if n % 2 else None)
        found.append(Succeeded(job, result, details, pushed=n == 0))
    return found


def test_each_has_its_own_values_and_starts_its_own_downstream(bench):
    start(bench)
    heard = successes(bench)
    pushed = next(each.job for each in heard if each.pushed)
    bench.do(xcoms.put, pushed.ti.pk, [XCom("return_value", '"early"')])
    bench.engine.hear(heard)
    with statements(bench) as seen:
        bench.engine.step()
    bench.settle()
    assert sum(text.startswith("UPDATE attempt") for text, _ in seen) <= 2  # of two shapes
    assert bench.names == sorted(SECOND)
    tasks = bench.tasks()
    ended = {row.ti_pk: row for row in bench.rows(attempt.select())}
    values = {row.ti_pk: row.value for row in bench.rows(xcom.select())}
    for n, (name, below) in enumerate(zip(FIRST, SECOND, strict=True)):
        task, one = tasks[name], ended[tasks[name].id]
        assert (task.state, one.state, one.is_live) == ("success", "success", False)
        assert (values[task.id], one.pid, one.cpu_seconds) == (str(n), n + 1, n / 2)
        expected = (f"it's {n}%", f'{{"n": {n}}}') if n % 2 else (None, None)
        assert (task.map_label, one.rendered) == expected
        assert tasks[below].attempt_pk == ended[tasks[below].id].id


def test_one_that_was_cleared_is_dropped_and_the_rest_count(bench):
    run = start(bench)
    heard = successes(bench)
    bench.clear(run, "a3")
    bench.engine.hear(heard)
    bench.settle()
    assert bench.names == sorted({"a3", *SECOND} - {"b3"})
    assert len(bench.rows(xcom.select())) == len(FIRST) - 1


def test_none_overwrites_an_ending_that_the_scheduler_has_not_heard_of(bench):
    start(bench)
    heard = successes(bench)
    lost = heard[5].job
    with bench.db.write() as conn:
        results.finish(conn, lost, Result(TaskState.FAILED, "lost"))
    bench.engine.hear(heard)
    bench.settle()
    if NotStored([each.job.attempt_id for each in heard]) in bench.orders:
        bench.engine.hear(heard)
        bench.settle()
    states = bench.states()
    assert [states[name] for name in FIRST].count("success") == len(FIRST) - 1
    assert states[lost.ti.task_id] == "failed"
