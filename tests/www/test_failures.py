"""The last day's failures on the home page and in `flowctl why`, and their rerun."""

import json
import re

import pytest
from click.testing import CliRunner

from flowctl.actions import Actor, dags, runs, tasks
from flowctl.actions.history import failures
from flowctl.actions.selection import Selection
from flowctl.cli import session
from flowctl.cli.workflows.why import why
from flowctl.models.queries.reader import Reader
from flowctl.spec.scope import Scope
from flowctl.www.app import create_app
from tests.support.reading import unlimited
from tests.www.visiting import add_users, visitor

ROOT = Actor("root", "cli")


@pytest.fixture
def op(bench):
    add_users(bench.db)
    return visitor(create_app(bench.db), "op")


def fail(bench, dag_id, reason):
    bench.advance(seconds=1)
    run = bench.trigger(dag_id)
    bench.end("load", "failed", run=run, reason=reason)
    return run


def groups(bench):
    found = failures.recent(unlimited(bench.db))
    return [(group.latest.reason, [each.name for each in group.failures]) for group in found]


def rerun_form(op, **ticked):
    path = next(href for href in op.page("/dags").values("href") if href.endswith("/rerun"))
    page = op.send(path, preview="1", **ticked)
    hidden = {a["name"]: a["value"] for _, a in page.tags if a.get("type") == "hidden"}
    return page, lambda: op.send(path, hidden | ticked)


@pytest.fixture
def night(bench):
    for dag_id in "sales", "stock":
        bench.define("load", "report", edges="load>report", dag_id=dag_id)
    fail(bench, "sales", "OSError: too old")
    bench.advance(hours=25)
    made = [
        fail(bench, "sales", "OSError: db-1 refused (sales.py:3)"),
        fail(bench, "stock", "OSError: db-22 refused (stock.py:9)"),
        fail(bench, "stock", "KeyError: 'price' (stock.py:12)"),
    ]
    bench.advance(seconds=1)
    for dag_id in "sales", "stock":
        bench.trigger(dag_id)
    bench.drain()
    return made


def test_the_page_and_the_command_group_root_failures(bench, night, op, monkeypatch):
    assert groups(bench) == [
        ("OSError: db-22 refused (stock.py:9)", ["stock.load", "sales.load"]),
        ("KeyError: 'price' (stock.py:12)", ["stock.load"]),
    ]
    home = op.page("/dags")
    assert "3 failures in the last 24 hours" in home.text
    assert "db-22 refused (stock.py:9) 2 tasks in 2 runs of sales, stock" in home.text
    listed = op.page(next(h for h in home.values("href") if re.fullmatch(r"/failures/\w+", h)))
    assert "db-1 refused" in listed.text
    assert "KeyError" not in listed.text
    assert "Rerun" not in visitor(op.application, "viewer").page("/dags").text
    narrow = failures.recent(Reader(bench.db, Scope(frozenset({"sales"}))))
    assert [group.dag_ids for group in narrow] == [["sales"]]

    monkeypatch.setattr(session, "reader", lambda: unlimited(bench.db))
    assert "  2 tasks in 2 runs of sales and stock\n" in CliRunner().invoke(why).output
    first, _ = json.loads(CliRunner().invoke(why, ["-o", "json"]).output)
    assert [each["run_id"] for each in first["failures"]] == [night[1].run_id, night[0].run_id]
    assert "need a DAG_ID" in CliRunner().invoke(why, ["-r", "x"]).output
    bench.advance(hours=24)
    assert CliRunner().invoke(why).output == "Nothing failed in the last 24 hours.\n"


def test_a_rerun_clears_one_group_once_and_only_as_it_was_shown(bench, night, op):
    _, outdated = rerun_form(op)
    late = fail(bench, "sales", "OSError: db-3 refused")
    assert "Nothing was done" in outdated().text
    page, confirm = rerun_form(op)
    assert "6 tasks in 3 runs will run again" in page.text
    assert "Rerunning 6 tasks." in confirm().text
    bench.settle()
    bench.drain()
    confirm()
    bench.settle()
    for run in night[0], night[1], late:
        assert bench.states(run) == {"load": "success", "report": "success"}
    assert groups(bench) == [("KeyError: 'price' (stock.py:12)", ["stock.load"])]


def test_a_paused_dag_keeps_its_failure_until_it_can_run(bench, night, op):
    dags.set_paused(bench.db, ROOT, "sales", True)
    page, confirm = rerun_form(op)
    assert "Left out, as the DAG is paused: sales." in page.text
    assert "Rerunning 2 tasks. Left out" in confirm().text
    tasks.mark(bench.db, ROOT, Selection(dag_id="stock", run_id=night[2].run_id), "success")
    assert groups(bench) == [("OSError: db-1 refused (sales.py:3)", ["sales.load"])]
    assert "There is nothing to run again" in rerun_form(op)[1]().text
    assert "Rerunning 2 tasks." in rerun_form(op, unpause="on")[1]().text
    assert (bench.dag("sales").is_paused, groups(bench)) == (False, [])
    dags.set_paused(bench.db, ROOT, "sales", True)
    assert groups(bench) == [("cleared, but nothing runs until the DAG is unpaused", ["sales"])]


@pytest.mark.parametrize(
    ("how", "cause", "name"),
    [
        ("timeout", "the run passed its dagrun_timeout of 60 s", "d"),
        ("cancel", "cancelled by root", "d"),
        ("fail_fast", "OSError: full", "d.a"),
    ],
)
def test_a_stopped_run_has_one_cause_and_reruns_all_that_it_left(bench, op, how, cause, name):
    bench.define("done", "a", "b", "c", edges="b>c", dagrun_timeout=60, fail_fast=True)
    run = bench.trigger()
    bench.end("done")
    if how == "cancel":
        runs.cancel(bench.db, ROOT, "d", run.run_id)
    elif how == "fail_fast":
        bench.end("a", "failed", reason=cause)
    bench.advance(seconds=61 if how == "timeout" else 1)
    bench.drain()
    assert groups(bench) == [(cause, [name])]
    assert "Rerunning 3 tasks." in rerun_form(op)[1]().text
    bench.settle()
    bench.drain()
    assert set(bench.states(run).values()) == {"success"}
    assert (bench.tasks(run)["done"].try_number, groups(bench)) == (1, [])


def test_an_old_failure_counts_when_its_run_ends_and_is_then_only_named(bench, op):
    bench.define("load", "slow")
    fail(bench, "d", "OSError: full")
    bench.advance(hours=25)
    bench.drain()
    assert groups(bench) == [("OSError: full", ["d.load"])]
    bench.advance(hours=25)
    text = visitor(op.application, "op").page("/dags").text
    assert "No failures in the last 24 hours Still failing from before: d" in text
    listed = visitor(op.application, "op").page("/dags?show=failing")
    assert "task `load` failed: OSError: full Retry" in listed.text
