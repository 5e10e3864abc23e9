"""What a task's child processes can reach: stored values, and none of flowctl's own secrets."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from cryptography.fernet import Fernet

from tests.support.site import Site

KEY = Fernet.generate_key().decode()
OWN = {
    "FLOWCTL__CORE__FERNET_KEY": KEY,
    "FLOWCTL__WEBSERVER__SECRET_KEY": "own-cookie",
    "AIRFLOW__CORE__SQL_ALCHEMY_CONN": "postgresql://a:own-database@127.0.0.1:1/a",
    "AIRFLOW__CELERY__RESULT_BACKEND": "db+sqlite:///own-results",
    "AIRFLOW__CELERY__BROKER_URL_CMD": "echo own-broker",
    "AIRFLOW__API_AUTH__JWT_SECRET": "own-jwt",
    "AIRFLOW__API_AUTH__JWT_SECRET_SECRET": "own-jwt-name",
    "AIRFLOW__SMTP__SMTP_PASSWORD": "own-mail",
    "FLOWCTL__SECRETS__BACKEND_KWARGS": '{"value": "from the backend"}',
}

BACKEND = """
    from airflow.secrets import BaseSecretsBackend

    class Backend(BaseSecretsBackend):
        def __init__(self, value):
            self.value = value

        def get_variable(self, key):
            return self.value if key == "in_backend" else None
"""

CHILDREN = """
    import os, subprocess, sys
    from airflow.configuration import conf
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.sdk import DAG, Variable, task

    BIN, HOME = os.path.dirname(sys.executable), os.environ["FLOWCTL_HOME"]
    READ = "from flowctl import Variable as V; print(V.get('in_backend', 'default'), V.get('size'))"

    def environments():
        return [str(dict(os.environ)), open("/proc/self/environ").read()]

    open(f"{HOME}/top-levels", "a").write(str(environments()))

    def uses_stored_values(name):
        from airflow.hooks.base import BaseHook
        from airflow.sdk import Variable
        from flowctl import Connection

        conn = BaseHook.get_connection("db")
        print(conn.password, Variable.get("api_token"))
        Variable.set(name, [1], serialize_json=True)
        keys = "size", "in_backend", "in_task", "in_child", "absent"
        found = [Variable.get(key, default="default") for key in keys]
        return [*found, conn.port, conn.extra_dejson, Connection.get("db").get_uri()[:14]]

    with DAG("target"):
        BashOperator(task_id="nothing", bash_command="true")

    with DAG("inner") as inner:
        task(task_id="reads")(lambda: Variable.get("size", default="default"))()

    with DAG("children"):
        for name, python in {"ours": sys.executable, "bare": f"{HOME}/bare/bin/python"}.items():
            task.external_python(
                task_id=name, python=python, inherit_env=False,
                env_vars={"AIRFLOW_VAR_IN_CHILD": "child"},
            )(uses_stored_values)(name)

        @task
        def scrubbed():
            return subprocess.check_output([sys.executable, "-c", READ], env={}, text=True)

        @task
        def sees():
            names = [("core", "fernet_key"), ("core", "sql_alchemy_conn"), ("api", "secret_key")]
            open(f"{HOME}/seen", "w").write(str([environments(), [conf.get(*n) for n in names]]))
            return conf.get("smtp", "smtp_password")[::-1]

        @task
        def tests_a_dag():
            run = inner.test()
            Variable.set("after_trial", "stored")
            return run.get_task_instance("reads").xcom_pull("reads")

        @task
        def copied():
            stale = os.environ["FLOWCTL_CHANNEL"].partition(".")[0] + ".0"
            env = {**os.environ, "FLOWCTL_CHANNEL": stale}
            return subprocess.check_output([sys.executable, "-c", READ], env=env, text=True)

        @task.external_python(python=sys.executable, expect_airflow=False)
        def unexpected():
            from airflow.sdk import Variable
            return Variable.get("size", default="default")

        scrubbed(), sees(), tests_a_dag(), copied(), unexpected()
        commands = {
            "variables": "flowctl variables set new 7 && flowctl variables set gone 8 && "
            "flowctl variables delete gone && echo $(flowctl variables get new) "
            "$(flowctl variables get gone -d none) $(flowctl variables get api_token)",
            "connection": "flowctl connections get db -o json",
            "trigger": "flowctl dags trigger target -r mine -c '{\\"a\\": 1}' --wait && "
            "echo $(flowctl dags state target mine) $(flowctl tasks state target nothing mine)",
            "refused": "env -i HOME=$HOME PATH=$PATH flowctl db migrate",
            "key": "flowctl config get-value core fernet_key",
        }
        for name, command in commands.items():
            env = {"PATH": f"{BIN}:/usr/bin:/bin", "HOME": f"{HOME}/elsewhere"}
            BashOperator(task_id=name, bash_command=command, env=env)
