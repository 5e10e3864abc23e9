"""The scheduler and the CLI over the history of `benchmarks.history`."""

import statistics
import time

from benchmarks import history
from benchmarks.rig import hop_ms, rig


def measure(scale):
    with rig() as site:
        with site.inside():
            history.seed(site.db, scale)
        site.define("line", "chain(*[python(f't{n}') for n in range(200)])")
        began = time.time()
        site.start_scheduler()
        times = site.stamps(200)
        run_id = site.finished("line").run_id
        figures = {"start_to_first_task_s": times[0] - began, "python_hop_ms": hop_ms(times)}
        commands = {
            "help": ["--help"],
            "list_runs": ["dags", "list-runs", history.BUSY],
            "task_states": ["tasks", "states-for-dag-run", "line", run_id],
            "why": ["why", history.BUSY],
        }
        for name, command in commands.items():
            spans = []
            for _ in range(3):
                began = time.time()
                site.cli(*command)
                spans.append(time.time() - began)
            figures[f"cli_{name}_s"] = statistics.median(spans)
    return figures
