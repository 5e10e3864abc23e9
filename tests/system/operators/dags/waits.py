from datetime import datetime, time, timedelta

from airflow.providers.standard.sensors.bash import BashSensor
from airflow.providers.standard.sensors.date_time import DateTimeSensor
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.providers.standard.sensors.time import TimeSensor
from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor, WaitSensor
from airflow.sdk import DAG, PokeReturnValue, task

ONCE = {"schedule": "@once", "start_date": datetime(2024, 1, 1)}
FLAG = "{{ dag_run.conf['flag'] }}"
POKES = []

# Seven sensors share one slot, and all must be waiting at once.
with DAG("one_slot", schedule=None, max_active_tasks=1):
    FileSensor(task_id="leaves", filepath=FLAG, poke_interval=1)
    FileSensor(task_id="stays", filepath=FLAG, poke_interval=0.1)
    FileSensor(task_id="rescheduled", filepath=FLAG, poke_interval=0.5, mode="reschedule")
    FileSensor(task_id="deferred", filepath=FLAG, poke_interval=0.1, deferrable=True)
    BashSensor(
        task_id="bash", bash_command='test -e "$FLAG"', env={"FLAG": FLAG}, poke_interval=0.1
    )

    class Counting(FileSensor):
        pokes = 0

        def poke(self, context):
            self.pokes += 1
            return PokeReturnValue(super().poke(context), self.pokes)

    Counting(task_id="subclass", filepath=FLAG, poke_interval=1)

    @task.sensor(poke_interval=0.1)
    def python(path):
        from pathlib import Path

        POKES.append(path)
        return PokeReturnValue(Path(path).exists(), len(POKES))

    python(FLAG)

with DAG("moments", **ONCE):
    soon = "{{ dag_run.start_date + macros.timedelta(seconds=2) }}"
    DateTimeSensor(task_id="soon", target_time=soon, poke_interval=3600)
    DateTimeSensor(
        task_id="soon_deferred", target_time=soon, deferrable=True, end_from_trigger=True
    )
    TimeSensor(task_id="midnight", target_time=time(0))
    TimeDeltaSensor(task_id="long_past", delta=timedelta(days=1), deferrable=True)
    WaitSensor(task_id="wait", time_to_wait=timedelta(seconds=1.5))
    DateTimeSensor(task_id="nonsense", target_time="the day after")

with DAG("afresh", **ONCE):

    @task.sensor(poke_interval=0.1, mode="reschedule")
    def pokes(ti):
        left = ti.xcom_pull(key="left")
        ti.xcom_push("left", "over")
        return PokeReturnValue(ti.reschedule_count > 0, [left])

    pokes()

with DAG("timeouts", default_args={"retries": 3, "timeout": 0.5}, **ONCE):
    never = {"filepath": "/no/such/file", "poke_interval": 1}
    FileSensor(task_id="poke", **never)
    FileSensor(task_id="reschedule", mode="reschedule", **never)
    FileSensor(task_id="deferred", deferrable=True, **never)
    FileSensor(task_id="soft", deferrable=True, soft_fail=True, **never)
    BashSensor(task_id="wrong_code", bash_command="exit 2", retry_exit_code=1)
