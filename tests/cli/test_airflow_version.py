"""The Airflow version that is stored for a DAG, and what may change it."""

import json

import pytest

from flowctl.code import oneshot
from flowctl.config import discovery, settings
from flowctl.models.queries.audit import ENTRIES
from flowctl.models.queries.dag_files import FILES
from flowctl.models.transitions import dags
from tests.support.reading import unlimited

SILENT = "from airflow import DAG\nd = DAG('d', schedule='@daily', start_date='2024-01-01')\n"
OLD = SILENT.replace("schedule=", "schedule_interval=")
SDK = SILENT.replace("airflow", "airflow.sdk")


class Folder:
    def __init__(self, db, flowctl):
        self.db, self.flowctl = db, flowctl

    def write(self, name, text):
        path = discovery.real_path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def with_a_run(self, text, name="a.py"):
        path = self.write(name, text)
        self.flowctl("dags trigger d")
        return path

    def version(self, dag_id="d"):
        """None unless a file defines the DAG."""
        oneshot.refresh(self.db)
        with self.db.read() as conn:
            row = dags.get(conn, dag_id)
            return None if row.is_stale else dags.spec(conn, row.version_pk).airflow_version

    def file(self, name="a.py"):
        with self.db.read() as conn:
            return FILES.first(unlimited(conn), {"path": name})

    def switches(self):
        with self.db.read() as conn:
            rows = ENTRIES.rows(unlimited(conn), {"event": "set_airflow_version"})
        return [(row.dag_id, json.loads(row.detail)) for row in rows]


@pytest.fixture
def folder(db, flowctl):
    return Folder(db, flowctl)


def test_a_helper_cannot_turn_an_sdk_dag_into_a_daily_one(folder, flowctl):
    folder.write("a.py", "import helper\n" + SDK.replace("schedule='@daily', ", ""))
    folder.write("helper.py", "def unused(context):\n    return context['execution_date']\n")
    assert folder.version() == 3
    (report,) = flowctl("check -o json").data
    assert "helper.py:2" in report["warnings"][0]
    assert "`flowctl dags set-airflow-version d 2`" in report["warnings"][0]


def test_the_file_decides_until_its_first_run_and_then_only_warns(folder, flowctl):
    folder.write("a.py", SDK)
    assert folder.version() == 3
    folder.with_a_run(OLD)
    folder.write("a.py", SDK)
    assert folder.version() == 2
    assert "`flowctl dags set-airflow-version d 3`" in folder.file().warnings
    (report,) = flowctl("check -o json").data
    assert (report["airflow_version"], report["version_is_guess"]) == (2, False)


def test_the_choice_follows_a_dag_that_is_renamed_away_or_broken(any_db, flowctl):
    folder = Folder(any_db, flowctl)
    path = folder.with_a_run(SILENT)
    folder.write("new/neighbour.py", "from airflow.sdk import DAG")
    path = path.rename(path.parent / "new/b.py")
    assert folder.version() == 2
    path.unlink()
    assert folder.version() is None
    path.write_text("from airflow.sdk import DAG\nDAG(")
    assert folder.version() is None
    path.write_text(SDK)
    assert folder.version() == 2


def test_a_renamed_file_that_loads_only_under_its_own_version_keeps_it(folder):
    stated = folder.write(".airflow-version", "1.10")
    path = folder.with_a_run(
        SILENT + "from airflow.models import BaseOperator\nBaseOperator(task_id='t', x=1, dag=d)"
    )
    stated.unlink()
    path.rename(path.with_name("b.py"))
    assert folder.version() == "1.10"


def test_a_new_dag_in_an_old_path_is_judged_afresh(folder):
    folder.with_a_run(OLD)
    folder.write("a.py", SDK.replace("'d'", "'other'"))
    assert folder.version("other") == 3


def test_a_dag_cannot_change_version_by_moving_in_with_others(folder, flowctl):
    path = folder.with_a_run(OLD)
    other = SDK.replace("d = DAG('d'", "e = DAG('e'")
    folder.write("b.py", other)
    flowctl("dags trigger e")
    path.unlink()
    folder.write("b.py", other + SDK)
    assert (folder.version(), folder.version("e")) == (None, 3)
    assert "`flowctl dags set-airflow-version d 3`" in folder.file("b.py").error
    flowctl("dags set-airflow-version d 3 --yes")
    assert folder.version() == 3


def test_a_statement_takes_effect_as_it_is_made_or_edited(folder, flowctl, monkeypatch):
    folder.with_a_run(OLD)
    stated = folder.write(".airflow-version", "1.10")
    assert folder.version() == "1.10"
    assert ".airflow-version states" in flowctl("dags set-airflow-version d 3 -y", status=1).stderr
    stated.write_text("2.5")
    assert folder.version() == "2.5"
    stated.unlink()
    assert folder.version() == "2.5"
    monkeypatch.setenv("FLOWCTL__CORE__AIRFLOW_VERSION", "3")
    settings.current.cache_clear()
    assert folder.version() == 3
    assert [detail["after"] for _, detail in folder.switches()] == [3, "2.5", "1.10"]


def test_the_command_shows_its_effect_and_asks(folder, flowctl):
    path = folder.write("a.py", OLD + "e = DAG('e')")
    shown = flowctl("dags set-airflow-version d 3", input="n\n", status=1).stdout
    assert "As Airflow 2: Daily at 00:00, catchup on" in shown
    assert "As Airflow 3: Daily at 00:00, catchup off, 1 run due now" in shown
    assert (folder.version(), folder.switches()) == (2, [])
    flowctl("dags set-airflow-version d 3 --yes")
    path.rename(path.with_name("b.py"))
    assert (folder.version(), folder.version("e")) == (3, 3)
    assert ("e", {"before": 2, "after": 3}) in folder.switches()
    assert "such as 1.10" in flowctl("dags set-airflow-version d 7 -y", status=1).stderr


def test_a_guess_is_called_one(folder, flowctl):
    folder.write("a.py", SILENT)
    shown = flowctl("check --strict").stdout
    assert "(guessed)" in shown
    assert "Write 2 or 3 in .airflow-version" in shown
    assert "Airflow 2 was guessed" in flowctl("dags test d").stderr
    assert "guessed" not in flowctl("check").stdout
    assert ".airflow-version" in folder.file().version_reason
