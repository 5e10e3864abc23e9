"""`AIRFLOW__SECTION__KEY`, with its `_CMD` and `_SECRET` forms, and the settings file."""

import os
import shlex

import pytest

from flowctl.authoring.configuration import conf
from flowctl.config import airflow_variables, settings
from flowctl.config.options import OPTIONS
from flowctl.host.files.dagbag import DagBag
from flowctl.spec.errors import Invalid
from tests.cli.support import run_command
from tests.support.site import environment, held_to_permissions

BACKEND = """
from airflow.secrets import BaseSecretsBackend

class Vault(BaseSecretsBackend):
    def get_config(self, key):
        print("asking the vault")
        return {"zone": "Asia/Tokyo"}.get(key)
"""


def counted(path, value):
    """A command that prints the value, and adds a line to the file each time."""
    return shlex.join(["sh", "-c", f"echo ran >> {path}; echo {shlex.quote(value)}"])


@pytest.mark.parametrize(
    ("variable", "name", "value"),
    [
        ("CORE__DEFAULT_TIMEZONE", "core default_timezone", "Asia/Tokyo"),
        ("SCHEDULER__CATCHUP_BY_DEFAULT", "scheduler catchup_by_default", "False"),
        ("CORE__DAGS_ARE_PAUSED_AT_CREATION", "core dags_are_paused_at_creation", "False"),
        ("CORE__DAG_CONCURRENCY", "core max_active_tasks_per_dag", "3"),
        ("CELERY__DEFAULT_QUEUE", "operators default_queue", "etl"),
        ("SMTP__SMTP_PASSWORD", "smtp smtp_password", "100%%"),
        ("PROVIDERS_JDBC__ALLOW_DRIVER_PATH", "providers.jdbc allow_driver_path", "True"),
        ("KUBERNETES__TCP_KEEP_IDLE", "kubernetes_executor tcp_keep_idle", "7"),
        ("MY_TEAM__CLIENT_SECRET", "my_team client_secret", "abc"),
    ],
)
def test_what_decides_how_dags_behave_is_taken(home, variable, name, value):
    with environment({f"AIRFLOW__{variable}": value}):
        assert settings.current().get(*name.split()) == conf.get(*name.split()) == value
        assert "Every setting is known" in run_command("config lint").stdout


def test_each_listed_setting_exists():
    for section in "core", "scheduler", "celery":
        assert set(airflow_variables._TAKEN[section].split()) <= OPTIONS[section].keys()


def test_flowctls_own_come_first_and_a_newer_name_beats_an_older(home):
    (home / "flowctl.cfg").write_text("[core]\nparallelism = 2\nmax_active_tasks_per_dag =\n")
    variables = {
        "AIRFLOW__CORE__PARALLELISM": "9",
        "AIRFLOW__CORE__DEFAULT_TASK_RETRIES_CMD": "false",
        "FLOWCTL__CORE__DEFAULT_TASK_RETRIES": "4",
        "AIRFLOW__CORE__MAX_ACTIVE_TASKS_PER_DAG": "5",
        "AIRFLOW__CORE__DAG_CONCURRENCY": "6",
    }
    with environment(variables):
        keys = "parallelism", "default_task_retries", "max_active_tasks_per_dag"
        assert [settings.current().integer("core", key) for key in keys] == [2, 4, 5]


def test_a_live_airflows_places_are_named_and_never_taken(home):
    names = [
        "DATABASE__SQL_ALCHEMY_CONN",
        "CORE__SQL_ALCHEMY_CONN_CMD",
        "CORE__FERNET_KEY_SECRET",
        "CORE__EXECUTOR",
        "CELERY__BROKER_URL",
        "CELERY__RESULT_BACKEND",
        "CELERY_BROKER_TRANSPORT_OPTIONS__GLOBAL_KEYPREFIX",
        "API__PORT",
        "WEBSERVER__BASE_URL",
        "LOGGING__BASE_LOG_FOLDER",
        "LOGGING__REMOTE_BASE_LOG_FOLDER",
        "KUBERNETES_EXECUTOR__NAMESPACE",
        "CORE__DAGS_FOLDER",
        "CORE__PLUGINS_FOLDER",
    ]
    with environment({f"AIRFLOW__{name}": "theirs" for name in names}):
        assert "theirs" not in str(conf.as_dict(display_sensitive=True))
        assert settings.current().given == settings.current().unfetched == {}
        said = run_command("config lint").stdout
    assert [said.count(f"AIRFLOW__{name}") for name in names] == [1] * len(names)
    assert "theirs" not in said


