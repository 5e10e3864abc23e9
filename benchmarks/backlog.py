"""Runs that are owed: 55,000 of catchup at scale 1, and a backfill of 3,650."""

import time
from datetime import date, timedelta

from benchmarks.rig import per_second, rig


def measure(scale):
    count, days, figures = round(55_000 * scale), round(3650 * scale), {}
    with rig() as site:
        start = "datetime(2020, 1, 1)"
        window = f"start_date={start}, end_date={start} + timedelta(hours={count - 1})"
        site.define("hourly", "python('only')", f"schedule='@hourly', catchup=True, {window}")
        site.define_prompt()
        site.start_scheduler()
        site.stamps(count // 2)
        figures["other_dag_trigger_to_task_ms"] = site.promptness_ms()
        figures["catchup_memory_mb"] = site.memory_mb()
        figures["catchup_runs_per_s"] = per_second(site.stamps(count))
    with rig() as site:
        first = date(2010, 1, 1)
        daily = "schedule='@daily', start_date=datetime(2010, 1, 1), is_paused_upon_creation=True"
        site.define("daily", "python('a') >> python('b') >> python('c')", daily)
        began = time.monotonic()
        site.cli("backfill", "daily", "-s", first, "-e", first + timedelta(days=days - 1))
        figures["backfill_s"] = time.monotonic() - began
        assert len(site.stamps(3 * days)) == 3 * days
    return figures
