"""What mapped tasks and outputs resolve to, under a real scheduler and in `dag.test()`."""

import os
import subprocess
import sys

import pytest

from tests.support.site import Site

DAGS = """
    from flowctl import DAG, BaseOperator, dag, task, task_group
    from flowctl.authoring.exceptions import AirflowSkipException

    @task
    def give(value): return value

    @task
    def pair(a, b="usual"): return [a, b]

    def named(name): return give.override(task_id=name)

    def gather(name, mapped): named(name)(mapped)

    class Echo(BaseOperator):
        template_fields, template_ext = ("text",), (".sql",)
        def __init__(self, text, extra=None, **kwargs):
            super().__init__(**kwargs)
            self.text, self.extra = text, extra
        def execute(self, context): return [self.text, self.extra, self.task_id, self.retries]

    with DAG("shapes", default_args={"extra": "default"}):
        @task
        def hostile(): return ["{{ 6 * 7 }}", ["{{ 6 * 7 }}", "secret.sql"]]

        @task
        def odd(n):
            if n % 2 == 0: raise AirflowSkipException
            return n

        numbers, letters = named("numbers")([1, 2, 3]), named("letters")(["a", "b"])
        gather("product", pair.expand(a=numbers, b=letters))
        gather("filled", give.expand(value=numbers.zip(letters, fillvalue="?").map(list)))
        gather("joined", give.expand(value=letters.concat(numbers, letters)))
        gather("entries", give.expand(value=named("table")({"k": 1}).map(list)))
        gather("dicts", pair.expand_kwargs([{"a": "{{ 1 + 1 }}"}, {"a": letters, "b": 0}]))
        gather("whole", numbers.map(str))
        survivors = give.override(trigger_rule="none_failed").expand(value=odd.expand(n=numbers))
        gather("gaps", survivors)
        echo = Echo.partial(task_id="echo").expand(text=hostile())
        echo.retries = 5
        gather("verbatim", echo.output)

        @task_group
        def lane(a, b="lane's own"): return pair(give(a), b)
        gather("lanes", lane.expand_kwargs([{"a": 1}, {"a": 2, "b": 3}]))

        @task
        async def waited(): return "awaited"
        gather("async", waited())

    @dag
    def guarded(word="default"):
        @task.run_if(lambda context: (False, "not today"))
        @task
        def never(): pass
        never()
        give(word)
    guarded()
"""


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("authoring")) as site:
        site.write_dag("cases", DAGS)
        site.start_scheduler()
        site.trigger("shapes")
        site.trigger("guarded", conf={"word": "from conf"})
        site.finished("shapes")
        site.finished("guarded")
        yield site


@pytest.mark.parametrize(
    ("task", "value"),
    [
        ("product", [[n, letter] for n in (1, 2, 3) for letter in "ab"]),
        ("filled", [[1, "a"], [2, "b"], [3, "?"]]),
        ("joined", ["a", "b", 1, 2, 3, "a", "b"]),
        ("entries", [["k", 1]]),
        ("dicts", [["2", "usual"], [["a", "b"], 0]]),
        ("whole", ["1", "2", "3"]),
        ("gaps", [1, 3]),
        ("lanes", [[1, "lane's own"], [2, 3]]),
        ("async", "awaited"),
    ],
)
def test_values(live, task, value):
    assert live.xcom("shapes", task) == value


def test_what_a_task_made_is_never_a_template(live):
    assert live.xcom("shapes", "verbatim") == [
        ["{{ 6 * 7 }}", "default", "echo", 5],
        [["{{ 6 * 7 }}", "secret.sql"], "default", "echo", 5],
    ]


def test_conditions_and_dag_arguments(live):
    never = live.tasks("guarded")["never"]
    assert never.state == "skipped" and "not today" in never.reason
    assert live.xcom("guarded", "give") == "from conf"


def test_a_file_tests_itself_with_plain_python(files):
    variables = files.write("variables.json", '{"size": {"n": 2}}')
    connections = files.write("connections.yaml", "db: postgres://user@host/name")
    script = files.write(
        "script.py",
        f"""
        from flowctl import DAG, Connection, Variable, task
        with DAG("own") as dag:
            @task
            def read(params=None):
                size = Variable.get("size", deserialize_json=True)
                return [size["n"], Connection.get("db").host, params["word"]]
            @task
            def doubtful(): raise ValueError
            read() >> doubtful()
        run = dag.test(run_conf={{"word": "hi"}}, mark_success_pattern="doubt.*",
                       variable_file_path="{variables}", conn_file_path="{connections}")
        print("RESULT", run.state, run.get_task_instance("read").xcom_pull("read"))
        """,
    )
    done = subprocess.run([sys.executable, script], env=os.environ, capture_output=True, text=True)
    assert "RESULT success [2, 'host', 'hi']" in done.stdout, done.stdout + done.stderr
    assert "alembic" not in done.stdout


def test_an_airflow_file_runs_as_a_script_and_retries_its_sub_dag(files):
    script = files.write(
        "script.py",
        """
        from datetime import datetime
        from airflow import DAG
        from airflow.operators.bash import BashOperator
        from airflow.operators.subdag import SubDagOperator
        with DAG("outer.part", start_date=datetime(2024, 1, 1)) as part:
            BashOperator(task_id="flaky", bash_command="test {{ ti.try_number }} = 2")
        with DAG("outer", start_date=datetime(2024, 1, 1)) as dag:
            SubDagOperator(task_id="part", subdag=part, retries=1, retry_delay=0)
        if __name__ == "__main__":
            dag.cli()
        """,
    )
    command = [sys.executable, "-m", "flowctl.compat", script, "dags", "test", "2024-01-02"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "test 2 = 2" in done.stdout, done.stdout + done.stderr
