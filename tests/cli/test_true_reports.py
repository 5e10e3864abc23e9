"""What the audit log, a backfill's counts, `why` and import errors say."""

import json
from datetime import UTC, datetime

import pytest

from flowctl.actions import backfills, tasks
from flowctl.actions.selection import Selection
from flowctl.config import discovery
from flowctl.models.queries.audit import ENTRIES
from flowctl.models.queries.filters import Like, StartsWith
from flowctl.models.transitions import assets, audit, services
from flowctl.spec.dag import AssetCondition, AssetRef, Schedule, TimetableSpec
from flowctl.spec.records import AssetUpdate
from tests.cli.support import ADA, day
from tests.cli.test_backfills import start
from tests.support.reading import unlimited

ORDERS, REFUNDS, FX = (
    AssetCondition("asset", AssetRef(name, name)) for name in ("orders", "refunds", "fx")
)
CONDITION = AssetCondition("any", parts=[AssetCondition("all", parts=[ORDERS, REFUNDS]), FX])


def test_a_clear_is_found_by_any_of_its_tasks(anywhere):
    anywhere.dag("d", " ".join(f"t{n}" for n in range(30)) + " größe.x m")
    anywhere.run("d", day(1), m=["success"] * 2)
    tasks.clear(anywhere.db, ADA, Selection(dag_id="d"))
    anywhere.db.transact(lambda conn: audit.record(conn, ADA, "set_variable", key="a.b (é)"))

    def found(**where):
        return [row.event for row in anywhere.rows(ENTRIES, **where)]

    [entry] = anywhere.rows(ENTRIES, run_id="day1")
    assert len(json.loads(entry.detail)["tasks"]) == 33
    for wanted in "t29", "m", "m[1]", "größe.x", Like("T2"), Like("no|t_9", wildcards=True):
        assert found(task_id=wanted) == ["clear_tasks"], wanted
    for wanted in "t", "t30", "count", Like("tasks"), Like("t.9"), Like("("), Like("{0}\\"):
        assert found(task_id=wanted) == [], wanted
    assert found(key="a.b (é)") == found(key=Like("A.B")) == ["set_variable"]
    assert found(task_id=StartsWith(["x", "grö"])) == ["clear_tasks"]
    assert found(key=Like("key")) == []


def test_the_audit_command_searches_too(flowctl, stored):
    stored.dag("d")
    stored.run("d", day(1))
    flowctl("tasks clear d -y")
    [entry] = flowctl("audit --task-id b --run-id day1 -o json").data
    assert entry["detail"]["tasks"] == ["a", "b", "c"]
    assert flowctl("audit --key b -o json").data == []


def test_a_cancelled_backfill_is_no_failure_and_keeps_its_counts(anywhere):
    def sentence(row):
        with anywhere.db.read() as conn:
            return backfills.progress(unlimited(conn), row.id).sentence

    anywhere.dag("d")
    first = start(anywhere)
    backfills.cancel(anywhere.db, ADA, first.id)
    assert sentence(first) == "0 of 4 runs succeeded, 4 cancelled."
    second = start(anywhere, 3, mark_success=True)
    assert sentence(first) == "0 of 4 runs succeeded, 4 cancelled."
    start(anywhere, 2, reprocess="completed")
    assert sentence(second) == "3 of 3 runs succeeded."


def test_why_gives_the_whole_asset_condition_and_what_is_met(flowctl, stored):
    stored.dag("d", schedule=Schedule(assets=CONDITION), paused_at_creation=False)
    stored.db.transact(lambda conn: assets.add_event(conn, AssetUpdate(asset=ORDERS.asset)))
    with stored.db.write() as conn:
        services.take_lease(conn, services.lease(conn), "test", 3600, False)
    assert "waits for an update of (orders [updated] and refunds) or fx." in flowctl("why d").stdout


@pytest.mark.parametrize(("both", "joint"), [(False, "or sooner on"), (True, "once there is also")])
def test_why_gives_the_asset_condition_beside_a_timetable(flowctl, stored, both, joint):
    yearly = TimetableSpec(
        kind="cron", summary="@yearly", crons=["0 0 1 1 *"], wait_for_assets=both
    )
    schedule = Schedule(
        assets=CONDITION, timetable=yearly, start_date=datetime(2100, 1, 1, tzinfo=UTC)
    )
    stored.dag("d", schedule=schedule, paused_at_creation=False)
    with stored.db.write() as conn:
        services.take_lease(conn, services.lease(conn), "test", 3600, False)
    assert f", {joint} an update of (orders and refunds) or fx." in flowctl("why d").stdout


def test_a_file_that_held_a_dag_is_read_with_its_import_misspelt(flowctl, stored):
    stored.dag("d")
    discovery.real_path("d.py").write_text("from flowclt import DAG\n")
    discovery.real_path("helper.py").write_text("raise SystemError('not a DAG file')\n")
    [error] = flowctl("dags list-import-errors -o json", status=1).data
    assert "flowclt" in error["error"]
