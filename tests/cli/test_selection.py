"""What a clear or a mark reaches."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowctl.actions import tasks
from flowctl.actions.relatives import Relatives
from flowctl.actions.selection import Selection
from flowctl.models.queries.audit import ENTRIES
from flowctl.spec.dag import DagSpec, GroupSpec, Length, TaskSpec
from flowctl.spec.errors import Invalid, NotFound
from tests.cli.support import ADA, day, name

SAME_DATE = "{{ logical_date.isoformat() }}"


def reached(stored, dag_id="d", **chosen):
    found = tasks.preview_clear(stored.db, ADA, Selection(dag_id=dag_id, **chosen)).tasks
    return " ".join(f"{t.dag_id}.{t.run_id}.{name(t)}".removeprefix("d.") for t in found)


def test_by_task_run_date_and_state(anywhere):
    anywhere.dag("d", "a>b>c a>x")
    anywhere.run("d", day(1))
    anywhere.run("d", day(2), "failed", a="success", b="failed", c="upstream_failed", x="success")
    anywhere.run("d", day(3), "running", a="running")
    cases = [
        ({"run_id": "day1"}, "day1.a day1.b day1.c day1.x"),
        ({"task_ids": ["b"]}, "day1.b day2.b day3.b"),
        ({"task_ids": []}, ""),
        ({"task_ids": ["b"], "run_id": "day1", "downstream": True}, "day1.b day1.c"),
        ({"task_ids": ["b"], "run_id": "day1", "upstream": True}, "day1.a day1.b"),
        (
            {"task_ids": ["b"], "end": day(1), "upstream": True, "downstream": True},
            "day1.a day1.b day1.c",
        ),
        ({"task_ids": ["a"], "run_id": "day2", "past": True}, "day1.a day2.a"),
        ({"task_ids": ["a"], "run_id": "day2", "future": True}, "day2.a day3.a"),
        ({"task_ids": ["a"], "start": day(2), "end": day(2, 23)}, "day2.a"),
        ({"only_failed": True}, "day2.b day2.c"),
        ({"only_failed": True, "only_running": True}, "day2.b day2.c day3.a"),
    ]
    assert [reached(anywhere, **chosen) for chosen, _ in cases] == [found for _, found in cases]

    tasks.clear(anywhere.db, ADA, Selection(dag_id="d", only_failed=True), note="again")
    assert anywhere.states("d", "day2") == {"a": "success", "b": None, "c": None, "x": "success"}
    assert anywhere.runs("d") == {"day1": "success", "day2": "queued", "day3": "running"}
    [entry] = anywhere.rows(ENTRIES)
    assert (entry.actor, entry.event, entry.run_id) == ("ada", "clear_tasks", "day2")


def test_an_index_stays_in_its_lane_inside_a_mapped_group(stored):
    group = GroupSpec(group_id="g", expand=Length(op="literal", count=2))
    inside = [TaskSpec(task_id=task_id, group_id="g") for task_id in "ab"]
    stored.dag("d", "a>b>c", inside, groups=[group])
    stored.run("d", day(1), **dict.fromkeys("abc", ["success"] * 2))
    assert reached(stored, task_ids=[("a", 1)], downstream=True) == (
        "day1.a[1] day1.b[1] day1.c[0] day1.c[1]"
    )
    assert reached(stored, group_ids=["g"], map_indexes=[0]) == "day1.a[0] day1.b[0]"


def test_work_is_cleared_with_the_setup_and_teardown_around_it(stored):
    specs = [TaskSpec(task_id="up", is_setup=True), TaskSpec(task_id="down", is_teardown=True)]
    stored.dag("d", "up>a>b>down up>down b>after", specs)
    stored.run("d", day(1))
    assert reached(stored, task_ids=["a"]) == "day1.up day1.a day1.down"
    assert reached(stored, task_ids=["up"]) == "day1.up day1.down"
    assert reached(stored, task_ids=["after"]) == "day1.after"
    assert reached(stored, task_ids=["down"]) == "day1.down"
    marked = tasks.preview_mark(stored.db, ADA, Selection(dag_id="d", task_ids=["a"]), "failed")
    assert [task.task_id for task in marked.tasks] == ["a"]


def test_markers_are_followed_even_round_a_loop(stored):
    stored.dag("d", "a>m", [TaskSpec(task_id="m", clears=("e", "b", SAME_DATE))])
    stored.dag("e", "a>b>c", [TaskSpec(task_id="c", clears=("d", "m", "2024-01-01T00:00:00"))])
    for dag_id in "de":
        stored.run(dag_id, day(1))
        stored.run(dag_id, day(2))
    assert reached(stored, run_id="day1") == "day1.a day1.m e.day1.b e.day1.c"
    assert reached(stored, run_id="day1", markers=False) == "day1.a day1.m"


def test_a_marker_that_cannot_be_followed_says_so(stored):
    stored.dag("d", "m", [TaskSpec(task_id="m", clears=("gone", "b", SAME_DATE))])
    stored.run("d", day(1))
    note = tasks.preview_clear(stored.db, ADA, Selection(dag_id="d")).notes[0]
    assert "gone.b, which is not cleared: it does not exist" in note


def test_sub_dags_and_their_parents(stored):
    stored.dag("d", "a>sub>z", [TaskSpec(task_id="sub", operator="SubDagOperator")])
    stored.dag("d.sub", "x>y")
    stored.run("d", day(1))
    stored.run("d.sub", day(1))
    assert reached(stored, task_ids=["sub"]) == "day1.sub sub.day1.x sub.day1.y"
    assert reached(stored, task_ids=["sub"], sub_dags=False) == "day1.sub"
    assert reached(stored, "d.sub", task_ids=["y"]) == "day1.sub day1.z sub.day1.y"
    assert reached(stored, "d.sub", task_ids=["y"], parent_dag=False) == "sub.day1.y"


def test_a_clear_follows_the_newest_graph(stored):
    stored.dag("d", "a>old b")
    stored.run("d", day(1))
    stored.dag("d", "a>b")
    assert reached(stored, task_ids=["a"], downstream=True) == "day1.a day1.b"
    assert reached(stored, task_ids=["old"], downstream=True) == "day1.old"


@pytest.mark.parametrize(
    ("chosen", "error", "message"),
    [
        ({"task_ids": ["lod"]}, NotFound, "Did you mean 'load'"),
        ({"group_ids": ["g"]}, NotFound, "no task group 'g'"),
        ({"run_id": "day9"}, NotFound, "Did you mean 'day1'"),
        ({"start": day(2), "end": day(1)}, Invalid, "before the start"),
        ({"start": day(1), "run_id": "day1"}, Invalid, "not both"),
    ],
)
def test_a_bad_selection_is_refused(stored, chosen, error, message):
    stored.dag("d", "load")
    stored.run("d", day(1))
    with pytest.raises(error, match=message):
        reached(stored, **chosen)


@given(st.sets(st.tuples(st.integers(0, 6), st.integers(0, 6)).filter(lambda e: e[0] < e[1])))
def test_upstream_mirrors_downstream(edges):
    names = [str(number) for number in range(7)]
    below = {name: [str(b) for a, b in edges if str(a) == name] for name in names}
    graph = Relatives(DagSpec(dag_id="d", tasks=[*map(TaskSpec, names)], downstream=below))
    nodes = [(name, None) for name in names]
    down = {(one, other) for one in nodes for other in graph.downstream([one])}
    assert down == {(other, one) for one in nodes for other in graph.upstream([one])}
    assert {((str(a), None), (str(b), None)) for a, b in edges} <= down
