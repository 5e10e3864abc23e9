"""A scheduler whose PostgreSQL is 2 ms or 20 ms away, and one whose tasks take no time."""

import contextlib
import tempfile
import time

from benchmarks import tasks
from benchmarks.rig import Rig, hop_ms, per_second
from flowctl.models.transitions import dags
from flowctl.models.transitions.runs import trigger
from flowctl.rules.new_runs import ManualRun
from flowctl.spec.jobs import Result
from flowctl.spec.progress import Details, Succeeded
from flowctl.spec.states import TaskState
from tests.support.bench import Bench
from tests.support.servers import Postgres
from tests.system.cluster.relay import Relay

WITH_VALUES = "[task(lambda: stamp() or 1, task_id=f't{{n}}')() for n in range({})]"
SLOTS = 256  # of the executor that does nothing


@contextlib.contextmanager
def _site(postgres, **options):
    url = postgres.new_database()
    with tempfile.TemporaryDirectory() as home, Rig(home, url, **options) as site:
        yield site, url


def _times(postgres, delay, body, count, runs=None):
    """With `runs`, that many are queued before the scheduler starts."""
    with (
        _site(postgres, core__max_active_tasks_per_dag=32) as (site, url),
        contextlib.closing(Relay(url, delay)) as relay,
    ):
        if runs:
            site.define("far", body.format(count), "schedule=None, max_active_runs=32")
            site.cli("dags", "reserialize")
            with site.inside(), site.db.write() as conn:
                for number in range(runs):
                    trigger(conn, dags.get(conn, "far"), ManualRun(run_id=f"r{number}"))
        else:
            site.define("far", body.format(count))
        site.spawn("scheduler", env={"FLOWCTL__DATABASE__SQL_ALCHEMY_CONN": relay.url})
        return site.stamps(count * (runs or 1))


def _ceiling(postgres, count):
    """Tasks a second of the engine and its database, when each succeeds as it starts."""
    with _site(postgres, core__parallelism=SLOTS) as (site, _), site.inside():
        bench = Bench(site.db, clock=None)
        bench.set_pool("default_pool", SLOTS)
        bench.define(*(f"t{n}" for n in range(count)), max_active_tasks=SLOTS)
        bench.trigger()
        began, success = time.perf_counter(), Result(TaskState.SUCCESS)
        while bench.running:
            jobs, bench.running = bench.running.values(), {}
            bench.engine.hear(Succeeded(job, success, Details(), pushed=False) for job in jobs)
            bench.settle()
        assert bench.runs()[0].state == "success"
        return count / (time.perf_counter() - began)


def measure(scale):
    line, wide, figures = round(200 * scale), round(2000 * scale), {}
    with contextlib.closing(Postgres()) as postgres:
        for ms in 2, 20:
            figures |= {
                f"hop_ms_at_{ms}_ms": hop_ms(_times(postgres, ms / 1000, tasks.LINE, line)),
                f"tasks_per_s_at_{ms}_ms": per_second(
                    _times(postgres, ms / 1000, tasks.WIDE, wide)
                ),
                f"with_xcoms_per_s_at_{ms}_ms": per_second(
                    _times(postgres, ms / 1000, WITH_VALUES, wide)
                ),
                f"in_runs_of_5_per_s_at_{ms}_ms": per_second(
                    _times(postgres, ms / 1000, tasks.LINE, 5, runs=wide // 2)
                ),
            }
        return figures | {"ceiling_tasks_per_s": _ceiling(postgres, 10 * wide)}
