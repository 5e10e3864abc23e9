"""A trigger that brings its host down fails only its own task."""

import pytest

from tests.support.site import Site

DAG = """
import asyncio, ctypes, os, pathlib
from airflow.sdk import DAG, BaseOperator
from airflow.triggers.base import BaseTrigger, TriggerEvent

home = pathlib.Path(os.environ["FLOWCTL_HOME"])

class Acts(BaseTrigger):
    def __init__(self, act, gate):
        self.act, self.gate = act, gate
    def serialize(self):
        return f"{__name__}.Acts", {"act": self.act, "gate": self.gate}
    async def run(self):
        print("began")
        eval(self.act)
        while not (home / self.gate).exists():
            await asyncio.sleep(0.05)
        yield TriggerEvent(self.act)

class Defers(BaseOperator):
    def __init__(self, act, **arguments):
        super().__init__(**arguments)
        self.act = act
    def execute(self, context):
        self.defer(trigger=Acts(self.act, context["run_id"]), method_name="resume")
    def resume(self, context, event):
        return event

with DAG("innocent"):
    Defers.partial(task_id="waits").expand(act=["0", "1"])
with DAG("crashing"):
    Defers(task_id="exits", act="os._exit(3)")
    Defers(task_id="crashes", act="ctypes.string_at(0)")
    Defers(task_id="killed", act="os.kill(os.getpid(), 9)")
    Defers(task_id="waits", act="2")
with DAG("blocking"):
    Defers(task_id="blocks", act="ctypes.PyDLL(None).sleep(3600)")
"""


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("triggers")) as site:
        site.write_dag("triggers", DAG)
        site.start_scheduler()
        yield site


def defer_innocents(site, run_id):
    site.trigger("innocent", run_id)
    for name in "waits[0]", "waits[1]":
        site.reaches("innocent", name, "deferred")


def assert_innocents_resume(site, run_id):
    site.write(run_id, "")
    assert site.finished("innocent").state == "success"
    assert [site.xcom("innocent", f"waits[{n}]") for n in range(2)] == ["0", "1"]


def test_crashes_fail_only_their_own_tasks_however_often(live):
    defer_innocents(live, "calm")
    for run_id in "first", "second":
        live.trigger("crashing", run_id)
        for name, cause in ("exits", "status 3"), ("crashes", "SIGSEGV"), ("killed", "SIGKILL"):
            assert cause in live.reaches("crashing", name, "failed").reason
        live.write(run_id, "")
        live.reaches("crashing", "waits", "success")
        assert live.xcom("crashing", "waits") == "2"
    assert_innocents_resume(live, "calm")


def test_a_trigger_that_is_stuck_in_c_holds_up_no_other(live):
    defer_innocents(live, "free")
    live.trigger("blocking")
    live.reaches("blocking", "blocks", "deferred")
    live.wait_for(lambda: "began" in live.log("blocking", "blocks"))
    assert_innocents_resume(live, "free")
