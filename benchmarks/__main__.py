"""Times each interface at a usual size and at ten times that.

python -m benchmarks [NAME...] [--runs 3]
"""

import argparse
import importlib
import os
import statistics

NAMES = (
    "tasks",
    "shapes",
    "forks",
    "workers",
    "distance",
    "files",
    "factory",
    "libraries",
    "sources",
    "deploys",
    "from_airflow",
    "backlog",
    "waiting",
    "events",
    "deferred",
    "scale",
    "observing",
    "alerts",
    "output",
    "fans",
    "values",
    "aged",
    "commands",
    "pages",
    "live_pages",
    "api",
    "roles",
    "assets",
)


def summary(values):
    """The median, and the range of several."""
    median = f"{statistics.median(values):,.2f}"
    return f"{median} ({min(values):,.2f} to {max(values):,.2f})" if values[1:] else median


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; all by default")
parser.add_argument("--runs", type=int, default=3)
args = parser.parse_args()
if unknown := set(args.names).difference(NAMES):
    parser.error(f"There is no benchmark {unknown.pop()!r}. Choose from: {', '.join(NAMES)}.")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
for name in args.names or NAMES:
    module = importlib.import_module(f"benchmarks.{name}")
    runs = [(module.measure(0.1), module.measure(1.0)) for _ in range(args.runs)]
    print(f"\n{name:<44}{'usual':>34}{'ten times':>34}")
    for figure in runs[0][0]:
        usual, large = (summary([run[size][figure] for run in runs]) for size in (0, 1))
        print(f"  {figure:<42}{usual:>34}{large:>34}", flush=True)
