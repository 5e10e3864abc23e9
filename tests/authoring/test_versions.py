"""Which Airflow version a file is treated as."""

from pathlib import Path

import pytest

from flowctl.authoring.file_version import choose
from flowctl.spec.airflow_version import Choice

NEUTRAL = "from airflow import DAG\n"
OLD = NEUTRAL + "DAG('d', schedule_interval=None)\n"
NATIVE = "from flowctl import DAG\n"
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
def test_something_removed_outweighs_flowctls_names_but_not_the_sdk(version, text):
    assert version(NATIVE + text) == 2
    assert version(NEW + text) == 3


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
    assert version(NATIVE + text) == 3


@pytest.mark.parametrize(
    "text",
    [
        "from airflow.providers.standard.operators.bash import BashOperator",
        "from flowctl.operators.sql import SQLExecuteQueryOperator",
        "from flowctl import Variable",
        "import flowctl.operators.http",
        "from airflow.operators.bash_operator import BashOperator",
        "from airflow.contrib.sensors.file_sensor import FileSensor",
        "from airflow.operators.python import PythonOperator; PythonOperator(provide_context=True)",
        "from airflow.hooks.S3_hook import S3Hook",
        "from airflow.operators.empty import EmptyOperator; EmptyOperator(xcom_push=True)",
        "from mine import BashOperator; BashOperator(xcom_push=True)",
        "DAG('d', default_args={'xcom_push': True})",
        "from airflow import DAG; x = DAG('d', concurrency=1); x = first(); x >> second",
        "try:\n from airflow.operators import BashOperator\nexcept ImportError:\n pass",
    ],
)
def test_what_airflow_2_takes_proves_no_other_version(version, text):
    assert version(NEUTRAL + text) == 2


@pytest.mark.parametrize(
    "text",
    [
        "from airflow.operators import BashOperator",
        "from airflow.operators.sensors import TimeSensor",
        "from airflow.contrib.kubernetes import secret",
        "from airflow import DAG; flow = DAG('d'); flow >> first >> second",
        "from airflow.operators.bash_operator import BashOperator as B; B(xcom_push=True)",
        "from airflow.operators import bash_operator as b; b.BashOperator(provide_context=True)",
        "from airflow.operators.python import PythonOperator as P; P(provide_context=False)",
        "from airflow.operators.dagrun_operator import TriggerDagRunOperator as T\n"
        "T(python_callable=f)",
    ],
)
def test_what_airflow_2_refuses_proves_1_10_for_that_file_alone(version, text):
    assert version(NEUTRAL + text) == "1.10"
    assert version(NEUTRAL, "neighbour.py") == 2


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


def test_helpers_and_templates_count_only_for_a_file_that_says_nothing(files, version):
    files.write("dags/common/__init__.py", "from .old import thing")
    files.write("dags/common/old.py", OLD)
    files.write("plugins/modern.py", NEW)
    files.write("dags/sql/daily.sql", "select '{{ prev_ds }}'")
    files.write("dags/neighbour.py", NEW)
    assert version(NEUTRAL + "from common import thing") == 2
    assert version(NEW + "from common import thing") == 3
    assert version(NEUTRAL + "import modern") == 3
    assert version(OLD + "import modern") == 2
    assert version(NEUTRAL + "Op(sql='sql/daily.sql')") == 2
    assert version(NATIVE + "Op(sql='daily.sql')") == 2
    assert version(NEW + "Op(sql='daily.sql')") == 3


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
    files.write("dags/helper.py", NEW)
    guess = Choice(2, "", basis="assumed")
    assert version(NEUTRAL + "import helper", stored=guess) == 2
    assert version(NEW, stored=guess) == 3
    assert version(NEW, stored=Choice(2, "", is_settled=True, basis="assumed")) == 2


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        (b"1.10.15", "1.10"),
        (b"\xef\xbb\xbf# ours\r\n2.5  # until May\r\n", "2.5"),
        (b"2.10\n", "2.10"),
        (b" 2 ", 2),
    ],
)
def test_the_nearest_statement_outweighs_all_else(files, version, text, meant):
    files.write("flowctl.cfg", "[core]\nairflow_version = 3")
    files.write("dags/.airflow-version", "3.1")
    files.write("dags/team/.airflow-version", text)
    assert version(NEW, "team/sub/a.py", Choice(3, "", is_settled=True)) == meant
    assert version(OLD) == "3.1"


@pytest.mark.parametrize("text", ["", "1", "1.9", "2.x", "2.12", "4", "two", "2\n3", "\0"])
def test_a_statement_that_is_no_version_is_refused_by_name(files, text):
    files.write("dags/.airflow-version", text)
    parsed = files.parse(NEUTRAL + "d = DAG('d')")
    assert not parsed.dags
    assert ".airflow-version must be an Airflow version such as 1.10, 2, 2.5 or 3" in parsed.error


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("d = DAG('d', start_date='2024-01-01')", "no schedule runs daily"),
        ("d = DAG('d', schedule='@daily', catchup=False)", "the dates of its runs"),
        ("d = DAG('d', schedule='@daily', start_date='2024-01-01')", "whether it catches up"),
        ("d = DAG('d', schedule=None, start_date='2024-01-01')", None),
        ("d = DAG('d', schedule_interval='@daily', start_date='2024-01-01')", None),
        ("d = DAG('d'); x = '{{ execution_date }}'", "before 2.8.1"),
        ("import airflow.operators.bash_operator; d = DAG('d'); x = 'exit 99'", "1.10"),
        ("import airflow.operators.bash_operator; d = DAG('d'); x = '{{ ds }}'", None),
    ],
)
def test_a_doubt_is_said_only_if_it_changes_a_result(files, text, words):
    doubt = files.parse(NEUTRAL + text).version_doubt
    assert (words in doubt and ".airflow-version" in doubt) if words else not doubt
    files.write("dags/.airflow-version", "2")
    assert not files.parse(NEUTRAL + text).version_doubt


def test_the_setting_decides_for_every_file(files):
    files.write("flowctl.cfg", "[core]\nairflow_version = 3\n[scheduler]\ncatchup_by_default = on")
    parsed = files.parse(
        NEUTRAL + "d = DAG('d', schedule_interval='@daily', start_date='2024-01-01')"
    )
    schedule = parsed.dags[0].schedule
    assert (parsed.airflow_version, schedule.timetable.data_intervals) == (3, False)
    assert schedule.catchup
