"""What a backfill plans and stores. `test_live.py` runs some."""

from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from hypothesis import given, settings
from hypothesis import strategies as st

from flowctl.actions import backfills, backlog, dags, tasks
from flowctl.actions.backfills import Request
from flowctl.actions.selection import Selection
from flowctl.models.queries.runs import RUNS
from flowctl.spec.dag import Schedule, TaskSpec, TimetableSpec
from flowctl.spec.errors import Conflict, Invalid
from tests.cli.support import ADA, daily, day


def planned(stored, last=4, **more):
    return backfills.plan(
        stored.db, ADA, Request(dag_id="d", **{"start": day(1), "end": day(last)} | more)
    )


def start(stored, last=4, resume=False, **more):
    return backfills.create(stored.db, ADA, planned(stored, last, **more), resume=resume)


def test_a_bare_end_date_means_that_whole_day(flowctl, stored):
    stored.dag("d", schedule=daily("0 2 * * *"))
    rows = flowctl("backfill d -s 2024-12-20 -e 2024-12-26 --dry-run -o json").data
    assert [row["logical_date"] for row in rows] == [
        f"2024-12-{n}T02:00:00+00:00" for n in range(20, 27)
    ]
    assert len(flowctl("backfill d -s 2024-12-20 --dry-run -o json").data) == 1
    assert stored.runs("d") == {}


@pytest.mark.parametrize(
    ("reprocess", "actions"),
    [
        ("none", ["skip", "skip", "finish", "create"]),
        ("failed", ["skip", "rerun", "finish", "create"]),
        ("completed", ["rerun", "rerun", "finish", "create"]),
    ],
)
def test_which_runs_go_again(stored, reprocess, actions):
    stored.dag("d")
    for number, state in enumerate(["success", "failed", "queued"], 1):
        stored.run("d", day(number), state)
    assert [step.action for step in planned(stored, reprocess=reprocess).steps] == actions


@pytest.mark.parametrize(("keep", "first"), [(True, "success"), (False, None)])
def test_rerunning_failures_can_keep_the_successes(stored, keep, first):
    stored.dag("d")
    stored.run("d", day(1), "failed", a="success", b="failed", c="upstream_failed")
    start(stored, 1, reprocess="failed", keep_successes=keep)
    assert stored.states("d", "day1") == {"a": first, "b": None, "c": None}


def test_some_tasks_now_and_the_rest_later(stored):
    stored.dag("d")
    start(stored, 1, task_ids=("b",), upstream=True, mark_success=True)
    [run_id] = stored.runs("d")
    assert stored.states("d", run_id) == {"a": "success", "b": "success"}
    assert planned(stored, 1, task_ids=("a",)).work == []
    start(stored, 1)
    assert stored.states("d", run_id) == {"a": "success", "b": "success", "c": None}


def test_a_run_that_was_cleared_is_taken_over(stored):
    stored.dag("d")
    start(stored, 2, mark_success=True)
    tasks.clear(stored.db, ADA, Selection(dag_id="d", start=day(2)))
    second = start(stored, 2)
    assert [run.logical_date for run in stored.rows(RUNS, backfill_pk=second.id)] == [day(2)]


def test_pause_resume_cancel_and_start_again(anywhere):
    anywhere.dag("d")
    row = start(anywhere, backwards=True, max_active_runs=2)
    in_order = anywhere.rows(RUNS, ["backfill_order"])
    assert [run.logical_date.day for run in in_order] == [4, 3, 2, 1]
    for other in {}, {"last": 2, "resume": True}:
        with pytest.raises(Conflict, match=f"Backfill {row.id}"):
            start(anywhere, **other)
    assert backfills.set_paused(anywhere.db, ADA, row.id, True).is_paused
    again = start(anywhere, resume=True)
    assert (again.id, again.is_paused, again.max_active_runs) == (row.id, False, 2)

    anywhere.change_run(in_order[0], state="running", start_date=day(9))
    assert backfills.cancel(anywhere.db, ADA, row.id).cancelled_at
    assert [*anywhere.runs("d").values()] == ["failed"] * 3 + ["running"]
    assert [step.action for step in planned(anywhere, 3).steps] == ["rerun"] * 3


def test_a_long_backfill_that_was_stopped_half_stored_is_completed(stored, monkeypatch):
    stored.dag("d")
    monkeypatch.setattr(backfills, "_RUNS_PER_COMMIT", 2)
    commits = iter([stored.db.transact])
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(stored.db, "transact", lambda work: next(commits)(work))
        start(stored, 5)
    assert len(stored.runs("d")) == 2
    with pytest.raises(Conflict, match="has not stored all its runs"):
        backfills.set_paused(stored.db, ADA, 1, False)
    row = start(stored, 5, resume=True)
    assert (row.id, row.is_paused, row.max_active_runs, len(stored.runs("d"))) == (1, False, 16, 5)


@pytest.mark.parametrize(("version", "dates"), [(2, [1, 2, 3]), (3, [1, 2])])
def test_dates_still_to_come_are_left_out(stored, version, dates):
    schedule = daily()
    schedule.timetable.data_intervals = True
    stored.dag("d", schedule=schedule, airflow_version=version)
    with time_machine.travel(day(3, 12)):
        plan = planned(stored, 9)
    assert [step.tick.start.day for step in plan.steps] == dates
    assert "still to come" in plan.sentence


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"start": day(9)}, "before the start"),
        ({"backwards": True}, "'a' has depends_on_past"),
        ({"max_active_runs": 0}, "from 1 to"),
        ({"conf": "[]"}, "JSON object"),
        ({"start": datetime(1990, 1, 1, tzinfo=UTC)}, "100,000 runs"),
    ],
)
def test_a_bad_request_is_refused(stored, request_, message):
    stored.dag("d", "a", [TaskSpec("a", depends_on_past=True)], schedule=daily("* * * * *"))
    with pytest.raises(Invalid, match=message):
        planned(stored, **request_)


def test_unpausing_says_how_many_runs_it_creates(flowctl, stored):
    stored.dag("short", schedule=daily(catchup=True))
    stored.run("short", day(2))
    stored.dag(
        "long",
        schedule=daily("0 * * * *", catchup=True, start_date=day(1) - timedelta(hours=55_000)),
    )
    stored.dag("recent", schedule=daily(catchup=False))
    stored.dag("by_hand", schedule=Schedule())
    with time_machine.travel(day(5, 1) + timedelta(minutes=30)):
        assert "creates 4 runs, to catch up from 2024-01-01" in flowctl("unpause short").stdout
        assert "creates about 55,098 runs" in flowctl("unpause long").stdout
        assert "creates 1 run, for 2024-01-05" in flowctl("unpause recent").stdout
        assert dags.owed(stored.db, ADA, "by_hand").runs == 0


@settings(max_examples=6)
@given(
    st.sampled_from(["*/30 9-17 * * 1-5", "0 */2 * * *", "0 0,12 1-20 * *"]), st.integers(300, 500)
)
def test_the_estimate_of_a_backlog_is_close(cron, days):
    timetable, now = TimetableSpec(kind="cron", crons=[cron]), day(1) + timedelta(days=days)
    first, more = backlog.owed(Schedule(timetable, start_date=day(1), catchup=True), None, now)
    fields = {"*/30 9-17 * * 1-5": (18, lambda d: d.weekday() < 5), "0 */2 * * *": (12, bool)}
    a_day, runs_on = fields.get(cron, (2, lambda date: date.day <= 20))
    exact = sum(a_day for number in range(days) if runs_on(day(1) + timedelta(days=number)))
    assert len(first) + more == pytest.approx(exact, rel=0.02)
