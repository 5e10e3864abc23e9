"""Edges, groups, labels, setups and teardowns."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowctl import DAG
from flowctl.authoring.exceptions import AirflowDagCycleException
from flowctl.operators.empty import EmptyOperator


def in_dag(body):
    return "with DAG('d') as dag:\n" + "".join(f"    {line}\n" for line in body.splitlines())


SETUP = "s, t = E('s'), E('t'); t.as_teardown(setups=s)\n"


@pytest.mark.parametrize(
    ("body", "edges"),
    [
        ("E('a') >> [E('b'), E('c')] >> E('d')", "a>b a>c b>d c>d"),
        ("E('a') << (E('b'), E('c'))", "b>a c>a"),
        ("E('a'); E('b'); dag.set_dependency('a', 'b')", "a>b"),
        ("chain(E('a'), [E('b'), E('c')], [E('d'), E('e')])", "a>b a>c b>d c>e"),
        ("chain_linear(E('a'), [E('b'), E('c')], [E('d')])", "a>b a>c b>d c>d"),
        ("cross_downstream([E('a'), E('b')], [E('c')])", "a>c b>c"),
        ("E('a') >> Label('why') >> [E('b'), E('c')]", "a>b a>c"),
        ("E('b') << Label('why') << E('a')", "a>b"),
        ("chain(E('a'), [Label('x'), Label('y')], [E('b'), E('c')])", "a>b a>c"),
        (
            "with TaskGroup('g') as g: E('x') >> E('y'); E('z')\nE('a') >> g >> E('b')",
            "g.x>g.y a>g.x a>g.z g.y>b g.z>b",
        ),
        ("E('a') >> TaskGroup('empty') >> E('b')", "a>b"),
        (
            "with TaskGroup('g'), TaskGroup('h', prefix_group_id=False): x = E('x')\nx >> E('b')",
            "x>b",
        ),
        (
            "@task\ndef f(x=None): pass\nf({'deep': [f(), f()['key']]})",
            "f>f__2 f__1>f__2",
        ),
        (
            "@task_group\ndef g(): E('x')\nwith TaskGroup('o'): g() >> g() >> g()",
            "o.g.x>o.g__1.x o.g__1.x>o.g__2.x",
        ),
        (
            "a = E('a'); b = BashOperator(task_id='b', bash_command='')\nb.env = {'A': a.output}",
            "a>b",
        ),
        (SETUP + "with t: E('a') >> E('b')", "s>t s>a a>b b>t"),
        (SETUP + "with s: E('a')", "s>t s>a a>t"),
        (
            SETUP + "with t:\n    with E('u').as_teardown(setups=E('r')): E('a')",
            "s>t r>u r>a a>u s>r u>t",
        ),
        (
            "with TaskGroup('g') as g:\n"
            "    s = E('s'); s >> E('w') >> E('t').as_teardown(setups=s)\ng >> E('after')",
            "g.s>g.w g.s>g.t g.w>g.t g.w>after",
        ),
        (
            "with TaskGroup('g') as g: E('w') >> E('t').as_teardown() >> E('x')\ng >> E('after')",
            "g.w>g.t g.t>g.x g.x>after",
        ),
    ],
)
def test_edges(files, body, edges):
    assert files.edges(in_dag(body)) == set(edges.split())


def test_a_task_joins_the_dag_of_whatever_it_is_linked_to(files):
    text = """
        dag = DAG("d")
        dag >> E("a") >> E("b")
        E("c").dag = dag
    """
    assert [task.task_id for task in files.spec(text).tasks] == ["a", "b", "c"]


def test_an_empty_group_breaks_a_chain_in_airflow_2(files):
    files.write("flowctl.cfg", "[core]\nairflow_version = 2")
    assert files.edges(in_dag("E('a') >> TaskGroup('empty') >> E('b')")) == set()


def test_labels_and_groups_are_described(files):
    spec = files.spec("""
        with DAG("d"):
            with TaskGroup("outer", tooltip="Hint"), TaskGroup("inner", group_display_name="In"):
                E("x")
            E("a") >> Label("why") >> E("b")
    """)
    assert spec.edge_labels == [("a", "b", "why")]
    assert [(g.group_id, g.parent_id, g.label, g.tooltip) for g in spec.groups] == [
        ("outer", None, "outer", "Hint"),
        ("outer.inner", "outer", "In", ""),
    ]
    assert spec.tasks[0].group_id == "outer.inner"


def test_decorated_setups_and_teardowns(files):
    spec = files.spec("""
        @setup
        def make(): pass
        @teardown(on_failure_fail_dagrun=True)
        def remove(): pass
        with DAG("d"):
            with make() >> remove():
                E("work")
    """)
    make, _, remove = spec.tasks
    assert make.is_setup and remove.is_teardown and remove.on_failure_fail_dagrun
    assert remove.trigger_rule == "all_done_setup_success"


def test_a_long_chain_meets_no_recursion_limit(files):
    spec = files.spec("""
        @task
        def step(previous=None): pass
        with DAG("d"):
            last = None
            for _ in range(3000):
                last = step(last)
    """)
    assert spec.downstream["step__2998"] == ["step__2999"]


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=14))
def test_any_graph_is_either_ordered_or_shown_to_have_a_cycle(pairs):
    with DAG("d") as dag:
        tasks = [EmptyOperator(task_id=str(number)) for number in range(8)]
    for up, down in pairs:
        tasks[up] >> tasks[down]
    try:
        order = [int(task.task_id) for task in dag.topological_sort()]
    except AirflowDagCycleException as cycle:
        path = list(map(int, cycle.path))
        assert path[0] == path[-1]
        assert set(itertools.pairwise(path)) <= set(pairs)
    else:
        assert sorted(order) == list(range(8))
        assert all(order.index(up) < order.index(down) for up, down in pairs)
