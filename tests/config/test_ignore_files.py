"""Each ignore file is read in one syntax, and whatever is doubtful is said."""

import logging
import os

import pytest

from flowctl.code.folder_remarks import FolderRemarks
from flowctl.config import discovery
from tests.cli.support import run_command
from tests.support.site import environment, held_to_permissions

FILES = {"latest_sales.py", "test_a.py", "gold/revenue.py", "old/b.py", "gold/old/c.py"}


@pytest.fixture
def folder(home):
    for name in FILES:
        (path := home / "dags" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"from airflow.sdk import DAG\ndag = DAG({path.stem!r})")
    return home / "dags"


def ignored(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return FILES - {os.path.relpath(path, folder) for path in discovery.dag_files(folder)}


def said(folder):
    return "\n".join(remark.text for remark in discovery.remarks(str(folder)))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("test_*\nold/", {"test_a.py", "old/b.py", "gold/old/c.py"}),
        ("/old", {"old/b.py"}),
        ("/old/\n!old", set()),
        ("gold/*.py", {"gold/revenue.py"}),
        ("*.py\n!latest_*", FILES - {"latest_sales.py"}),
        ("gold/\n!gold/revenue.py", {"gold/revenue.py", "gold/old/c.py"}),
        (".*.swp\n*_a.py", {"test_a.py"}),
        ("^old", {"old/b.py"}),
        ("/old$", {"gold/old/c.py"}),
        ("test_.*", {"test_a.py", "latest_sales.py"}),
        ("(revenue|sales)", {"gold/revenue.py", "latest_sales.py"}),
    ],
)
def test_glob_unless_a_line_is_a_regular_expression(folder, lines, expected):
    assert ignored(folder, {".airflowignore": lines}) == expected


def test_a_deeper_glob_is_tied_to_its_folder_and_a_regexp_to_the_top(folder):
    files = {".airflowignore": "*e.py", "gold/.airflowignore": "!revenue.py\n/old"}
    assert ignored(folder, files) == {"gold/old/c.py"}
    files = {".airflowignore": "", "gold/.airflowignore": "^old\n^gold/rev"}
    assert ignored(folder, files) == {"gold/revenue.py"}


def test_the_setting_or_else_the_stated_version_chooses(folder):
    assert ignored(folder, {".airflowignore": "test_*\nold/", ".airflow-version": "2.5"}) == FILES
    assert said(folder) == ""
    with environment({"AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX": "glob"}):
        assert ignored(folder, {}) == {"test_a.py", "old/b.py", "gold/old/c.py"}
    assert ignored(folder, {".airflowignore": "^old", ".airflow-version": "3"}) == set()
    files = {".airflowignore": "dags/old", ".airflow-version": "1.10"}
    assert ignored(folder, files) == {"old/b.py"}


def test_check_and_the_service_log_name_the_files_that_hang_on_the_guess(folder, caplog):
    ignored(folder, {".airflowignore": "test_*\nold/\n*.bak"})
    warning = "As regexp it would ignore gold/revenue.py, latest_sales.py."
    assert warning in run_command("check").stdout
    remarks = FolderRemarks()
    with caplog.at_level(logging.WARNING):
        remarks.log_new({"a"})
        remarks.log_new({"b"})
    assert caplog.text.count(warning) == 1


def test_a_file_with_no_doubt_draws_no_warning(folder):
    assert ignored(folder, {".airflowignore": "*_a.py\n**/venv/\n__pycache__"}) == {"test_a.py"}
    assert said(folder) == ""


def test_an_invalid_line_is_named_and_the_others_hold(folder):
    assert ignored(folder, {".airflowignore": "^old\n*.bak"}) == {"old/b.py"}
    assert ".airflowignore:2: '*.bak' is not a valid regular expression" in said(folder)


def test_an_unreadable_ignore_file_is_an_error_and_its_folder_is_left(folder):
    (folder / "old/.airflowignore").write_text("b.py", encoding="utf-16")
    (folder / "gold/.airflowignore").symlink_to("nowhere")
    assert ignored(folder, {}) == {"old/b.py"}
    report = run_command("check", status=1).stdout
    assert "old/.airflowignore: It is not UTF-8" in report
    assert "gold/.airflowignore: It is not a file" in report
    assert "old/.airflowignore" in run_command("dags list").stderr
    [error] = run_command("dags list-import-errors -o json", status=1).data
    assert error["filepath"] == "old/.airflowignore"


def test_an_unreadable_folder_is_an_error(folder):
    (folder / "old").chmod(0)
    done = held_to_permissions("check")
    assert done.returncode == 1
    assert "Permission denied" in done.stdout
    (folder / "old").chmod(0o700)
