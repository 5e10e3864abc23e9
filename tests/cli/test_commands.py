"""Commands that need no task to run."""

import json
from pathlib import Path

import pytest
import yaml

from flowctl.logs import log_files
from flowctl.models.queries.audit import ENTRIES
from flowctl.models.queries.dags import DAGS
from flowctl.models.queries.runs import RUNS
from flowctl.models.queries.tasks import TASKS
from flowctl.spec.dag import Schedule
from tests.cli.support import daily, day
from tests.support.site import environment


@pytest.fixture
def sales(stored):
    stored.dag("sales", "extract>load>report", owners=["ada"], tags=["money"])
    stored.run("sales", day(1))
    failed = {"extract": "success", "load": "failed", "report": "upstream_failed"}
    stored.run("sales", day(2, 2), "failed", **failed)
    return stored


def test_dags_are_listed_in_every_form(flowctl, sales, home):
    [row] = flowctl("dags list -o json").data
    assert (row["dag_id"], row["owners"], row["is_paused"]) == ("sales", ["ada"], "True")
    assert yaml.safe_load(flowctl("dags list -o yaml").stdout) == [row]
    assert flowctl("dags list -o plain --columns dag_id,description").stdout.split() == [
        *("dag_id", "description", "sales", "-")
    ]
    table = flowctl("dags list").stdout
    assert table.splitlines()[2].split(" | ")[:2] == ["sales ", str(home / "dags/sales.py")]
    assert "\x1b" not in table
    [details] = flowctl("dags details sales -o json").data
    assert (details["timetable_summary"], details["tags"]) == ("0 0 * * *", [{"name": "money"}])


def test_users_text_cannot_drive_the_terminal(flowctl, stored):
    stored.dag("d", description="a\x1b[2Jb")
    assert "a\\x1b[2Jb" in flowctl("dags list --columns description").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dags trigger sale", "Did you mean 'sales'?"),
        ("dags list --columns dagid", "Did you mean 'dag_id'?"),
        ("tasks state sales lod day1", "Did you mean 'load'?"),
        ("tasks state sales load dey1", "Did you mean 'day1'?"),
        ("tasks state sales load 2024-01-09", "no run for 2024-01-09"),
        ("tasks state sales load 01/02/2024", "January 2 or February 1"),
        ("tasks state sales load day1 --map-index 3", "no map index 3"),
        ("tasks clear sales -t lod -y", "Did you mean 'load'?"),
        ("tasks clear sales -t ( -y", "not a regular expression"),
        ("tasks logs sales report", "There is no log. Task report did not run"),
        ("dags trigger sales -c {", "conf is not JSON"),
        ("dags trigger sales -r day1", "already has a run"),
        ("dags cancel sales day1 -y", "has ended already"),
        ("why sales lod", "Did you mean 'load'?"),
        ("config get-value core paralelism", "Did you mean '[core] parallelism'?"),
        ("config list --section cor", "Did you mean 'core'?"),
        ("pools get default", "Did you mean 'default_pool'?"),
        ("pools delete default_pool", "cannot be deleted"),
        ("pools set p -2", "-1 for no limit"),
        ("variables import missing.json", "missing.json: No such file"),
        ("backfill cancel 7", "There is no backfill 7"),
        ("db clean --clean-before-timestamp today -t xcom", "Add dag_run"),
    ],
)
def test_bad_input_gets_a_sentence_and_changes_nothing(flowctl, sales, line, message):
    result = flowctl(line, status=1)
    assert message in result.stderr
    assert sales.rows(ENTRIES) == []


def test_runs_are_listed_and_found_by_id_or_date(flowctl, sales):
    newest, oldest = flowctl("dags list-runs sales -o json").data
    assert (newest["run_id"], oldest["logical_date"]) == ("day2-2", "2024-01-01T00:00:00+00:00")
    assert flowctl("dags list-runs -d sales --state FAILED -o json").data == [newest]
    assert flowctl("dags list-runs sales -s 2024-01-02 -e 2024-01-02 -o json").data == [newest]
    for run in "day2-2", "2024-01-02T02:00:00+00:00", "2024-01-02", "2 Jan 2024":
        assert flowctl("tasks state sales load", run).stdout == "failed\n"
    assert flowctl("dags state sales 2024-01-09").stdout == "None\n"
    rows = flowctl("tasks states-for-dag-run sales day2-2 -o json").data
    assert [row["state"] for row in rows] == ["success", "failed", "upstream_failed"]
    sales.run("sales", day(2, 9))
    assert "several runs" in flowctl("tasks state sales load 2024-01-02", status=1).stderr


def test_a_trigger_says_what_holds_it_and_keeps_secrets(flowctl, sales):
    conf = json.dumps({"password": "hunter22", "n": 1})
    result = flowctl("dags trigger sales -r mine -o json -c", conf)
    assert (result.data[0]["dag_run_id"], result.data[0]["state"]) == ("mine", "queued")
    assert "the DAG is paused" in result.stderr
    assert flowctl("dags list-runs sales --limit 1 -o json").data[0]["logical_date"] == ""
    shown = result.output + flowctl("dags state sales mine").stdout + flowctl("audit").stdout
    assert "hunter22" not in shown
    assert sales.rows(RUNS, run_id="mine")[0].conf == conf
    assert "time is up" in flowctl("dags trigger sales --unpause --timeout 0", status=1).stderr
    assert not sales.rows(DAGS)[0].is_paused


