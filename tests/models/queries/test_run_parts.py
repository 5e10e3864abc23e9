"""What a task waits for is told from a few of its run's instances."""

import random

import pytest

from flowctl.actions.relatives import Relatives
from flowctl.actions.why import Why
from flowctl.models.queries import dags, runs, tasks
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.run_parts import StoredParts
from flowctl.models.schema.tables import leader
from flowctl.models.transitions import changes, scheduling
from flowctl.rules import upstream_reasons
from flowctl.rules.graph import graph_of
from flowctl.rules.run_graph import RunGraph
from flowctl.spec.dag import GroupSpec, Length, TaskSpec
from flowctl.spec.scope import ALL_DAGS
from flowctl.spec.states import TaskState
from tests.support.wide_runs import wide


@pytest.fixture(autouse=True)
def _a_scheduler_leads(bench):
    bench.do(lambda conn: conn.execute(leader.update().values(expires=2**40)))


def said(bench, name):
    reader = Reader(bench.db, ALL_DAGS)
    return Why(reader).task(tasks.TASKS.first(reader, {"id": bench.tasks()[name].id}))


def test_a_wait_names_the_upstream_tasks(bench):
    bench.define(*"abc", edges="a>c b>c")
    run = bench.trigger()
    assert said(bench, "c") == "Task c is waiting for upstream tasks `a` and `b`."
    bench.end("b")
    assert said(bench, "c") == "Task c is waiting for upstream task `a` (running)."
    bench.clear(run, "a")
    assert said(bench, "c") == "Task c is waiting for upstream task `a` (being stopped)."


def test_a_wait_for_a_wide_task_reads_few_of_its_instances(bench, monkeypatch):
    bench.define(wide(300), "total", edges="each>total", max_active_tasks=3)
    run = bench.trigger()
    bench.end("each[1]")
    read, original = [], StoredParts._read
    monkeypatch.setattr(
        StoredParts, "_read", lambda *args: read.extend(found := original(*args)) or found
    )
    assert said(bench, "total").endswith("`each[0]`, `each[2]`, `each[3]` and 296 more.")
    assert len(read) == 6
    reader = Reader(bench.db, ALL_DAGS)
    sentence = Why(reader).mapped(runs.get(reader, "d", run.run_id), "each")
    assert sentence.startswith("Task each[4] is waiting")
    assert sentence.endswith("(296 of its 300 instances are in that state).")


@pytest.mark.parametrize("seed", range(2))
def test_waits_in_mapped_groups_are_those_of_the_whole_run(bench, monkeypatch, seed):
    monkeypatch.setattr(upstream_reasons, "_FEW", 2)
    three = Length(op="literal", count=3)
    groups = [GroupSpec("out", expand=three), GroupSpec("in", "out", expand=three)]
    places = {"a": None, "b": "out", "c": "in", "d": "in", "e": "out", "f": None}
    specs = [TaskSpec(name, group_id=group) for name, group in places.items()]
    bench.define(*specs, groups=groups, edges="a>b b>c c>d d>e b>e e>f d>f")
    run, reader, chance = bench.trigger(), Reader(bench.db, ALL_DAGS), random.Random(seed)
    spec = dags.spec_at(reader, run.version_pk)
    while bench.running:
        with bench.db.read() as conn:
            whole = RunGraph(graph_of(spec), scheduling.instances(conn, run.id))
        waits = upstream_reasons.Waits(spec, StoredParts(reader, run.id))
        for each in chance.sample(list(whole.by_pk.values()), len(whole.by_pk)):
            [condition] = whole.graph.conditions[each.task_id] or [None]
            others = condition and whole.upstream_of(whole.node_of(each), condition, each.index)
            names = [other.name for other in others or () if other.outcome is None]
            found = waits.upstream(each.task_id, each.index)
            assert upstream_reasons.listed(names) in found if names else found is None
        bench.end(chance.choice(bench.names))


def test_the_instances_that_one_failure_ruled_out_share_the_search_for_it(bench, monkeypatch):
    bench.define("first", "other", wide(30), edges="first>each")
    run = bench.trigger()
    bench.end("other", "failed", reason="beside it")
    bench.end("first", "failed", reason="no rows")
    searches, upstream = [], Relatives.upstream
    monkeypatch.setattr(Relatives, "upstream", lambda *args: searches.append(1) or upstream(*args))
    why = Why(reader := Reader(bench.db, ALL_DAGS))
    sentences = [why.task(task) for task in tasks.of_run(reader, run.id) if task.task_id == "each"]
    assert len(sentences) == 30 and len(searches) == 1
    assert all(each.endswith("upstream task first failed: no rows.") for each in sentences)


def test_a_failure_in_a_nest_is_the_cause_even_before_it_is_expanded(bench):
    later = Length(op="xcom", task_id="source", key="return_value")
    groups = [
        GroupSpec("out", expand=Length(op="literal", count=2)),
        GroupSpec("in", "out", expand=later),
    ]
    specs = [TaskSpec("inner", group_id="in"), TaskSpec("after", group_id="out")]
    bench.define("source", *specs, groups=groups, edges="source>inner inner>after")
    run = bench.trigger()
    bench.do(changes.mark, run.id, [bench.tasks()["inner"].id], TaskState.FAILED, "by hand")
    assert said(bench, "after[0]").endswith("upstream task inner failed: by hand.")
