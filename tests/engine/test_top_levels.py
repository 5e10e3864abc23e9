"""Every attempt sees what a fresh run of its file's top level would have given."""

import textwrap

import pytest

from flowctl.models import variables
from tests.support.site import Site

# The id of the process that ran the top level shows whether it was run again. It is read in a way
# that flowctl cannot notice, so that asking does not itself make the file volatile.
TEMPLATE = """
import os, functools, operator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Variable, task
LOADED_BY = next(map(operator.call, [os.getpid]))
HOME = os.environ["FLOWCTL_HOME"]
VALUE = None
{top}

with DAG({name!r}):
    @task
    def first():
        seen = [LOADED_BY, str(VALUE), os.getpid()]
        {between}
        return seen

    @task
    def second():
        return [LOADED_BY, str(VALUE), os.getpid()]

    # A short run of a quick file would not be worth a shared load.
    first() >> second() >> [EmptyOperator(task_id=name) for name in "abcdef"]
"""
PLUGIN = """
import time
from airflow.models import BaseOperator
from airflow.plugins_manager import AirflowPlugin

class Dated(BaseOperator):
    loaded = time.time()

class Plugin(AirflowPlugin):
    name, operators = "dated", [Dated]
"""
VOLATILE = {
    "now": "from datetime import datetime; VALUE = datetime.now()",
    "today": "import datetime; VALUE = datetime.date.today()",
    "aliased_clock": "from time import time as t; VALUE = t()",
    "pendulum_now": "import pendulum; VALUE = pendulum.yesterday()",
    "airflow_utcnow": "from airflow.utils.timezone import utcnow as u; VALUE = u()",
    "strftime": "import time; VALUE = time.strftime('%Y')",
    "uuid": "import uuid; VALUE = uuid.uuid4()",
    "random": "from random import choice; VALUE = choice(range(10**9))",
    "exists": "VALUE = os.path.exists('/nowhere')",
    "glob": "import pathlib; VALUE = list(pathlib.Path(HOME).glob('*.x'))",
    "subprocess": "import subprocess; VALUE = subprocess.check_output('true')",
    "connection": "import sqlite3; sqlite3.connect(':memory:').close()",
    "left_open": "VALUE = open(__file__)",
    "writes": "open(HOME + '/written', 'a').close()",
    "thread": "import threading; threading.Thread(target=int).start()",
    "plugin": "from airflow.operators.dated import Dated",
    "helper": "from clocked import VALUE",
}
STEADY = {
    "plain": "import json, re, datetime; VALUE = json.dumps(datetime.datetime(2024, 1, 1).year)",
    "days_ago": "from airflow.utils.dates import days_ago; VALUE = days_ago(2)",
    "paths": "import pathlib; VALUE = pathlib.Path(__file__).resolve().parent / 'x'",
    "zones": "import pendulum; VALUE = pendulum.datetime(2024, 1, 1, tz='Asia/Tokyo')",
    "logging": "import logging; logging.getLogger(__name__).info('loading')",
    "steady_file": "VALUE = open(HOME + '/steady.txt').read()",
    "steady_variable": "VALUE = Variable.get('steady', default=None)",
}
CHANGED = {
    "config_file": (
        "VALUE = open(HOME + '/config.txt').read()",
        "open(HOME + '/config.txt', 'w').write('new')",
    ),
    "variable": ("VALUE = Variable.get('colour')", "Variable.set('colour', 'new')"),
    "module": (
        "from edited import VALUE",
        "open(HOME + '/dags/edited.py', 'w').write('VALUE = \"new\"')",
    ),
}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("top")) as site:
        site.write("plugins/dated.py", PLUGIN)
        site.write("config.txt", "old")
        site.write("steady.txt", "old")
        site.write_dag("edited", 'VALUE = "old"')
        site.write_dag("clocked", "import time\nVALUE = time.time()")
        with site.inside(), site.db.write() as conn:
            variables.put(conn, "colour", "old")
        cases = {name: (top, "pass") for name, top in (VOLATILE | STEADY).items()} | CHANGED
        for name, (top, between) in cases.items():
            site.write_dag(f"case_{name}", TEMPLATE.format(name=name, top=top, between=between))
        site.start_scheduler()
        for name in cases:
            site.trigger(name)
        yield site


def seen(site, name):
    assert site.finished(name).state == "success", site.log(name, "first")
    return site.xcom(name, "first"), site.xcom(name, "second")


@pytest.mark.parametrize("name", VOLATILE)
def test_a_top_level_that_uses_the_outside_world_runs_for_each_attempt(live, name):
    first, second = seen(live, name)
    assert (first[0], second[0]) == (first[2], second[2])


@pytest.mark.parametrize("name", STEADY)
def test_any_other_top_level_is_shared_by_forks_of_it(live, name):
    first, second = seen(live, name)
    assert first[0] != first[2] != second[2]
    assert first[1] == second[1]


@pytest.mark.parametrize("name", CHANGED)
def test_what_a_top_level_read_is_checked_before_each_fork(live, name):
    first, second = seen(live, name)
    assert (first[1], second[1]) == ("old", "new")


def test_a_loaded_file_serves_one_run_only(live):
    before, _ = seen(live, "plain")
    live.trigger("plain")
    assert seen(live, "plain")[0][0] != before[0]


def test_the_only_task_of_a_run_loads_its_file_itself(live):
    text = TEMPLATE.format(name="single", top="", between="pass")
    live.write_dag("single", text.replace("first() >>", "first()  #"))
    live.finished("single", live.trigger("single"))
    loaded_by, _, ran_in = live.xcom("single", "first")
    assert loaded_by == ran_in


def test_every_file_that_imports_a_large_library_comes_to_find_it_loaded(live):
    body = """
        import sys
        WARM = "yaml" in sys.modules
        import yaml
        from airflow.sdk import DAG, task
        with DAG({!r}):
            task(lambda: WARM, task_id="warm")()
    """

    def is_warm(name):
        live.finished(name, live.trigger(name))
        return live.xcom(name, "warm")

    for name in "heavy", "heavy_too":
        live.write_dag(name, textwrap.dedent(body.format(name)))
        assert live.wait_for(lambda name=name: is_warm(name))


def test_forks_share_no_state_and_no_random_numbers(live):
    body = """
        import random
        from airflow.sdk import DAG, task
        SEEN = []
        with DAG("forks"):
            @task
            def draw(n):
                SEEN.append(n)
                return [len(SEEN), random.random()]
            draw.expand(n=[0, 1, 2])
    """
    live.write_dag("forks", textwrap.dedent(body))
    live.finished("forks", live.trigger("forks"))
    results = [live.xcom("forks", f"draw[{n}]") for n in range(3)]
    assert {count for count, _ in results} == {1}
    assert len({number for _, number in results}) == 3


def test_a_file_is_read_again_when_a_variable_that_it_uses_changes(live):
    live.write_dag(
        "by_variable",
        "from airflow.sdk import DAG, Variable\nd = DAG(Variable.get('id', 'before'))",
    )
    live.dag("before")
    with live.inside(), live.db.write() as conn:
        variables.put(conn, "id", "after")
    assert live.dag("after").path == "by_variable.py"
