"""What the scheduler's benchmarks share: a scratch installation whose tasks stamp the time."""

import contextlib
import os
import statistics
import tempfile
import textwrap
import time
from itertools import pairwise

import psutil

from tests.support import servers
from tests.support.site import Site

HEAD = """
import os, time
from datetime import datetime, timedelta
from airflow.sdk import DAG, chain, task
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.providers.standard.sensors.filesystem import FileSensor
HOME = os.environ["FLOWCTL_HOME"]

def stamp(name="task"):
    with open(HOME + "/stamps", "a") as file:
        file.write(f"{name} {time.time()}\\n")

def python(name, label="task"):
    return PythonOperator(task_id=name, python_callable=stamp, op_args=[label])
"""
ONCE = "schedule='@once', start_date=datetime(2024, 1, 1)"


class Rig(Site):
    def define(self, dag_id, body, options=ONCE, top=""):
        inside = textwrap.indent(textwrap.dedent(body), "    ")
        self.write_dag(dag_id, f"{HEAD}\n{top}\nwith DAG({dag_id!r}, {options}):\n{inside}\n")

    def stamps(self, count, label="task"):
        """The times of that label's stamps, once there are `count`."""
        path, times, offset = self.home / "stamps", [], 0
        path.touch()
        deadline = time.monotonic() + 1800
        while len(times) < count:
            assert time.monotonic() < deadline, self.output()[-2000:]
            time.sleep(0.1)
            with path.open("rb") as file:
                file.seek(offset)
                lines = file.read().rpartition(b"\n")[0]
            offset += len(lines) + bool(lines)
            times += [
                float(at)
                for name, at in map(str.split, lines.decode().splitlines())
                if name == label
            ]
        return sorted(times)

    def _total(self, figure):
        total = 0
        for process in self.tree():
            with contextlib.suppress(psutil.Error):
                total += figure(process)
        return total

    def memory_mb(self):
        """Proportional set size, so that pages shared between forks count once."""
        return self._total(lambda process: process.memory_full_info().pss) / 2**20

    def cpu_seconds(self):
        return self._total(lambda process: sum(process.cpu_times()[:4]))

    def cpu_percent(self, seconds=10):
        before = self.cpu_seconds()
        time.sleep(seconds)
        return 100 * (self.cpu_seconds() - before) / seconds

    def promptness_ms(self, label="prompt", tries=9):
        """From a trigger to the task of the DAG `prompt`, which `define_prompt` adds."""
        waits, before = [], len(self.runs("prompt"))
        for count in range(tries):
            self.dag("prompt")
            began = time.time()
            self.trigger("prompt")
            waits.append(self.stamps(before + count + 1, label)[-1] - began)
        return 1000 * statistics.median(waits)

    def define_prompt(self):
        self.define("prompt", "python('only', 'prompt')", "schedule=None")


@contextlib.contextmanager
def rig(**options):
    """On SQLite, or on a throwaway PostgreSQL if BENCHMARK_POSTGRES is set."""
    with contextlib.ExitStack() as stack:
        url = None
        if os.environ.get("BENCHMARK_POSTGRES"):
            url = stack.enter_context(contextlib.closing(servers.Postgres())).new_database()
        home = stack.enter_context(tempfile.TemporaryDirectory())
        options = {"core__max_active_tasks_per_dag": 32} | options
        yield stack.enter_context(Rig(home, url, **options))


def hop_ms(times):
    return 1000 * statistics.median(after - before for before, after in pairwise(times))


def mean_hop_ms(times):
    return 1000 / per_second(times)


def per_second(times):
    return (len(times) - 1) / (times[-1] - times[0])