@pytest.mark.parametrize(
    "line",
    [
        "tasks clear sales",
        "tasks mark sales success",
        "dags clear sales --run-id day1",
        "dags mark sales day1 failed",
        "dags delete sales",
        "dags delete-run sales day1",
        "dags unpause s.* --treat-dag-id-as-regex",
        "backfill sales -s 2024-01-01 --reset-dagruns --no-wait",
        "db clean --clean-before-timestamp tomorrow",
        "db reset",
    ],
)
def test_a_destructive_command_asks_first(flowctl, sales, line):
    assert "Pass --yes" in flowctl(line, status=1).stderr
    assert "Nothing was changed" in flowctl(line, input="n\n", status=1).stderr
    assert sales.rows(ENTRIES) == []
    flowctl(line, input="y\n")
    assert sales.rows(ENTRIES)


def test_clear_previews_then_clears(flowctl, sales):
    line = "tasks clear sales -t ^load -d -s 2024-01-02 -e 2024-01-02"
    assert [row["task_id"] for row in flowctl(f"{line} -n -o json").data] == ["load", "report"]
    assert sales.runs("sales")["day2-2"] == "failed"
    assert "Cleared 2 task instances in 1 run." in flowctl(f"{line} -y").stdout
    assert sales.states("sales", "day2-2") == {"extract": "success", "load": None, "report": None}


def test_marking_a_failure_as_a_success_frees_its_downstream(flowctl, sales):
    flowctl("tasks mark sales success --task-id load -y")
    assert sales.states("sales", "day2-2")["report"] is None
    assert sales.runs("sales") == {"day1": "success", "day2-2": "queued"}
    flowctl("dags cancel sales day2-2 -y")
    assert sales.states("sales", "day2-2")["report"] == "skipped"
    assert "failed: cancelled by" in flowctl("why sales -r day2-2").stdout


def test_notes(flowctl, sales):
    flowctl("dags note sales day1", "checked")
    flowctl("dags note sales day1 -t load", "slow")
    assert sales.rows(RUNS, run_id="day1")[0].note == "checked"
    assert [t.task_id for t in sales.rows(TASKS, note="slow")] == ["load"]


def write_log(stored, run_id, task_id, text):
    task = stored.rows(TASKS, run_id=run_id, task_id=task_id)[0]
    path = Path(log_files.path(task.info, 1))
    path.parent.mkdir(parents=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize(("lines", "end"), [(0, ""), (1, "c\n"), (2, "b\nc\n"), (9, "a\nb\nc\n")])
def test_the_tail_of_a_log(flowctl, sales, lines, end):
    write_log(sales, "day1", "load", "a\nb\nc\n")
    assert flowctl("tasks logs sales load day1 -n", lines).stdout == end


def test_deleting_takes_the_logs_but_waits_for_running_tasks(flowctl, sales):
    first, second = (write_log(sales, run, "load", "x") for run in ("day1", "day2-2"))
    flowctl("dags delete-run sales day1 -y")
    assert (first.exists(), second.exists()) == (False, True)
    sales.run("sales", day(3), "running", extract="running")
    assert "is running the task 'extract'" in flowctl("dags delete sales -y", status=1).stderr
    flowctl("dags cancel sales day3 -y")
    assert "its 2 runs" in flowctl("dags delete sales -y").stdout
    assert (second.exists(), sales.rows(DAGS)) == (False, [])


def test_the_next_runs(flowctl, stored):
    stored.dag("d", schedule=daily(catchup=True, end_date=day(2)))
    assert flowctl("dags next-execution d -n 3").stdout.split() == [
        *("2024-01-01T00:00:00+00:00", "2024-01-02T00:00:00+00:00", "None")
    ]
    stored.dag("by_hand", schedule=Schedule())
    assert flowctl("next_execution by_hand").stdout == "None\n"


def test_a_tree_spells_out_each_branch_once(flowctl, stored):
    stored.dag("d", "a>b>d>e a>c>d")
    lines = flowctl("list_tasks d --tree").stdout.replace("<Task(): ", "").splitlines()
    assert lines == [
        *("a>", "    b>", "        d>", "            e>", "    c>", "        d> (continued above)")
    ]


def test_drawing(flowctl, sales, tmp_path):
    assert "extract -> load" in flowctl("dags show sales").stdout
    flowctl("dags show sales --save", tmp_path / "sales.svg")
    assert ">report</text>" in (tmp_path / "sales.svg").read_text()


def test_settings_are_listed_without_secrets(flowctl, home):
    text = "\ufeff[Core]\r\nParallelism = 7\r\n[smtp]\r\nsmtp_password = hunter22\r\n"
    (home / "flowctl.cfg").write_text(text + "[vendor]\r\nurl = x://a:hunter22@b\r\n")
    with environment({"FLOWCTL__CORE__PARALELISM": "1"}):
        listed = flowctl("config list -s").stdout
        assert "# Source: flowctl.cfg\nparallelism = 7" in listed
        assert "hunter22" not in listed + flowctl("info").stdout
        assert "hunter22" in flowctl("config list --show-values").stdout
        assert flowctl("config get-value core parallelism").stdout == "7\n"
        assert "Did you mean '[core] parallelism'?" in flowctl("config lint", status=1).stdout


def test_the_printed_defaults_are_a_valid_file(flowctl, home):
    (home / "flowctl.cfg").write_text(flowctl("config list --defaults").stdout)
    with environment({}):
        assert "Every setting is known" in flowctl("config lint").stdout


def test_checks_exit_with_the_answer(flowctl, home):
    assert "answers" in flowctl("db check").stdout
    assert "No scheduler is alive" in flowctl("jobs check", status=1).stderr
    absent = f"postgresql://ada:hunter22@/db?host={home}"
    with environment({"FLOWCTL__DATABASE__SQL_ALCHEMY_CONN": absent}):
        error = flowctl("db check --retry 1 --retry-delay 0", status=1).stderr
    assert error.count("cannot be used") == 2
    assert "hunter22" not in error
