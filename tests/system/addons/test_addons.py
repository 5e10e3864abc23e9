"""Cosmos, dag-factory and gusty, unchanged, through a scheduler."""

import json
import subprocess
from pathlib import Path

from flowctl.models.schema.asset_tables import asset


def succeeds(site, dag_id):
    """Gives the ids of its tasks. A failure shows the logs."""
    site.wait_for(lambda: (run := site.run(dag_id)) and run.end_date, patience=200)
    states = site.states(dag_id)
    logs = [site.log(dag_id, name)[-4000:] for name, state in states.items() if state == "failed"]
    assert set(states.values()) == {"success"}, "\n".join([str(states), *logs])
    return set(states)


def in_order(site, dag_id, *names):
    tasks = site.tasks(dag_id)
    return tuple(sorted(tasks, key=lambda name: tasks[name].start_date)) == names


def test_dag_factory_maps_retries_and_starts_a_dag_by_an_asset(live):
    live.trigger("by_factory")
    doubles = {f"sums.double[{index}]" for index in range(3)}
    assert succeeds(live, "by_factory") == {"numbers", *doubles, "total", "announce"}
    assert live.xcom("by_factory", "announce") == "total 12"
    assert live.tasks("by_factory")["announce"].try_number == 2
    succeeds(live, "after_factory")
    assert live.xcom("after_factory", "notice") == "noticed"


def test_gusty_orders_its_groups(live):
    live.trigger("by_gusty")
    names = "first", "second", "count", "send", "finish"
    assert succeeds(live, "by_gusty") == set(names)
    assert in_order(live, "by_gusty", *names)
    assert (live.xcom("by_gusty", "count"), live.xcom("by_gusty", "send")) == (3, "send by_gusty")


def test_the_dbt_example_runs_in_cosmos_local_mode(live):
    live.trigger("dbt_shop")
    names = "shop.orders_seed", "shop.spending.run", "shop.spending.test", "report"
    assert succeeds(live, "dbt_shop") == set(names)
    assert in_order(live, "dbt_shop", *names)
    assert live.xcom("dbt_shop", "report") == {"north": 35, "south": 12}
    assert any(row.uri.endswith("/main/spending") for row in live.rows(asset.select()))
    assert "PASS=2" in live.log("dbt_shop", "shop.spending.test")


def test_dbt_stays_loaded_for_cosmos_and_its_adapter_does_not(live):
    source = """
        import sys
        LOADED = [name in sys.modules for name in ("dbt.cli.main", "dbt.adapters.duckdb")]
        from cosmos import DbtRunLocalOperator
        from airflow.sdk import DAG, task
        with DAG("warm"):
            task(lambda: LOADED, task_id="look")()
        """
    path = live.write_dag("warm", source)

    def is_warm():
        count = len(live.runs("warm"))
        live.trigger("warm")
        live.wait_for(lambda: len(runs := live.runs("warm")) > count and runs[-1].end_date)
        return live.xcom("warm", "look") == [True, False]

    try:
        live.wait_for(lambda: live.dag("warm"))
        live.wait_for(is_warm, patience=60)
    finally:
        path.unlink()


def test_cosmos_builds_a_virtualenv_and_runs_dbt_there(live):
    live.trigger("dbt_virtualenv")
    succeeds(live, "dbt_virtualenv")
    python = live.home / "dbt-env/bin/python"
    assert f"{python.with_name('dbt')}" in live.log("dbt_virtualenv", "build")
    database = str(Path(live.env["SHOP_DATABASE"]).with_name("apart.duckdb"))
    code = f"import duckdb; print(duckdb.connect({database!r}).sql('FROM spending').fetchall())"
    rows = subprocess.check_output([python, "-c", code], text=True)
    assert "('north', 35)" in rows and "('south', 12)" in rows


def test_check_has_nothing_to_say_of_them(live):
    reports = json.loads(live.cli("check", "-o", "json").stdout)
    assert len(reports) == 4
    assert [each for each in reports if each["error"] or each["warnings"]] == []
