"""A setting that shapes DAGs holds from the first run on, whatever was stored before."""

from datetime import UTC, datetime, timedelta

from tests.support.site import Site

START = datetime.now(UTC).replace(tzinfo=None) - timedelta(days=6)
DAG = f"""
from datetime import datetime
from airflow import DAG
from airflow.operators.empty import EmptyOperator

with DAG("nightly", schedule_interval="0 3 * * *", start_date=datetime{START.timetuple()[:3]}):
    EmptyOperator(task_id="load")
"""
AIRFLOWS = {
    "AIRFLOW__CORE__DEFAULT_TIMEZONE": "Asia/Tokyo",
    "AIRFLOW__SCHEDULER__CATCHUP_BY_DEFAULT": "False",
}


def next_hour(site):
    return datetime.fromisoformat(site.cli("dags", "next-execution", "nightly").stdout.strip()).hour


def test_a_command_reads_a_file_again_under_other_settings(site: Site):
    site.write_dag("nightly", DAG)
    assert next_hour(site) == 3
    site.env |= AIRFLOWS
    assert next_hour(site) == 18


def test_the_schedulers_settings_prevail_over_a_shells(site: Site):
    site.write_dag("nightly", DAG)
    site.cli("dags", "list")
    site.spawn("scheduler", env=AIRFLOWS)
    site.finished("nightly")
    assert [run.logical_date.hour for run in site.runs("nightly")] == [18]
    version = site.dag("nightly").version_pk
    assert "other defaults" in site.cli("dags", "pause", "nightly").stderr
    assert site.dag("nightly").version_pk == version
    assert next_hour(site) == 18
