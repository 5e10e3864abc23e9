"""Which default wins, older spellings, and what the scheduler is told."""

import copy
from datetime import UTC, datetime, timedelta

import pytest

from flowctl.authoring.definition.decorators.functions import returns_mapping, source_of
from flowctl.spec.dag import Length, RetryPolicy


def test_the_nearest_default_wins(files):
    spec = files.spec("""
        with DAG("d", default_args={"owner": "dag", "retries": 1, "pool": "p"}):
            E("top")
            with TaskGroup("g", default_args={"owner": "outer", "retries": 2}):
                with TaskGroup("h", default_args={"owner": "inner"}):
                    E("nested")
                    E("own", default_args={"owner": "task", "retries": 9}, retries=0)
    """)
    assert [(t.owner, t.retry.retries, t.pool) for t in spec.tasks] == [
        ("dag", 1, "p"),
        ("inner", 2, "p"),
        ("task", 0, "p"),
    ]


def test_users_operators_get_defaults_in_every_style(files):
    dag = files.dag("""
        from airflow.utils.decorators import apply_defaults
        class Old(BaseOperator):
            template_fields = ("name")
            @apply_defaults
            def __init__(self, name, greeting, *args, **kwargs):
                super(Old, self).__init__(*args, **kwargs)
                self.name, self.greeting = name, greeting
                self.label, self.output, self.site = "own", "own", "own"
            def describe(self): pass
        class Mixin:
            def __init__(self, greeting, **kwargs):
                super().__init__(**kwargs)
                self.greeting = greeting
        class Mixed(Mixin, BaseOperator): pass
        class Closed(BaseOperator):
            def __init__(self, task_id):
                super().__init__(task_id=task_id)
        with DAG("d", default_args={"greeting": "hello", "retries": 3}):
            Old("x", task_id="old", xcom_push=True, task_concurrency=2, provide_context=True)
            Mixed(task_id="mixed")
            Closed("closed")
            @task
            def greet(greeting): pass
            greet()
    """)
    old, mixed, _, greet = dag.tasks
    assert (old.name, old.greeting, old.output, old.max_active_tis_per_dag) == (
        "x",
        "hello",
        "own",
        2,
    )
    assert old.template_fields == ("name",)
    assert mixed.greeting == greet.op_kwargs["greeting"] == "hello"
    assert {task.retries for task in dag.tasks} == {3}


def test_settings_supply_defaults(files):
    files.write("flowctl.cfg", "[core]\ndefault_task_retries = 4\n[operators]\ndefault_owner = ops")
    task = files.spec("with DAG('d'): E('a')").tasks[0]
    assert (task.retry.retries, task.owner) == (4, "ops")


def test_loosely_typed_values_are_converted(files):
    task = files.spec("""
        with DAG("d", default_args={"start_date": "2024-03-01", "email": "a@x.org; b@x.org"}):
            E("a", retries="2", retry_delay=30, retry_exponential_backoff=True,
              trigger_rule="none_failed_or_skipped", wait_for_downstream=True)
    """).tasks[0]
    assert task.retry == RetryPolicy(retries=2, delay=30, backoff=2)
    assert task.email == ["a@x.org", "b@x.org"]
    assert task.trigger_rule == "none_failed_min_one_success"
    assert task.depends_on_past


def test_dates_span_the_tasks_and_keep_the_zone(files):
    spec = files.spec("""
        import pendulum
        args = {"start_date": pendulum.datetime(2024, 1, 2, tz="Europe/Berlin")}
        with DAG("d", schedule="@daily", default_args=args, end_date=datetime(2024, 6, 1)):
            E("usual")
            E("late", start_date=datetime(2024, 2, 1), end_date=datetime(2030, 1, 1))
    """)
    assert spec.schedule.start_date == datetime(2024, 1, 1, 23, tzinfo=UTC)
    assert spec.schedule.end_date == datetime(2024, 6, 1, tzinfo=UTC)
    assert spec.schedule.timezone == spec.schedule.timetable.timezone == "Europe/Berlin"
    assert [(t.start_date, t.end_date) for t in spec.tasks] == [
        (None, None),
        (datetime(2024, 2, 1, tzinfo=UTC), None),
    ]


@pytest.mark.parametrize(
    ("module", "arguments", "kind", "catchup"),
    [
        ("airflow", "start_date=datetime(2024, 1, 1)", "delta", True),
        ("airflow", "", "never", False),
        ("airflow", "schedule='@daily'", "cron", False),
        ("airflow.sdk", "start_date=datetime(2024, 1, 1)", "never", False),
    ],
)
def test_default_schedules(files, module, arguments, kind, catchup):
    text = f"from datetime import datetime\nfrom {module} import DAG\ndag = DAG('d', {arguments})"
    schedule = files.parse(text).dags[0].schedule
    assert (schedule.timetable.kind, schedule.catchup) == (kind, catchup)


