"""Tasks that wait: 5,000 file sensors, and as many deferred tasks, at scale 1."""

import time

import sqlalchemy as sa

from benchmarks.rig import rig
from flowctl.models.schema.tables import task_instance

SENSORS = """
for n in range({count}):
    FileSensor(task_id=f's{{n}}', filepath=HOME + '/gate', poke_interval=60, {option})
"""


def _wait(kind, option, state, count):
    with rig(env={"AIRFLOW_CONN_FS_DEFAULT": "fs://"}) as site:
        site.define("waits", SENSORS.format(option=option, count=count))
        site.define_prompt()
        began = time.monotonic()
        site.start_scheduler()
        waiting = sa.select(sa.func.count()).where(task_instance.c.state == state)
        site.wait_for(lambda: site.rows(waiting)[0][0] >= count * 0.95, patience=600)
        figures = {
            f"{kind}_start_ms_each": 1000 * (time.monotonic() - began) / count,
            f"{kind}_cpu_percent": site.cpu_percent(60),
            f"{kind}_memory_mb": site.memory_mb(),
            f"{kind}_other_dag_trigger_to_task_ms": site.promptness_ms(),
        }
    return figures


def measure(scale):
    count = round(5000 * scale)
    poking = _wait("sensors", "mode='poke'", "up_for_reschedule", count)
    return poking | _wait("deferred", "deferrable=True", "deferred", count)
