"""Times each interface at a usual size and at ten times that.

python -m benchmarks [NAME...]
"""

import importlib
import os
import sys

NAMES = (
    "tasks",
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

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
for name in sys.argv[1:] or NAMES:
    if name not in NAMES:
        sys.exit(f"There is no benchmark {name!r}. Choose from: {', '.join(NAMES)}.")
    module = importlib.import_module(f"benchmarks.{name}")
    usual, large = module.measure(0.1), module.measure(1.0)
    print(f"\n{name:<44}{'usual':>12}{'ten times':>12}")
    for figure, value in usual.items():
        print(f"  {figure:<42}{value:>12,.2f}{large[figure]:>12,.2f}", flush=True)