def test_later_assignments_count(files):
    files.write("dags/about.md", "\ufeff# Sales")
    spec = files.spec("""
        dag = DAG("d", start_date=datetime(2024, 1, 1))
        dag.schedule_interval, dag.catchup, dag.concurrency = "@hourly", True, 3
        dag.doc_md = "about.md"
        E("a", dag=dag).retries = 7
    """)
    assert (spec.schedule.timetable.summary, spec.schedule.catchup) == ("@hourly", True)
    assert (spec.max_active_tasks, spec.doc_md, spec.tasks[0].retry.retries) == (3, "# Sales", 7)


def test_neighbouring_ticks(files):
    dag = files.dag("dag = DAG('d', schedule_interval='0 6 * * *')", version=2)
    tick = datetime(2024, 1, 2, 6, tzinfo=UTC)
    assert dag.following_schedule(tick) == tick + timedelta(days=1)
    assert dag.previous_schedule(tick) == tick - timedelta(days=1)


def test_the_run_after_one_that_covers_an_interval_before_its_tick(files):
    timetable = "CronTriggerTimetable('0 1 * * *', timezone='UTC', interval=timedelta(hours=2))"
    dag = files.dag(f"dag = DAG('d', schedule={timetable})")
    start = datetime(2024, 1, 1, 23, tzinfo=UTC)
    assert dag.date_after(start, start + timedelta(hours=2)) == start + timedelta(days=1)
    assert dag.previous_schedule(start) is None


@pytest.mark.parametrize(("version", "kept"), [(2, print), (3, [print])])
def test_a_callback_keeps_the_shape_that_its_airflow_gives_it(files, version, kept):
    dag = files.dag("with DAG('d'): E('a', on_failure_callback=print)", version)
    assert dag.tasks[0].on_failure_callback == kept


def test_a_subset_is_a_copy_with_only_the_chosen_tasks(files):
    dag = files.dag("with DAG('d'), TaskGroup('g'): E('a') >> [E('b'), E('x')] >> E('c')")
    part = dag.partial_subset(r"\.b$")
    assert part.partial and part.task_ids == [task.task_id for task in part["g"]] == ["g.a", "g.b"]
    assert part["g.a"].downstream_task_ids == {"g.b"}
    assert dag["g.a"].downstream_task_ids == {"g.b", "g.x"}
    later = dag.partial_subset(task_ids="g.b", include_downstream=True, include_upstream=False)
    assert later.task_ids == ["g.b", "g.c"]


def test_copying_a_task_leaves_its_dag_shared(files):
    dag = files.dag("with DAG('d'): E('a') >> E('b')")
    twin, whole = copy.deepcopy(dag.tasks[0]), copy.deepcopy(dag)
    assert twin.dag is dag and twin.downstream_task_ids is not dag.tasks[0].downstream_task_ids
    assert whole.tasks[0].dag is whole


def test_expansions_are_described(files):
    spec = files.spec("""
        @task
        def f(a=None, b=None): pass
        @task_group
        def lanes(n): f(n)
        with DAG("d"):
            x = f.override(task_id="x")()
            f.override(task_id="m").expand(a=[1, 2], b=x.zip(x["k"], fillvalue=0).map(str))
            lanes.expand(n=x.concat(x))
    """)
    whole, keyed = Length(op="xcom", task_id="x"), Length(op="xcom", task_id="x", key="k")
    x, mapped, _ = spec.tasks
    assert mapped.expand.parts == [
        Length(op="literal", count=2),
        Length(op="longest", parts=[whole, keyed]),
    ]
    assert spec.groups[0].expand == Length(op="sum", parts=[whole, whole])
    assert x.mapped_keys == ["k", "return_value"]


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        (dict, True),
        (dict[str, int], True),
        ("dict[str, NotImportedHere]", True),
        ("copy.Error", False),
        ("dict[str, int] | None", False),
        (list[dict], False),
        (None, False),
    ],
)
def test_a_dict_annotation_means_multiple_outputs(hint, expected):
    def function():
        pass

    function.__annotations__["return"] = hint
    assert returns_mapping(function) is expected


def test_source_for_another_interpreter_drops_only_taskflow(files):
    dag = files.dag('''
        import functools
        with DAG("d"):
            @task.skip_if(lambda context: False)
            @task(
                retries=1,
            )
            @functools.lru_cache
            def text():
                return """a
        b"""
            text()
    ''')
    source = source_of(dag.tasks[0].python_callable)
    assert source == "@functools.lru_cache\ndef text():\n    return 'a\\nb'\n"
