"""Follows the memory and the open files of the long-lived processes over many tasks.

    python -m benchmarks.memory --tasks 100000 [--executor celery]

It exits with 1 if any of them grew between the first fifth of the tasks and the end.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import psutil

from flowctl.models.schema.tables import dag_run
from tests.support import servers
from tests.system.cluster.rig import Cluster

TASKS_PER_RUN, RUNS_AT_ONCE, READINGS = 50, 4, 10
MOST_GROWTH_MB, MOST_GROWTH_FILES = 5, 20
# Values, a template, a retry, an expansion and a callback, so that each path has its turn.
DAG = """
    from datetime import timedelta
    from flowctl import DAG, task

    @task
    def step(value, note="{{ run_id }}"):
        print(note)
        return value + 1

    @task(retries=1, retry_delay=timedelta(0), on_success_callback=print)
    def spread(values, ti=None):
        assert ti.try_number == 2
        return [sum(values)] * 25

    with DAG("many"):
        step.expand(value=spread([step(step(step(0))) for _ in range(8)]))
"""


def _lasting(cluster: Cluster) -> dict[str, psutil.Process]:
    """A host's forks live for one job or one run, and are left out."""
    scheduler, *workers = (psutil.Process(each.pid) for each in cluster.processes)
    (runner,) = scheduler.children()
    found = {"scheduler": scheduler, "runner": runner, "host": runner.children()[0]}
    for worker in workers:
        found |= {"worker": worker, "worker's host": worker.children()[0]}
    return found


def measure(cluster: Cluster, tasks: int) -> list[dict[str, tuple[float, int]]]:
    """Readings of megabytes and open files, by process."""
    batches = max(1, round(tasks / READINGS / TASKS_PER_RUN / RUNS_AT_ONCE))
    readings, done = [], 0
    for _ in range(READINGS):
        for _ in range(batches):
            for run_id in [cluster.trigger("many") for _ in range(RUNS_AT_ONCE)]:
                assert _ended(cluster, run_id) == "success", cluster.output()
                done += TASKS_PER_RUN
        lasting = _lasting(cluster)
        cluster.wait_for(lambda lasting=lasting: _is_at_rest(lasting))
        readings.append({n: (p.memory_info().rss / 1e6, p.num_fds()) for n, p in lasting.items()})
        sizes = (f"{name} {mb:.1f} MB, {files} files" for name, (mb, files) in readings[-1].items())
        print(f"{done:>7} tasks", *sizes, sep="; ", flush=True)
    return readings


def _ended(cluster: Cluster, run_id: str) -> str:
    ended = dag_run.select().where(
        dag_run.c.dag_pk == cluster.dag("many").id,
        dag_run.c.run_id == run_id,
        dag_run.c.end_date.is_not(None),
    )
    return str(cluster.wait_for(lambda: cluster.rows(ended))[0].state)


def _is_at_rest(lasting: dict[str, psutil.Process]) -> bool:
    """Each host is down to its one spare fork."""
    return all(len(p.children()) <= 1 for name, p in lasting.items() if name.endswith("host"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", type=int, default=100_000)
    parser.add_argument("--executor", choices=("local", "celery"), default="local")
    args = parser.parse_args()
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url = broker = None
        if args.executor == "celery":
            url = stack.enter_context(closing(servers.Postgres())).new_database()
            broker = stack.enter_context(closing(servers.Redis())).url
        cluster = stack.enter_context(Cluster(home, url, broker=broker, files=()))
        cluster.write_dag("many", DAG)
        cluster.start_scheduler()
        if broker:
            cluster.start_worker()
        _, first, *_, last = measure(cluster, args.tasks)
    grown = [
        name
        for name, (mb, files) in last.items()
        if mb - first[name][0] > MOST_GROWTH_MB or files - first[name][1] > MOST_GROWTH_FILES
    ]
    print(f"These grew: {', '.join(grown)}." if grown else "Memory is flat.")
    return bool(grown)


if __name__ == "__main__":
    sys.exit(main())
