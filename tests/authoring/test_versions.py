"""Which Airflow version a file is treated as."""

from pathlib import Path

import pytest

from flowctl.authoring.file_version import choose

NEUTRAL = "from airflow import DAG\n"
OLD = NEUTRAL + "DAG('d', schedule_interval=None)\n"
NEW = "from airflow.sdk import DAG\n"


@pytest.fixture
def version(files):
    def of(text, name="a.py", stored=None):
        path = files.write(f"dags/{name}", text)
        return choose(path, path.read_bytes(), stored).version

    return of


@pytest.mark.parametrize(
    "text",
    [
        "DAG('d', schedule_interval=None)",
        "from airflow.operators.bash_operator import BashOperator",
        "from airflow.contrib.hooks import x",
        "from airflow.utils.dates import days_ago",
        "from airflow.datasets import Dataset",
        "PythonOperator(provide_context=True)",
        "Op(trigger_rule=TriggerRule.NONE_FAILED_OR_SKIPPED)",
        "Op(sql='select {{ macros.ds_add(next_ds, 1) }}')",
        "def f(**context): return context['execution_date']",
        "@task\ndef f(yesterday_ds=None): pass\nf()",
        "def f(execution_date): pass\nPythonOperator(python_callable=f)",
    ],
)
def test_something_removed_outweighs_a_new_import(version, text):
    assert version(NEW + text) == 2


@pytest.mark.parametrize(
    "text",
    [
        "# schedule_interval and {{ execution_date }} are gone",
        "'''Once used {{ execution_date }}.'''",
        "x = '{{ execution_date is defined }} {{ params.next_ds }} {{ f(\"prev_ds\") }}'",
        "def helper(execution_date): return row['execution_date']",
        "@task\ndef f(execution_date): pass\nf('today')",
        "DAG('d', user_defined_macros={'next_ds': 1}); x = '{{ next_ds }}'",
        "try:\n from airflow.utils.dates import days_ago\nexcept ImportError:\n pass",
        "Pool(concurrency=3)",
        "from airflow.sensors.time_sensor import TimeSensor",
    ],
)
def test_a_mere_mention_is_no_evidence(version, text):
    assert version(NEW + text) == 3


def test_a_large_folder_is_counted_once_until_it_changes(files, monkeypatch):
    for number in range(11):
        files.write(f"dags/n{number}.py", NEW if number < 6 else OLD)
    path = files.write("dags/a.py", NEUTRAL)
    assert choose(path, b"").version == 3
    with monkeypatch.context() as patch:
        patch.setattr(Path, "glob", None)
        assert choose(path, b"").version == 3
    files.write("dags/n0.py", OLD)
    assert choose(path, b"").version == 2


def test_helpers_and_templates_count(files, version):
    files.write("dags/common/__init__.py", "from .old import thing")
    files.write("dags/common/old.py", OLD)
    files.write("plugins/modern.py", NEW)
    files.write("dags/sql/daily.sql", "select '{{ prev_ds }}'")
    assert version(NEW + "from common import thing") == 2
    assert version(NEUTRAL + "import modern") == 3
    assert version(NEW + "Op(sql='sql/daily.sql')") == 2
    assert version(NEW + "Op(sql='daily.sql')") == 2


def test_an_undecided_file_follows_its_nearest_neighbours(files, version):
    assert version(NEUTRAL, "team/sub/a.py") == 2
    files.write("dags/top.py", NEW)
    assert version(NEUTRAL, "team/sub/a.py") == 3
    files.write("dags/team/one.py", OLD)
    assert version(NEUTRAL, "team/sub/a.py") == 2
    files.write("dags/team/two.py", NEW)
    assert version(NEUTRAL, "team/sub/a.py") == 2  # a tie
    files.write("dags/team/three.py", "from flowctl import DAG")
    assert version(NEUTRAL, "team/sub/a.py") == 3


def test_a_stored_version_yields_only_to_the_file_itself(files, version):
    files.write("dags/neighbour.py", NEW)
    assert version(NEUTRAL, stored=2) == 2
    assert version(NEW, stored=2) == 3


def test_the_setting_decides_for_every_file(files):
    files.write("flowctl.cfg", "[core]\nairflow_version = 3\n[scheduler]\ncatchup_by_default = on")
    parsed = files.parse(
        NEUTRAL + "d = DAG('d', schedule_interval='@daily', start_date='2024-01-01')"
    )
    schedule = parsed.dags[0].schedule
    assert (parsed.airflow_version, schedule.timetable.data_intervals) == (3, False)
    assert schedule.catchup
