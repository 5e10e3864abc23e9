"""A library that tasks open by importing is loaded once, and only where that changes nothing."""

import os
import textwrap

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


OWN_MODULE = """
import os, uuid
open(os.environ["FLOWCTL_HOME"] + "/loads", "a").write(__name__ + "\\n")
BATCH = uuid.uuid4().hex
"""
THREE_OF_EACH = """
with DAG("d", schedule=None):
    items = task(lambda: [0, 1, 2], task_id="first")()
    for function in functions:
        task(function, execution_timeout=limit).expand(n=items)
    # A short run of a quick file would not be worth a shared load.
    items >> [task(lambda: None, task_id=name)() for name in "abcdef"]
"""


def run_three_of_each(site, text, limit=None):
    site.env["PYTHONPATH"] = str(site.home / "site-packages")
    site.write_dag("d", f"{HEADER}limit = {limit}\n{textwrap.dedent(text)}{THREE_OF_EACH}")
    site.start_scheduler()
    site.trigger("d")
    return site.finished("d")


def test_the_users_own_package_with_a_librarys_name_is_loaded_by_each_task(site):
    site.write("dags/snowflake/util.py", OWN_MODULE)
    site.write("dags/databricks/util.py", OWN_MODULE)
    site.write("dags/databricks/__init__.py", "")
    text = """
    import databricks
    def in_namespace(n):
        from snowflake import util
        return util.BATCH
    def in_loaded(n):
        import databricks.util
        return databricks.util.BATCH
    functions = in_namespace, in_loaded
    """
    assert run_three_of_each(site, text).state == "success"
    names = [f"{task}[{n}]" for task in ("in_namespace", "in_loaded") for n in range(3)]
    assert len({site.xcom("d", name) for name in names}) == 6
    assert len((site.home / "loads").read_text().split()) == 6


def test_what_a_library_leaves_to_clean_up_is_each_tasks(site):
    site.write("site-packages/docker.py", "import atexit; atexit.register(print, 'Goodbye')")
    site.write("site-packages/bs4.py", "import tempfile; FOLDER = tempfile.TemporaryDirectory()")
    site.write("site-packages/lxml.py", "print('Loading'); raise OSError('no')")
    text = """
    def handler(n):
        import docker
        return inherited("docker")
    def folder(n):
        import bs4
        return bs4.FOLDER.name
    def broken(n):
        import lxml
    functions = handler, folder, broken
    """
    run_three_of_each(site, text)
    folders = {site.xcom("d", f"folder[{n}]") for n in range(3)}
    assert len(folders) == 3 and not any(map(os.path.exists, folders))
    for n in range(3):
        assert site.xcom("d", f"handler[{n}]") is True
        assert site.log("d", f"handler[{n}]").count("Goodbye\n") == 1
        assert site.log("d", f"broken[{n}]").count("Loading\n") == 1


def test_a_library_that_hangs_as_it_loads_meets_the_tasks_timeout(site):
    site.write("site-packages/docker.py", "import time; time.sleep(1000)")
    text = """
    def hangs(n):
        import docker
    functions = [hangs]
    """
    assert run_three_of_each(site, text, 1).state == "failed"
    assert all("execution_timeout" in site.tasks("d")[f"hangs[{n}]"].reason for n in range(3))


def test_a_function_that_sets_a_variable_gets_no_library_that_another_file_loaded(site):
    site.write_dag("other", f"import aiohttp, numpy{HEADER}with DAG('other'): task(print)()")
    site.write_dag(
        "sets",
        f"""import numpy{HEADER}
def read():
    os.environ["AIOHTTP_NO_EXTENSIONS"] = "1"
    import aiohttp.helpers
    return aiohttp.helpers.NO_EXTENSIONS

with DAG("sets", schedule=None):
    task(read)()
""",
    )
    site.start_scheduler()
    for dag_id in "other", "sets", "sets":
        site.finished(dag_id, run_id := site.trigger(dag_id))
        assert dag_id == "other" or site.xcom("sets", "read", run_id=run_id) is True
