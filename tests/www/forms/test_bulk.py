"""Many at once, from the lists, with no scripts. The scheduler is stepped by hand."""

import json
from datetime import UTC, datetime

import pytest
from werkzeug.datastructures import MultiDict

from flowctl.actions import Actor
from flowctl.actions import runs as run_actions
from flowctl.actions.bulk import plans
from flowctl.actions.bulk import runs as bulk_runs
from flowctl.models.queries.runs import RUNS
from flowctl.models.schema.tables import audit, dag
from flowctl.spec.dag import Schedule, TaskSpec, TimetableSpec
from flowctl.spec.states import RunState
from flowctl.www.app import create_app
from tests.support.reading import unlimited
from tests.www.visiting import Html, add_users, visitor

ROOT = Actor("root", "cli")


class Operator:
    def __init__(self, bench):
        add_users(bench.db)
        self.bench, self.app = bench, create_app(bench.db)
        self.client = visitor(self.app, "op")

    def preview(self, address, do, *names, **more):
        """Tick the rows of those names, or else all that match, and press a button."""
        page = self.client.page(address)
        action, fields = _form(page, "bulk")
        boxes = {a["aria-label"]: a["value"] for _, a in page.tags if a.get("form") == "bulk"}
        fields.setlist("row", [boxes[f"Select {name}"] for name in names])
        fields.update({"do": do} | ({} if names else {"all": "on"}))
        for name, value in more.items():
            fields[name] = value
        return Html(self.client.post(action, data=fields))

    def confirm(self, sheet, **more):
        action, fields = _form(sheet, "sheet")
        for name, value in more.items():
            fields[name] = value
        reply = Html(self.client.post(action, data=fields, follow_redirects=True))
        self.bench.settle()
        return reply


def _form(page, form_id):
    """A form's address, and what it sends if nothing is touched."""
    start = next(n for n, (_, a) in enumerate(page.tags) if a.get("id") == form_id)
    fields = MultiDict()
    for tag, given in page.tags[start + 1 :]:
        if tag == "form":
            break
        if given.get("type") == "hidden" or "checked" in given:
            fields.add(given["name"], given["value"])
    return page.tags[start][1]["action"], fields


@pytest.fixture
def op(bench, home):
    bench.define("a", "b", "c", edges="a>b b>c")
    return Operator(bench)


def failed_run(bench, run_id, dag_id="d"):
    run = bench.trigger(dag_id, run_id=run_id)
    bench.end("a", run=run)
    bench.end("b", "failed", run=run)
    return run


def run_states(op, dag_id="d"):
    return {run.run_id: run.state for run in op.bench.runs(dag_id)}


def audited(op, event):
    entries = op.bench.rows(audit.select().where(audit.c.event == event).order_by(audit.c.id))
    return [(entry.actor, entry.run_id, json.loads(entry.detail or "{}")) for entry in entries]


def test_all_that_match_means_every_page_but_only_what_the_preview_showed(op):
    for number in range(52):
        op.bench.trigger(run_id=f"old_{number}", run_after=datetime(2030, 1, 1, tzinfo=UTC))
    op.bench.define("a", dag_id="d2")
    op.bench.trigger("d2", run_id="old_elsewhere", run_after=datetime(2030, 1, 1, tzinfo=UTC))
    failed_run(op.bench, "kept")
    sheet = op.preview("/dags/d/runs?q=old", "delete")
    assert "52 runs will be deleted" in sheet.text
    op.bench.trigger(run_id="old_but_late", run_after=datetime(2030, 1, 1, tzinfo=UTC))

    assert "Deleted 52 runs." in op.confirm(sheet).text
    assert set(run_states(op)) == {"kept", "old_but_late"}
    assert set(run_states(op, "d2")) == {"old_elsewhere"}
    assert audited(op, "bulk_delete_dag_runs") == [("op", None, {"count": 52})]
    assert len(audited(op, "delete_dag_run")) == 52


def test_a_clear_acts_once_and_a_second_tab_gets_a_fresh_preview(op):
    first, second, other = (failed_run(op.bench, name) for name in ("r1", "r2", "r3"))
    tabs = [op.preview("/runs", "clear", "r1 of d", "r2 of d", also="only_failed") for _ in "ab"]
    assert "4 tasks in 2 runs will be cleared" in tabs[0].text
    assert "Cleared 4 tasks." in op.confirm(tabs[0], note="fixed").text
    op.bench.drain()

    assert "Cleared 4 tasks." in op.confirm(tabs[0], note="fixed").text
    stale = op.confirm(tabs[1])
    assert "Nothing was done" in stale.text
    assert "0 tasks will be cleared" in stale.text
    assert op.bench.names == []
    for run in first, second:
        assert [task.try_number for task in op.bench.tasks(run).values()] == [1, 2, 1]
    assert op.bench.states(other)["b"] == "failed"
    assert len(audited(op, "bulk_clear_tasks")) == 1


def test_a_busy_run_can_be_cleared_but_not_a_ticked_task_that_has_ended_since(op):
    op.bench.trigger(run_id="busy")
    whole, ticked = op.preview("/runs", "clear"), op.preview("/tasks", "clear", "a of busy")
    op.bench.end("a")
    assert "Nothing was done" in op.confirm(ticked).text
    assert op.bench.states()["a"] == "success"
    assert "Cleared 3 tasks." in op.confirm(whole).text
    assert op.bench.tasks()["a"].max_tries == 1


