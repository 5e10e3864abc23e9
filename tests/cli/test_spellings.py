import subprocess
import sys

import pytest
from click.shell_completion import ShellComplete

from flowctl.cli.main import cli
from tests.cli.support import day, parsed


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("list_dags", "dags list"),
        ("list_tasks d -t", "tasks list d --tree"),
        ("initdb", "db migrate"),
        ("db init", "db migrate"),
        ("resetdb -y", "db reset --yes"),
        ("test d t 2024-01-01 -tp {} -dr -pm", "tasks test d t 2024-01-01 -t {} -n -m"),
        ("test d t 2024-01-01 --task_params {}", "tasks test d t 2024-01-01 --task-params {}"),
        ("test d t 2024-01-01 -sd /tmp", "tasks test d t 2024-01-01 -S /tmp"),
        ("trigger_dag d -e 2024-01-01 --run_id r", "dags trigger d -l 2024-01-01 -r r"),
        ("dags trigger d --exec-date 2024-01-01", "dags trigger d --logical-date 2024-01-01"),
        ("clear d -c -dx -xp -t x", "tasks clear d --yes -R -X --task-regex x"),
        ("clear d --no_confirm --only_failed", "tasks clear d -y -f"),
        ("backfill d -s 2024-01-01 -dr", "dags backfill d --start-date 2024-01-01 -n"),
        (
            "backfill -s 2024-01-01 --reset_dagruns d",
            "dags backfill d -s 2024-01-01 --reset-dagruns",
        ),
        (
            "backfill create --dag-id d --from-date 2024-01-01 --to-date 2024-01-02",
            "backfill create --dag-id d -s 2024-01-01 -e 2024-01-02",
        ),
        ("list_dag_runs d --no_backfill", "dags list-runs d --no-backfill"),
        ("variables", "variables list"),
        ("variables -s k v", "variables set k v"),
        ("variables -j --get k -d x", "variables get k --json --default x"),
        ("variables --get=k", "variables get k"),
        ("variables -x k", "variables delete k"),
        ("variables -i f", "variables import f"),
        ("variables -e f", "variables export f"),
        ("pool -s p -1 text", "pools set p -1 text"),
        ("pool -g p", "pools get p"),
        ("connections -l", "connections list"),
        ("connections -a --conn_id c --conn_uri x://y", "connections add c --conn-uri x://y"),
        ("connections --delete --conn_id=c", "connections delete c"),
        ("rotate_fernet_key", "rotate-fernet-key"),
        ("config", "config list"),
    ],
)
def test_another_version_s_spelling_means_the_same(old, new):
    assert parsed(old) == parsed(new)


def test_a_value_that_looks_like_a_flag_is_left_alone():
    assert parsed("variables set k -- -jar")[1]["value"] == "-jar"
    for value in "-1.5", "-----BEGIN KEY-----\nab==":
        assert parsed(["variables", "set", "k", value])[1]["value"] == value
    assert parsed("variables -s my_key a=b_c")[1]["value"] == "a=b_c"
    assert parsed("tasks clear d -t -dx")[1]["task_regex"] == "-dx"


def test_a_bare_end_date_runs_to_the_end_of_the_day():
    assert day(2, 23) < parsed("backfill create --to-date 2024-01-02")[1]["end_date"] < day(3)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("backfill create -s 2024-01-01 -e 2024-01-02", "flowctl dags backfill create"),
        ("variables -g k -x k", "one of get and delete"),
        ("dags list-runs a -d b", "not both"),
        ("variables set k -jar", "Put -- before"),
        ("run d t 2024-01-01", "flowctl backfill"),
        ("dags lst", "Did you mean 'list'?"),
        ("lst_dags", "Did you mean 'list_dags'?"),
        ("pools set p 1 --include-defered", "No such option"),
    ],
)
def test_a_clash_is_never_guessed(flowctl, line, message):
    assert message in flowctl(line, status=2).stderr


def test_a_flag_with_no_effect_says_so(flowctl):
    result = flowctl("dags list -l -v -o json")
    assert result.data == []
    assert "--local has no effect" in result.stderr
    assert "--verbose has no effect" in result.stderr


def test_help_shows_one_spelling(flowctl):
    text = flowctl("--help").stdout
    assert all(f"\n  {name} " in text for name in ("dags", "list_dags", "test", "backfill"))
    assert "trigger_dag" not in text
    assert "-tp" not in flowctl("test --help").stdout


def test_help_imports_nothing_heavy():
    program = (
        "import sys; from flowctl.cli.main import cli\n"
        "for args in [], ['dags']: cli([*args, '--help'], standalone_mode=False)\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert {"sqlalchemy", "rich", "flask", "msgspec", "yaml"}.isdisjoint(done.stderr.split())


def test_completion_offers_commands_flags_and_dags(flowctl, stored):
    stored.dag("sales")

    def offered(line, typed):
        found = ShellComplete(cli, {}, "flowctl", "").get_completions(line.split(), typed)
        return [item.value for item in found]

    assert offered("", "da") == ["dags"]
    assert offered("dags", "list-") == ["list-import-errors", "list-runs"]
    assert offered("dags trigger", "--lo") == ["--logical-date"]
    assert offered("dags trigger", "s") == ["sales"]
    assert "_FLOWCTL_COMPLETE" in flowctl("completion zsh").stdout
