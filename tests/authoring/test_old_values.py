"""Values that an old file makes for itself come out as they did in its Airflow."""

from datetime import UTC, datetime

import pendulum
import pytest

from flowctl.authoring import scope
from flowctl.authoring.datetimes import timezone
from flowctl.authoring.runtime import serde, xcom
from flowctl.rules.dialects import versions


@pytest.fixture
def follow(home):
    with scope.keeping_dialect():
        yield lambda version: scope.use_dialect(versions.dialect(version))


def test_dates_print_and_format_by_the_files_release(follow):
    moment = pendulum.datetime(2024, 1, 7, 6)
    follow("1.10")
    assert f"{moment} {timezone.parse('2024-01-08')}".split() == [
        "2024-01-07T06:00:00+00:00",
        "2024-01-08T00:00:00+00:00",
    ]
    assert moment.format("%Y-%m-%d %H") == "2024-01-07 06"
    assert moment.date().format("%d.%m") == "07.01"
    assert moment.format("YYYY-MM", formatter="alternative") == "2024-01"
    assert moment.to_datetime_string() == "2024-01-07 06:00:00"
    follow("2.5")
    assert (str(moment), moment.format("%Y")) == ("2024-01-07T06:00:00+00:00", "%2024")
    follow(2)
    assert str(moment) == "2024-01-07 06:00:00+00:00"


def test_an_xcom_of_1_10_keeps_its_keys_and_its_plain_dates(follow):
    follow("1.10")
    plain = datetime(2024, 1, 7, tzinfo=UTC)
    value = [{1: {None: 2}, (1, 2): 3, "1": 4}, plain, pendulum.instance(plain)]
    pulled = serde.loads(xcom.encode("k", value, versions.dialect("1.10")).value)
    assert pulled == value
    assert list(map(str, pulled[1:])) == ["2024-01-07 00:00:00+00:00", "2024-01-07T00:00:00+00:00"]
    assert serde.loads(xcom.encode("k", {1: 2}, versions.dialect(2)).value) == {"1": 2}


def test_the_total_weight_and_the_plain_schedule(files):
    dag = files.dag("with DAG('a', schedule='@daily'): E('x') >> E('y', priority_weight=4)", "1.10")
    assert dag.get_task("x").priority_weight_total == 5
    assert dag.normalized_schedule_interval == "0 0 * * *"
    assert str(dag.following_schedule(pendulum.datetime(2024, 1, 7))) == "2024-01-08 00:00:00+00:00"


@pytest.mark.parametrize("use", ["f'{c[\"execution_date\"]}'", "'{}'.format(execution_date)"])
def test_a_date_that_code_prints_puts_a_guess_in_doubt(files, use):
    parsed = files.parse(
        "from airflow import DAG\nimport airflow.operators.python_operator\n"
        f"dag = DAG('a')\ndef name(c, execution_date): return {use}"
    )
    assert "1.10, which changes how a date prints" in parsed.version_doubt