def test_a_preview_says_once_that_a_paused_dag_will_run_nothing(op):
    for name in "r1", "r2":
        failed_run(op.bench, name)
    op.confirm(op.preview("/dags", "pause", "d"))
    assert op.preview("/runs", "clear").text.count("is paused") == 1
    assert op.preview("/tasks?state=failed", "success").text.count("is paused") == 1


def test_a_running_run_is_left_alone_with_the_reason(op):
    failed_run(op.bench, "ended")
    op.bench.trigger(run_id="busy")
    sheet = op.preview("/runs", "delete")
    reason = "The run 'busy' is running. Wait for it, or cancel it first."
    assert f"1 run will be left alone d / busy {reason}" in sheet.text
    assert f"Deleted 1 run. Left 1 run alone. d / busy: {reason}" in op.confirm(sheet).text
    assert run_states(op) == {"busy": "running"}
    assert audited(op, "bulk_left_alone")[0][2] == {"count": 1, "reasons": [f"d / busy: {reason}"]}


def test_marking_runs_survives_their_progress_but_not_their_end(op):
    one, two = op.bench.trigger(run_id="one"), op.bench.trigger(run_id="two")
    sheet = op.preview("/runs?state=running", "failed")
    for name in "abc":
        op.bench.end(name, run=one)
    fresh = op.confirm(sheet)
    assert "Nothing was done" in fresh.text
    assert "1 run will be marked failed" in fresh.text
    op.bench.end("a", run=two)
    assert "Marked 1 run failed." in op.confirm(fresh, note="enough").text
    assert [(run.state, run.note) for run in RUNS.rows(unlimited(op.bench.db))] == [
        ("failed", "enough"),
        ("success", None),
    ]


def test_tasks_across_dags_and_in_one_run(op):
    op.bench.define("a", "b", TaskSpec("c"), dag_id="e", edges="a>b b>c")
    mine, theirs = failed_run(op.bench, "r"), failed_run(op.bench, "s", "e")
    alone = op.preview("/tasks?state=failed", "clear", also="")
    assert "2 tasks in 2 runs will be cleared" in alone.text
    assert "4 tasks in 2 runs" in op.preview("/tasks?state=failed", "clear").text

    sheet = op.preview("/dags/d/runs/r?state=failed", "success")
    assert "Marked 1 task success." in op.confirm(sheet).text
    op.bench.drain()
    assert set(op.bench.states(mine).values()) == {"success"}
    assert op.bench.states(theirs)["b"] == "failed"

    sheet = op.preview("/tasks", "skipped", "b of s", "c of s")
    assert "Marked 2 tasks skipped." in op.confirm(sheet).text
    assert op.bench.states(theirs) == {"a": "success", "b": "skipped", "c": "skipped"}


def test_dags_are_unpaused_with_a_count_of_the_runs_then_paused_and_deleted(op):
    daily = TimetableSpec(kind="cron", summary="@daily", crons=["0 0 * * *"])
    for name, day in ("late_1", 29), ("late_2", 31):
        start = datetime(2024, 5, day, tzinfo=UTC)
        schedule = Schedule(timetable=daily, start_date=start, catchup=True)
        op.bench.define("a", dag_id=name, schedule=schedule, paused_at_creation=True)
    sheet = op.preview("/dags", "unpause")
    assert "2 DAGs will be unpaused" in sheet.text
    assert "d It is active already." in sheet.text
    op.confirm(sheet)
    made = len(op.bench.runs("late_1")), len(op.bench.runs("late_2"))
    assert f"late_1 Unpausing creates {made[0]} runs" in sheet.text
    assert f"Unpausing creates {sum(made)} runs in all." in sheet.text

    assert "is running the task 'a'" in op.preview("/dags", "delete", "late_1").text
    op.bench.drain()
    assert "Paused 2 DAGs." in op.confirm(op.preview("/dags?q=late", "pause")).text
    assert "Deleted 1 DAG." in op.confirm(op.preview("/dags", "delete", "late_2")).text
    assert {row.dag_id: row.is_paused for row in op.bench.rows(dag.select())} == {
        "d": False,
        "late_1": True,
    }


def test_a_step_that_changes_while_others_are_taken_is_left_alone(op):
    for name in "r1", "r2", "r3":
        failed_run(op.bench, name)
    db = op.bench.db
    plan = bulk_runs.delete(ROOT, RUNS.rows(unlimited(db), order_by=["id"]))
    run_actions.mark(db, ROOT, "d", "r1", RunState.SUCCESS)
    run_actions.delete(db, ROOT, "d", "r2")
    result = plans.carry_out(db, ROOT, plan)
    assert [step.refusal for step in result.steps] == [
        "It has changed since the preview.",
        "The run has been deleted.",
        None,
    ]
    assert run_states(op) == {"r1": "success"}


def test_limits_bad_input_and_viewers(op, monkeypatch):
    for name in "r1", "r2":
        failed_run(op.bench, name)
    monkeypatch.setattr(plans, "MAX_STEPS", 1)
    sheet = op.preview("/runs", "delete")
    assert "the most that one change can take" in sheet.text
    assert op.confirm(sheet).status == 400
    assert "Nothing is selected" in op.client.send("/bulk/runs", do="delete").text
    assert "whole number" in op.client.send("/bulk/runs", do="delete", row="1x").text
    assert "do must be one of" in op.client.send("/bulk/tasks", do="delete", all="on").text
    assert "nothing to change" in op.confirm(op.preview("/runs", "failed", "r1 of d")).text
    assert run_states(op) == {"r1": "failed", "r2": "failed"}
    for address in "/dags", "/runs", "/tasks", "/dags/d/runs", "/dags/d/runs/r1":
        assert "bulk" not in visitor(op.app, "viewer").page(address).source