"""


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    env = OWN | {"AIRFLOW_VAR_IN_TASK": "task"}
    with Site(tmp_path_factory.mktemp("children"), env=env) as site:
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", site.home / "bare"])
        site.cli("variables", "import", "-", input='{"size": "42", "api_token": "t0ps3cret"}')
        site.cli("connections", "add", "db", "--conn-uri", "postgres://me:hunter22@db:5/x?a=b")
        site.env["FLOWCTL__SECRETS__BACKEND"] = "backend.Backend"
        site.write("plugins/backend.py", BACKEND)
        site.write_dag("children", CHILDREN)
        site.start_scheduler()
        site.dag("target")
        site.finished("children", site.trigger("children"))
        yield site


def stored(site, key):
    return site.cli("variables", "get", key).stdout.strip()


@pytest.mark.parametrize("task", ["ours", "bare"])
def test_another_interpreter_has_variables_and_connections(live, task):
    values = ["42", "from the backend", "task", "child", "default", 5, {"a": "b"}, "postgres://me:"]
    assert live.xcom("children", task) == values, live.log("children", task)
    assert "*** ***" in live.log("children", task)
    assert json.loads(stored(live, task)) == [1]


def test_a_child_with_an_empty_environment_finds_its_task(live):
    assert live.xcom("children", "scrubbed") == "from the backend 42\n"


def assert_holds_no_secret(text):
    assert "FLOWCTL_HOME" in text
    assert [word for word in (KEY, "own-", "flowctl.db", 'backend"}') if word in text] == []


def test_user_code_sees_none_of_the_secrets(live):
    assert live.xcom("children", "sees") == "own-mail"[::-1]  # which mail needs
    for name in "seen", "top-levels":
        assert_holds_no_secret((live.home / name).read_text())


def test_a_trial_sees_none_of_them_either(live):
    (live.home / "seen").unlink()
    live.cli("tasks", "test", "children", "sees")
    assert_holds_no_secret((live.home / "seen").read_text())
    assert "7 none ***" in live.cli("tasks", "test", "children", "variables").stdout


def test_commands_go_through_the_task(live):
    assert live.xcom("children", "variables") == "7 none t0ps3cret"
    assert "7 none ***" in live.log("children", "variables")
    assert stored(live, "new") == "7"
    assert json.loads(live.xcom("children", "connection"))[0]["password"] == "hunter22"
    assert "hunter22" not in live.log("children", "connection")
    assert live.xcom("children", "trigger") == 'success, {"a": 1} success'


def test_other_commands_are_refused_and_make_nothing(live):
    assert "`flowctl db migrate` cannot be run by a task" in live.log("children", "refused")
    assert "kept from tasks" in live.log("children", "key")
    assert {live.states("children")[task] for task in ("refused", "key")} == {"failed"}
    assert not Path(live.home, "elsewhere").exists()
    assert not Path(live.home, "fernet.key").exists()


def test_a_dag_tested_in_a_task_reads_stored_values(live):
    assert live.xcom("children", "tests_a_dag") == "42", live.log("children", "tests_a_dag")
    assert stored(live, "after_trial") == "stored"


def test_a_child_with_a_stale_environment_finds_its_task(live):
    assert live.xcom("children", "copied") == "from the backend 42\n"


def test_airflows_names_come_with_flowctl_even_if_they_are_not_expected(live):
    assert live.xcom("children", "unexpected") == "42"
