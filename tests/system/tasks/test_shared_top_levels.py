"""Every attempt sees what a fresh run of its file's top level would have given."""

import importlib.util
import re
import textwrap
from typing import NamedTuple

import pendulum
import pytest

from flowctl.models.secrets import variables
from flowctl.models.transitions import dag_files
from tests.support.site import Site
from tests.system.tasks.top_levels import CHANGED, FILES, SHARED, UNKNOWN, VARYING

# A process freezes its objects before it forks, which shows whether `MARK` was inherited.
HEADER = """
import gc, os
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, Variable, task
HOME, MARK, VALUE = os.environ["FLOWCTL_HOME"], [], None
value = lambda: VALUE

def observe():
    inherited = not any(each is MARK for each in gc.get_objects())
    return [str(value()), os.getppid() if inherited else None]

def build(name, between=lambda: None):
    with DAG(name):
        first = task(lambda: (observe(), between())[0], task_id="first")()
        # A short run of a quick file would not be worth a shared load.
        first >> task(observe, task_id="second")() >> [EmptyOperator(task_id=n) for n in "abcdef"]
"""
NEVER_SHARED = "os.getpid()"
KINDS = {"varying": VARYING, "unknown": UNKNOWN, "shared": SHARED}
CASES = {f"{kind}_{name}": top for kind, tops in KINDS.items() for name, top in tops.items()}


class Seen(NamedTuple):
    value: str
    template: int | None  # the process that it was forked from, if that had run the top level


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("top")) as site:
        for path, text in FILES.items():
            site.write(path, text)
        for name in "config.txt", "old", "new":
            site.write(name, "old")
        (site.home / "link").symlink_to("old")
        site.write_dag("edited", 'VALUE = "old"')
        with site.inside(), site.db.write() as conn:
            variables.put(conn, "colour", "old")
        for name, top in CASES.items():
            if not missing_library(top):
                write(site, name, top)
                write(site, f"{name}_fresh", f"{top}\n{NEVER_SHARED}")
        for name, (top, change) in CHANGED.items():
            write(site, f"changed_{name}", f"{top}\ndef change():\n    {change}", ", change")
        site.start_scheduler()
        yield site


def missing_library(top):
    return any(not importlib.util.find_spec(n) for n in re.findall("numpy|pandas|lxml", top))


def write(site, name, top, arguments=""):
    site.write_dag(name, f"{HEADER}{top}\nbuild({name!r}{arguments})")


def run(site, name):
    assert site.finished(name, site.trigger(name)).state == "success", site.log(name, "first")
    return Seen(*site.xcom(name, "first")), Seen(*site.xcom(name, "second"))


def footprint(site, name):
    with site.db.read() as conn:
        return dag_files.known(conn)[f"{name}.py"].footprint


@pytest.mark.parametrize("name", CASES)
def test_a_top_level_gives_what_it_would_if_it_were_never_shared(live, name):
    if missing_library(CASES[name]):
        pytest.skip("its library is not installed")
    (first, second), fresh = run(live, name), run(live, f"{name}_fresh")
    assert [each.template for each in fresh] == [None, None]
    if fresh[0].value == fresh[1].value:
        assert not name.startswith("varying")
        assert first.value == second.value == fresh[0].value
    else:
        assert not name.startswith("unknown")
        assert first.value != second.value
    record = footprint(live, name)
    if name.startswith("shared"):
        assert record.volatile is None
        assert first.template and second.template
    else:
        assert record.volatile, "so that the file is read again soon"
        assert first.template is second.template is None


@pytest.mark.parametrize("name", CHANGED)
def test_what_a_top_level_read_is_checked_before_each_fork(live, name):
    first, second = run(live, f"changed_{name}")
    assert (first.value, second.value) == ("old", "new")
    assert first.template


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("varying_partial", "time.time at varying_partial.py:16, which is not known to be"),
        ("varying_helpers_wrapper", "time.time at wrapped.py:2, which"),
        ("varying_pendulum_now", "pendulum.now at varying_pendulum_now.py:16, which"),
        ("unknown_connection", "the use of a Connection at unknown_connection.py:18."),
    ],
)
def test_the_reason_names_the_use_and_its_line(live, name, reason):
    live.dag(name)
    choice, why = footprint(live, name).sharing()
    assert choice == "Runs again for each attempt"
    assert why.startswith(f"Because of {reason}")


def test_a_factory_is_loaded_once_for_each_version_of_its_code(live):
    def factory(version):
        slow = "sum(range(20_000_000))"
        write(live, "made", f"{slow}\nVALUE = {version}\nbuild('made_too')\nbuild('v{version}')")
        live.dag(f"v{version}")
        run(live, "made")  # a load that begins as its file is written is not kept
        return {seen for name in ("made", "made_too", "made") for seen in run(live, name)}

    (old,), (new,) = factory(1), factory(2)
    assert (old.value, new.value) == ("1", "2")
    assert None not in (old.template, new.template)


def test_the_parsing_context_names_each_attempts_own_dag_and_task(live):
    top = """
from airflow.sdk import get_parsing_context
VALUE = tuple(get_parsing_context())
if get_parsing_context().dag_id in (None, "asks_too"):
    build("asks_too")"""
    write(live, "asks", top)
    for name in "asks", "asks_too":
        assert run(live, name) == tuple(
            Seen(str((name, task)), None) for task in ("first", "second")
        )
    record = footprint(live, "asks")
    assert record.volatile is None, "reading the file for all its DAGs gives the same each time"
    assert record.sharing()[1] == "Because of get_parsing_context at asks.py:18."


def test_a_file_is_read_again_when_a_module_that_it_missed_appears(live):
    text = "try:\n    from extra import ID\nexcept ImportError:\n    ID = 'without'"
    live.write_dag("optional", f"from airflow.sdk import DAG\n{text}\ndag = DAG(ID)")
    live.dag("without")
    live.write_dag("extra", "ID = 'with'")
    assert live.dag("with").path == "optional.py"


def test_the_only_task_of_a_run_loads_its_file_itself(tmp_path):
    with Site(tmp_path) as site:
        site.write_dag("single", HEADER + "with DAG('single'):\n    task(observe)()")
        site.start_scheduler()
        site.finished("single", site.trigger("single"))
        assert Seen(*site.xcom("single", "observe")).template is None


def test_details_give_the_choice_and_its_reason(live):
    live.dag("varying_partial")
    [details] = live.json("dags", "details", "varying_partial")
    assert details["top_level"] == "Runs again for each attempt"
    assert "time.time at varying_partial.py:16" in details["top_level_reason"]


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


def test_pendulums_today_holds_until_the_first_midnight_of_the_zones_asked_for(live):
    zones = "Asia/Tokyo", "America/Lima"

    def first_midnight():
        return min(pendulum.tomorrow(zone) for zone in zones)

    before = first_midnight()
    write(live, "todays", f"import pendulum; VALUE = [pendulum.today(z) for z in {zones}]")
    live.dag("todays")
    record = footprint(live, "todays")
    assert record.shareable
    assert record.expires in (before, first_midnight())
