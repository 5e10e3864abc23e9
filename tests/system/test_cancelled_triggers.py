"""A trigger that cancels asyncio tasks fails its own task, and no other."""

DAG = """
import asyncio, os, pathlib
from airflow.sdk import DAG, BaseOperator
from airflow.triggers.base import BaseTrigger, TriggerEvent

home = pathlib.Path(os.environ["FLOWCTL_HOME"])

async def until(name):
    while not (home / name).exists():
        await asyncio.sleep(0.02)

class Acts(BaseTrigger):
    def __init__(self, how):
        self.how = how
    def serialize(self):
        return f"{__name__}.Acts", {"how": self.how}
    async def on_kill(self):
        (home / f"{self.how}.killed").touch()
    async def run(self):
        (home / self.how).touch()
        await until("good")
        if self.how == "interrupts":
            raise KeyboardInterrupt
        if self.how == "cancels_itself":
            asyncio.current_task().cancel()
        if self.how == "cancels_all":
            for task in asyncio.all_tasks():
                task.cancel()
        await until("go")
        yield TriggerEvent(self.how)

class Defers(BaseOperator):
    def execute(self, context):
        self.defer(trigger=Acts(self.task_id), method_name="resume")
    def resume(self, context, event):
        return event

with DAG("d"):
    for how in "good", "interrupts", "cancels_itself", "cancels_all":
        Defers(task_id=how)
"""


def test_only_its_own_task_fails(site):
    site.write_dag("d", DAG)
    site.start_scheduler()
    site.trigger("d")
    for name in "interrupts", "cancels_itself", "cancels_all":
        assert "a process of its own" in site.reaches("d", name, "failed").reason
    site.write("go", "")
    site.reaches("d", "good", "success")
    assert site.xcom("d", "good") == "good"
    assert not (site.home / "good.killed").exists()
