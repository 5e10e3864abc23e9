"""What the scheduler does for each instance does not grow with the number that wait."""

import random
from collections import Counter
from datetime import UTC, datetime

import pytest

from flowctl.actions import tasks as task_actions
from flowctl.actions.selection import Selection
from flowctl.models.queries.tasks import TASKS
from flowctl.models.transitions import assets, changes
from flowctl.rules import limits, mapping, marks
from flowctl.spec.dag import AssetCondition, AssetRef, GroupSpec, Length, Schedule, TaskSpec
from flowctl.spec.records import AssetUpdate
from flowctl.spec.states import TaskState
from tests.cli.support import ADA
from tests.support.wide_runs import ending_at_random, share_a_pool, statements, wide


def on_day(bench, day):
    return bench.trigger(logical_date=datetime(2024, 1, day, tzinfo=UTC))


def test_a_mapped_task_looks_at_the_past_about_once_for_each_instance(bench):
    bench.define(wide(20, depends_on_past=True))
    with statements(bench) as seen:
        first, second = on_day(bench, 1), on_day(bench, 2)
        for n in range(19):
            bench.end(f"each[{n}]")
        assert bench.names == ["each[19]"]
        assert {task.reason for task in bench.tasks(second).values()} == {
            f"depends_on_past: task `each` has not succeeded in run `{first.run_id}`"
        }
        bench.end("each[19]")
    assert {run_id for _, run_id, _ in bench.running} == {second.run_id}
    assert sum("dag_run.sort_date <" in text for text, _ in seen) <= 30


def test_the_lanes_of_a_group_see_a_mark_in_the_run_before(bench):
    group = GroupSpec("g", expand=Length(op="literal", count=3))
    tasks = TaskSpec("a", group_id="g"), TaskSpec("b", group_id="g", depends_on_past=True)
    bench.define(*tasks, edges="a>b", groups=[group])
    first = on_day(bench, 1)
    bench.drain()
    on_day(bench, 2)
    bench.end("a[0]")
    marked = [bench.tasks(first)["b[2]"].id]
    bench.do(changes.mark, first.id, marked, TaskState.FAILED, "marked")
    bench.end("a[1]")
    assert bench.names == ["a[2]", "b[0]"]
    bench.clear(first, "b[2]")
    assert bench.names == ["a[2]", "b[0]", "b[2]"]
    bench.end("b[2]", run=first)
    assert bench.names == ["a[2]", "b[0]", "b[1]"]


def test_limits_that_fill_by_turns_cost_a_few_updates_for_each_task(bench):
    with statements(bench) as seen:
        run, reasons = share_a_pool(bench, 60), set()
        for _ in ending_at_random(bench):
            reasons |= {task.reason for task in bench.tasks(run).values()}
    assert set(bench.states(run).values()) == {"success"}
    assert (
        "other tasks are ahead of it for pool `p` (5) or the DAG's max_active_tasks (3)" in reasons
    )
    updates = sum(rows for text, rows in seen if text.startswith("UPDATE task_instance"))
    assert updates <= 5 * len(bench.started)


@pytest.mark.parametrize("seed", range(10))
def test_each_wait_names_a_limit_that_is_full_and_is_told_a_few_times(seed):
    rng, overall = random.Random(seed), limits.overall(6)
    slots, own = limits.Slots(overall), {}
    pools = [limits.of_pool(name, 4, 1) for name in "ab"]
    dags = [limits.counted(name, name, 2) for name in ("dag0", "dag1", "dag2", "dag3")]
    for n in range(300):
        own[n] = [rng.choice(pools), rng.choice(dags)]
        slots.offer(n, (rng.randrange(3),), own[n])
    waiting, running, told, looks = {}, [], Counter(), []
    while own:
        for n, reason in slots.admit(lambda n: not looks.append(n)):
            told[n] += 1
            waiting[n] = reason
            if reason is None:
                slots.hold(n, [(each.key, 1) for each in (*own[n], overall)])
                running.append(n)
                del waiting[n]
        used = Counter(each for n in running for each in (*own[n], overall))
        for n, reason in waiting.items():
            full = [each for each in (*own[n], overall) if used[each] == each.capacity]
            assert any(reason == each.reason or each.name in reason for each in full)
        slots.release(ended := running.pop(rng.randrange(len(running))))
        del own[ended]
    assert max(told.values()) <= 6
    assert len(looks) < 300 * 20


def test_an_event_costs_few_statements_in_a_schedule_of_many_assets(bench):
    refs = [AssetRef(f"a{n}", f"x://{n}") for n in range(40)]
    parts = [AssetCondition("asset", ref) for ref in refs]
    bench.define("t", schedule=Schedule(assets=AssetCondition("all", parts=parts)))
    for ref in refs[:-2]:
        bench.do(assets.add_event, AssetUpdate(ref))
    with statements(bench) as seen:
        bench.do(assets.add_event, AssetUpdate(refs[-2]))
    assert len(seen) < 20 and not bench.runs()
    bench.do(assets.add_event, AssetUpdate(refs[-1]))
    assert bench.names == ["t"]


def test_loading_a_nest_looks_at_each_item_a_few_times(bench, monkeypatch):
    size = Length(op="literal", count=20)
    groups = [GroupSpec("out", expand=size), GroupSpec("in", "out", expand=Length("literal", 2))]
    tasks = TaskSpec("a", group_id="out"), TaskSpec("b", group_id="in"), "c"
    bench.define(*tasks, edges="a>b b>c", groups=groups)
    bench.trigger()
    while bench.names != ["c"]:
        bench.end(bench.names[0])
    seen, lane = [], mapping.lane
    monkeypatch.setattr(mapping, "lane", lambda *args: seen.append(args) or lane(*args))
    bench.restart()
    bench.settle()
    assert len(seen) < 3 * 60


def test_marking_one_instance_reads_no_other_but_those_that_it_had_ruled_out(bench, monkeypatch):
    bench.define(wide(40), "after", edges="each>after", max_active_tasks=2)
    run = bench.trigger()
    bench.end("each[1]", "failed")
    selected, planned, read, plan = [], [], TASKS.rows, marks.mark
    monkeypatch.setattr(TASKS, "rows", lambda *args: selected.extend(rows := read(*args)) or rows)
    monkeypatch.setattr(marks, "mark", lambda *args: planned.extend(args[1]) or plan(*args))
    selection = Selection(dag_id="d", run_id=run.run_id, task_ids=[("each", 1)])
    task_actions.mark(bench.db, ADA, selection, TaskState.SUCCESS)
    assert [task.name for task in selected] == ["each[1]"]
    assert [row.task_id for row in planned] == ["each", "after"]
    bench.drain()
    assert set(bench.states().values()) == {"success"}