def test_lint_fails_on_a_variable_that_changes_nothing_or_is_wrong(home):
    with environment({"AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "False"}):
        assert "USE_JOB_SCHEDULE" in run_command("config lint", status=1).stdout
    with environment({"AIRFLOW__CORE__PARALLELISM": "many"}):
        assert "AIRFLOW__CORE__PARALLELISM" in run_command("config lint", status=1).stderr


@pytest.mark.parametrize(
    "command", ["sh -c 'echo hunter2; exit 1'", "/no/such hunter2", "'hunter2"]
)
def test_a_failed_command_is_named_and_not_quoted(home, command):
    with environment({"AIRFLOW__SMTP__SMTP_PASSWORD_CMD": command}):
        said = run_command("config lint", status=1).stderr
    assert "AIRFLOW__SMTP__SMTP_PASSWORD_CMD" in said and "hunter2" not in said


def test_an_authors_command_is_a_value_and_is_not_run(home):
    with environment({"AIRFLOW__MY_TEAM__CLEANUP_CMD": f"touch {home}/ran"}):
        run_command("config lint")
        assert conf.as_dict()["my_team"] == {"cleanup_cmd": f"touch {home}/ran"}
    assert not (home / "ran").exists()


def test_a_setting_comes_from_the_secrets_backend(home):
    (home / "plugins").mkdir()
    (home / "plugins/vault.py").write_text(BACKEND)
    variables = {
        "AIRFLOW__SECRETS__BACKEND": "vault.Vault",
        "AIRFLOW__CORE__DEFAULT_TIMEZONE_SECRET": "zone",
        "AIRFLOW__SMTP__SMTP_PASSWORD_SECRET": "absent",
    }
    with environment(variables):
        assert settings.current().get("core", "default_timezone") == "Asia/Tokyo"
        with pytest.raises(Invalid, match=r"SMTP_PASSWORD_SECRET.*no such value"):
            settings.current().get("smtp", "smtp_password")


def test_a_service_runs_each_command_once_and_names_what_it_left(site):
    runs = site.home / "runs"
    site.env |= {
        "AIRFLOW__CORE__DEFAULT_TIMEZONE_CMD": counted(runs, "Asia/Tokyo"),
        "AIRFLOW__MY_TEAM__API_TOKEN_CMD": counted(runs, "abcdefgh"),
        "AIRFLOW__CORE__DEFAULT_TASK_RETRIES": "3",
        "AIRFLOW__CORE__EXECUTOR": "KubernetesExecutor",
    }
    site.write_dag(
        "zoned",
        """
        from datetime import datetime
        from airflow.configuration import conf
        from airflow.sdk import DAG, task

        @task
        def look(task=None):
            return [task.dag.timezone.name, task.retries, conf.get("my_team", "api_token")[::-1]]

        with DAG("zoned", start_date=datetime(2024, 1, 1)):
            look() >> look()
        """,
    )
    site.start_scheduler()
    site.finished("zoned", site.trigger("zoned"))
    assert site.xcom("zoned", "look__1") == ["Asia/Tokyo", 3, "hgfedcba"]
    assert runs.read_text().count("ran") == 2
    assert site.output().count("AIRFLOW__CORE__EXECUTOR") == 1


def test_airflows_folders_serve_dagbag_and_check_alone(db, home, tmp_path):
    (theirs := tmp_path / "their_dags").mkdir()
    (plugins := tmp_path / "their_plugins").mkdir()
    (plugins / "their_names.py").write_text("NAME = 'theirs'")
    (theirs / "a.py").write_text(
        "from airflow.sdk import DAG\nfrom their_names import NAME\ndag = DAG(NAME)"
    )
    variables = {"AIRFLOW__CORE__DAGS_FOLDER": theirs, "AIRFLOW__CORE__PLUGINS_FOLDER": plugins}
    with environment({name: str(path) for name, path in variables.items()}):
        assert "DAG theirs" in run_command("check").stdout
        assert DagBag().dag_ids == ["theirs"]
        assert settings.current().dags_folder == home / "dags"
        assert run_command("dags list -o json").data == []


@pytest.mark.parametrize(
    ("written", "meant"),
    [("a%%40b", "a%40b"), ("a%40b", "a%40b"), ("%%%%", "%%"), ("' a '", " a ")],
)
def test_the_file_reads_percent_signs_as_airflow_does_and_lists_them_back(home, written, meant):
    text = f"[smtp]\nsmtp_user = {written}\n"
    for _ in range(2):
        (home / "flowctl.cfg").write_text(text)
        settings.current.cache_clear()
        assert settings.current().get("smtp", "smtp_user") == meant
        text = run_command("config list --section smtp").stdout


@pytest.mark.parametrize(
    "spoil",
    [
        os.mkdir,
        lambda path: path.symlink_to("unmounted/flowctl.cfg"),
        lambda path: path.symlink_to(path.name),
        lambda path: path.touch(mode=0),
    ],
)
def test_a_settings_file_that_cannot_be_read_stops_the_start(home, spoil):
    spoil(home / "flowctl.cfg")
    done = held_to_permissions("scheduler", "--num-runs", "1")
    assert done.returncode == 1
    assert "flowctl.cfg" in done.stderr
    assert not (home / "flowctl.db").exists()
