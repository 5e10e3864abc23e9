from datetime import timedelta

import time_machine

from flowctl.actions import backfills, dags, retention
from flowctl.models.columns import now
from flowctl.models.queries.assets import EVENTS
from flowctl.models.queries.audit import ENTRIES
from flowctl.models.queries.tasks import TASKS
from flowctl.models.transitions import assets
from flowctl.spec.dag import AssetCondition, AssetRef, Schedule, TaskSpec
from flowctl.spec.records import AssetUpdate
from flowctl.spec.states import RunType
from tests.cli.support import ADA, daily, day
from tests.support.site import environment
from tests.support.statements import statements


def test_old_rows_go_and_what_is_needed_stays(flowctl, anywhere):
    orders, unused = (AssetRef(name=name, uri=name) for name in ("orders", "unused"))
    with time_machine.travel(day(1)):
        anywhere.dag("d", "first")
        anywhere.run("d", day(1))
        anywhere.dag("d", "a>b")
        for number, state in enumerate(["failed", "running", "success", "success"], 2):
            anywhere.run("d", day(number), state)
        anywhere.run("d", day(6), kind=RunType.MANUAL)
        waiting = Schedule(assets=AssetCondition(op="asset", asset=orders))
        anywhere.dag("consumer", schedule=waiting)
        dags.set_paused(anywhere.db, ADA, "consumer", False)
        with anywhere.db.write() as conn:
            for asset in orders, orders, unused, unused:  # each keeps its last
                assets.add_event(conn, AssetUpdate(asset))
    anywhere.run("d", day(7), kind=RunType.MANUAL)
    clean = "db clean --clean-before-timestamp 2024-06-01"
    assert (
        "would delete 3 runs, 1 audit entry and 1 asset event"
        in flowctl(f"{clean} --dry-run").stdout
    )
    assert "nothing to delete" in flowctl(f"{clean} --exclude-dag-ids d -t dag_run").stdout

    result = flowctl(f"{clean} --batch-size 1 -y")
    assert "Deleted 3 runs, 1 audit entry, 1 asset event and 1 DAG version." in result.stdout
    assert "Keeping 2 old runs" in result.stderr
    # Before an active run; active; the latest scheduled; recent.
    assert [*anywhere.runs("d")] == ["day2", "day3", "day5", "day7"]
    assert {task.run_id for task in anywhere.rows(TASKS)} == {*anywhere.runs("d")}
    assert sorted(event.name for event in anywhere.rows(EVENTS)) == ["orders", "orders", "unused"]
    assert [entry.event for entry in anywhere.rows(ENTRIES)] == ["prune_history"]


def test_a_manual_run_stays_if_the_next_will_depend_on_it(stored):
    stored.dag("d", "a", [TaskSpec("a", depends_on_past=True)], schedule=Schedule())
    for number in 1, 2:
        stored.run("d", day(number), "failed", RunType.MANUAL)
    retention.prune(stored.db, now())
    assert [*stored.runs("d")] == ["day2"]


def test_pruning_backfilled_runs_adds_nothing_to_a_catchup(stored):
    stored.dag("d", schedule=daily(catchup=True, end_date=day(9)))
    for first, last in (1, 3), (6, 8):
        request = backfills.Request(dag_id="d", start=day(first), end=day(last), mark_success=True)
        backfills.create(stored.db, ADA, backfills.plan(stored.db, ADA, request))
    assert dags.owed(stored.db, ADA, "d").runs == 3
    assert retention.prune(stored.db, now())["dag_run"] == 3
    assert dags.owed(stored.db, ADA, "d").runs == 3


def test_retention_is_off_unless_it_is_set(stored):
    stored.dag("d")
    for number, age in enumerate([31, 29, 0], 1):
        stored.run("d", day(number), ended=now() - timedelta(days=age))
    retention.prune_expired(stored.db)
    assert len(stored.runs("d")) == 3
    with environment({"FLOWCTL__SCHEDULER__RETENTION_DAYS": "30"}):
        retention.prune_expired(stored.db)
    assert [*stored.runs("d")] == ["day2", "day3"]


def test_pruning_asks_nothing_about_dags_with_no_old_run(anywhere):
    for number in range(30):
        anywhere.dag(f"d{number}")
        anywhere.run(f"d{number}", day(1))
    with statements(anywhere.db) as seen:
        assert not retention.prune(anywhere.db, day(1) - timedelta(days=1))
    assert len(seen) < 20
