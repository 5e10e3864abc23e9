"""A manual run does a scheduled run's work only if it covers the same interval."""

from datetime import UTC, datetime

import pytest

from flowctl.actions import backfill_plan
from flowctl.actions import dags as dag_actions
from flowctl.models.transitions import dags, runs
from flowctl.spec.dag import Schedule, TaskSpec, TimetableSpec
from flowctl.spec.errors import Invalid
from flowctl.spec.requests import FindRuns, FindTasks
from tests.cli.support import ADA

JAN, FEB, MAR = (datetime(2024, month, 1, tzinfo=UTC) for month in (1, 2, 3))


def monthly(bench, *, intervals=True, **fields):
    timetable = TimetableSpec("cron", crons=["0 0 1 * *"], data_intervals=intervals)
    schedule = Schedule(timetable, start_date=JAN, end_date=FEB, catchup=True)
    bench.define("a", schedule=schedule, paused_at_creation=True, **fields)


def unpause(bench):
    bench.do(dags.set_paused, bench.dag().id, False)
    bench.drain()
    return [(run.run_type, run.logical_date, run.data_interval_start) for run in bench.runs()]


def test_a_run_triggered_for_february_that_covers_january_leaves_february_to_run(bench):
    monthly(bench)
    manual = bench.trigger(logical_date=FEB)
    assert dag_actions.owed(bench.db, ADA, "d").runs == 2
    planned = backfill_plan.plan(
        bench.db, ADA, backfill_plan.Request(dag_id="d", start=JAN, end=FEB)
    )
    assert [step.action for step in planned.steps] == ["create", "create"]
    assert unpause(bench) == [
        ("scheduled", JAN, JAN),
        ("manual", FEB, JAN),
        ("scheduled", FEB, FEB),
    ]

    scheduled = bench.runs()[-1].run_id
    with bench.db.read() as conn:
        by_date = runs.find(conn, FindRuns("d", logical_dates=[FEB]))
        tasks = runs.find_tasks(conn, FindTasks("d", logical_dates=[FEB]))
        named = runs.find(conn, FindRuns("d", run_ids=[manual.run_id], logical_dates=[FEB]))
        [newest] = runs.find(conn, FindRuns("d", limit=1))
    assert [each.run_id for each in (*by_date, *tasks, newest)] == [scheduled] * 3
    assert [each.run_id for each in named] == [manual.run_id]
    with pytest.raises(runs.RunExists) as refusal:
        bench.trigger(logical_date=FEB, run_id="again")
    assert refusal.value.run.run_id == scheduled


@pytest.mark.parametrize(("intervals", "covered"), [(True, (FEB, MAR)), (False, None)])
def test_a_manual_run_of_the_same_interval_stands_in(bench, intervals, covered):
    monthly(bench, intervals=intervals)
    bench.trigger(logical_date=FEB, data_interval=covered)
    assert dag_actions.owed(bench.db, ADA, "d").runs == 1
    assert unpause(bench) == [("scheduled", JAN, JAN), ("manual", FEB, FEB)]


@pytest.mark.parametrize(
    ("run_type", "request_"),
    [
        ("manual", {}),
        ("operator_triggered", {"triggered_by": "operator"}),
        ("asset_materialization", {"materializes": True}),
    ],
)
def test_only_the_allowed_types_of_run_are_made(bench, run_type, request_):
    monthly(bench, allowed_run_types=["scheduled"])
    with pytest.raises(Invalid, match=f"does not allow {run_type} runs: .* are scheduled"):
        bench.trigger(**request_)
    with pytest.raises(Invalid, match="does not allow backfill runs"):
        backfill_plan.plan(bench.db, ADA, backfill_plan.Request(dag_id="d", start=JAN, end=FEB))
    assert bench.runs() == []
    monthly(bench, allowed_run_types=["scheduled", run_type])
    assert bench.trigger(**request_).state == "queued"


def test_a_skip_can_wait_for_the_past(bench):
    patient = TaskSpec("b", depends_on_past=True, skip_waits_for_past=True)
    bench.define("a", patient, edges="a>b")
    first, second = bench.trigger(logical_date=JAN), bench.trigger(logical_date=FEB)
    bench.end("a", "skipped", run=second)
    assert bench.states(second) == {"a": "skipped", "b": None}
    bench.end("a", run=first)
    bench.end("b", run=first)
    assert bench.states(second) == {"a": "skipped", "b": "skipped"}
