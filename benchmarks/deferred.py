"""One scheduler that holds 100,000 deferred tasks, in runs of 100, at scale 1."""

import time

import sqlalchemy as sa

from benchmarks.rig import rig
from flowctl.models.schema.tables import attempt, dag_run, task_instance

PER_RUN = 100
TOP = "from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync"
SENSORS = f"""
for n in range({PER_RUN}):
    DateTimeSensorAsync(task_id=f's{{n}}', target_time='2100-01-01T00:00:00+00:00')
"""


def _copies(table, source, **changed):
    kept = [column for column in table.c if column.name not in {"id", *changed}]
    rows = sa.select(*kept, *changed.values()).select_from(source)
    return table.insert().from_select([*(column.name for column in kept), *changed], rows)


def copy_run(site, copies):
    """Deferring each for real would take ten minutes. The one run so far is the original."""
    [run] = site.rows(dag_run.select())
    fields = {name: value for name, value in run._asdict().items() if name != "id"}
    names = [{"run_id": f"copy_{number}", "logical_date": None} for number in range(copies)]
    ti, others = task_instance.c, dag_run.alias()
    with site.db.write() as conn:
        conn.execute(dag_run.insert(), [fields | each for each in names])
        each_run = task_instance.join(others, others.c.id != run.id)
        conn.execute(_copies(task_instance, each_run, run_pk=others.c.id))
        new = task_instance.alias()
        theirs = attempt.join(new, (new.c.attempt_pk == attempt.c.id) & (new.c.run_pk != run.id))
        conn.execute(_copies(attempt, theirs, id=new.c.id, ti_pk=new.c.id))
        conn.execute(task_instance.update().where(ti.run_pk != run.id).values(attempt_pk=ti.id))


def defer_one_run(site):
    site.define("waits", SENSORS, "schedule=None, max_active_runs=10_000", TOP)
    site.define_prompt()
    site.start_scheduler()
    site.dag("prompt")
    site.trigger("waits")
    deferred = sa.select(sa.func.count()).where(task_instance.c.state == "deferred")
    site.wait_for(lambda: site.rows(deferred)[0][0] == PER_RUN)
    site.kill_all()


def fill(site, count):
    defer_one_run(site)
    copy_run(site, count // PER_RUN - 1)


def measure(scale):
    count = round(100_000 * scale)
    with rig() as site:
        fill(site, count)
        began = time.monotonic()
        site.start_scheduler()
        while site.cpu_percent(2) > 10:
            assert time.monotonic() < began + 600, site.output()[-2000:]
        return {
            "seconds_until_all_are_watched": time.monotonic() - began - 2,
            "idle_cpu_percent": site.cpu_percent(60),
            "memory_mb": site.memory_mb(),
            "other_dag_trigger_to_task_ms": site.promptness_ms(),
        }
