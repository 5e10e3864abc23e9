"""A library that tasks open by importing is loaded once, and only where that changes nothing."""

import pytest

from tests.support.site import Site

# A process freezes its objects before it forks, which shows whether a module was inherited.
HEADER = """
import gc, os, sys
from airflow.sdk import DAG, task

def inherited(name):
    return name in sys.modules and not any(each is sys.modules[name] for each in gc.get_objects())
"""
DAG = """
def opens_with_it(n=0):
    '''A docstring does not count.'''
    import xml.dom.minidom
    from wsgiref import headers
    return [inherited("xml.dom.minidom"), inherited(headers.__name__)]

def sets_first(n):
    os.environ["NUMPY_MADVISE_HUGEPAGE"] = "0"
    import numpy
    return [inherited("numpy"), numpy._core.multiarray._get_madvise_hugepage()]

def opens_with_numpy(n):
    import numpy
    return [inherited("numpy"), numpy.random.random()]

def helper_first(n):
    import helper
    import numpy
    return inherited("numpy")

def fails_once(n, ti):
    import xml.dom.minidom
    assert ti.try_number == 2
    return [n, inherited("xml.dom.minidom")]

def missing(n):
    from xml import nothing

async def waits(n):
    return inherited("asyncio")

with DAG("imports", schedule=None):
    first = task(lambda: [0, 1, 2], task_id="first")()
    for function in opens_with_it, sets_first, opens_with_numpy, helper_first, missing, waits:
        task(function).expand(n=first)
    task(fails_once, retries=1, retry_delay=0).expand(n=first)
    task(opens_with_it, task_id="hooked", pre_execute=lambda context: None).expand(n=first)
    first >> task(opens_with_it, task_id="single")()
    first >> task(lambda: inherited("xml.dom.minidom"), task_id="other")()
"""


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("imports")) as site:
        site.write_dag("helper", "")
        site.write_dag("imports", HEADER + DAG)
        site.start_scheduler()
        site.trigger("imports")
        site.finished("imports")
        yield site


def values(site, task):
    return [site.xcom("imports", f"{task}[{index}]") for index in range(3)]


def test_mapped_instances_and_other_tasks_with_the_same_imports_share_them(live):
    assert values(live, "opens_with_it") == [[True, True]] * 3
    assert live.xcom("imports", "single") == [True, True]
    assert values(live, "waits") == [True] * 3


def test_a_retry_has_them_too(live):
    assert values(live, "fails_once") == [[0, True], [1, True], [2, True]]


def test_each_fork_has_its_own_random_numbers(live):
    were_inherited, numbers = zip(*values(live, "opens_with_numpy"), strict=True)
    assert all(were_inherited)
    assert len(set(numbers)) == 3


def test_a_task_whose_own_code_comes_first_imports_for_itself(live):
    assert values(live, "sets_first") == [[False, False]] * 3
    assert values(live, "helper_first") == [False] * 3
    assert values(live, "hooked") == [[False, False]] * 3
    assert live.xcom("imports", "other") is False


def test_an_import_that_fails_is_the_tasks_own_error(live):
    for index in range(3):
        task = live.tasks("imports")[f"missing[{index}]"]
        assert task.state == "failed"
        assert "cannot import name 'nothing' from 'xml'" in task.reason


def test_a_hook_that_one_task_loaded_for_its_connection_is_kept_for_later_ones(site):
    site.env["FLOWCTL_CONN_LITE"] = f'{{"conn_type": "sqlite", "host": "{site.home}/x.db"}}'
    site.write_dag(
        "hooks",
        HEADER
        + """
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator

def handler(cursor):
    return [cursor.fetchone()[0], inherited("airflow.providers.sqlite.hooks.sqlite")]

with DAG("hooks", schedule=None):
    SQLExecuteQueryOperator(task_id="ask", conn_id="lite", sql="SELECT 7", handler=handler)
""",
    )
    site.start_scheduler()

    def answer():
        site.finished("hooks", run_id := site.trigger("hooks"))
        return site.xcom("hooks", "ask", run_id=run_id)

    assert answer() == [7, False]
    site.wait_for(lambda: answer() == [7, True])
