"""The races. Both systems run the same DAG files, whose tasks stamp the time into a file."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks import tasks
from benchmarks.peers.systems import System
from benchmarks.rig import ONCE, hop_ms, mean_hop_ms, per_second

Figures = dict[str, float]

LINE_TASKS, WIDE_TASKS = 30, 200
HOP, WIDE = "Python hop, ms", "Independent tasks/s"

GOOGLE = "from airflow.providers.google.cloud.operators.bigquery import BigQueryInsertJobOperator"
DBT_PROFILE = "line: {{target: local, outputs: {{local: {{type: duckdb, path: {}/line.duckdb}}}}}}"
# A task's own work is its one call of dbt. Importing dbt, and what Cosmos stores, are outside it.
COSMOS = """
from cosmos import DbtTaskGroup, ProfileConfig, ProjectConfig

def begin(context):
    from cosmos.dbt import runner

    def get_runner(real=runner.get_runner, **options):
        dbt = real(**options)

        def invoke(arguments, real=dbt.invoke):
            stamp("called")
            result = real(arguments)
            stamp("returned")
            return result

        dbt.invoke = invoke
        return dbt

    stamp("began")
    runner.get_runner = get_runner
"""
DBT_GROUP = """
DbtTaskGroup(
    project_config=ProjectConfig(HOME + "/dbt"),
    profile_config=ProfileConfig("line", "local", HOME + "/dbt/profiles.yml"),
    default_args={
        "pre_execute": begin,
        "post_execute": lambda context, result: stamp("ended"),
    },
)
"""


def _times(site: System, body: str, count: int, top: str = "") -> list[float]:
    site.define("race", body, ONCE, top)
    site.start()
    return site.stamps(count)


def of_line(times: list[float], began: float) -> Figures:
    """A median hides work that is done for several tasks at once, so the mean is given too."""
    return {
        HOP: hop_ms(times),
        "Mean Python hop, ms": mean_hop_ms(times),
        "Start to first task, s": times[0] - began,
    }


def line(site: System, scale: float) -> Figures:
    count, began = round(LINE_TASKS * scale), time.time()
    return of_line(_times(site, tasks.LINE.format(count), count), began)


def shell(site: System, scale: float) -> Figures:
    count = round(LINE_TASKS * scale)
    return {"Bash hop, ms": hop_ms(_times(site, tasks.SHELL.format(count), count))}


def wide(site: System, scale: float) -> Figures:
    count = round(WIDE_TASKS * scale)
    return {WIDE: per_second(_times(site, tasks.WIDE.format(count), count))}


def mapped(site: System, scale: float) -> Figures:
    count = round(WIDE_TASKS * scale)
    return {"Mapped tasks/s": per_second(_times(site, tasks.MAPPED.format(count), count))}


def fleet(site: System, scale: float) -> Figures:
    files = round(40 * scale)
    for number in range(files):
        site.define(f"fleet{number}", tasks.LINE.format(5))
    site.start()
    return {"Many files, tasks/s": per_second(site.stamps(5 * files))}


def idle(site: System, scale: float) -> Figures:
    for number in range(round(100 * scale)):
        site.define(f"idle{number}", tasks.LINE.format(10), "schedule=None")
    site.define("ready", "python('only')")
    site.define_prompt()
    site.start(tuned=False)  # a tuned Airflow spins
    site.stamps(1)
    time.sleep(20)  # for the other files to be read
    figures = {"CPU, % of a core": site.cpu_percent(30), "Memory, MB": site.memory_mb()}
    began = time.time()
    site.cli("dags", "list")
    listed = time.time()
    site.cli("dags", "trigger", "prompt")
    return figures | {
        "`dags list`, s": listed - began,
        "`dags trigger` to the task, s": site.stamps(1, "prompt")[0] - listed,
    }


def google(site: System, scale: float) -> Figures:
    count = round(LINE_TASKS * scale)
    return {HOP: hop_ms(_times(site, tasks.LINE.format(count), count, GOOGLE))}


def cosmos(site: System, scale: float) -> Figures:
    """Models in a line, since DuckDB takes one writer at a time."""
    count = round(100 * scale)
    site.write("dbt/dbt_project.yml", "{name: line, profile: line}")
    site.write("dbt/profiles.yml", DBT_PROFILE.format(site.home))
    site.write("dbt/models/m0.sql", "SELECT 0 AS n")
    for number in range(1, count):
        select = f"SELECT n + 1 AS n FROM {{{{ ref('m{number - 1}') }}}}"
        site.write(f"dbt/models/m{number}.sql", "{{ config(materialized='table') }}" + select)
    site.define("race", DBT_GROUP, ONCE, COSMOS)
    site.start()
    ended, began, called, returned = (
        site.stamps(count, label) for label in ("ended", "began", "called", "returned")
    )
    return {
        "From one model's start to the next's, ms": hop_ms(began),
        "Of that, outside dbt, ms": _gap_ms(returned, called),
        "Of that, between the tasks, ms": _gap_ms(ended, began),
    }


def _gap_ms(ends: list[float], starts: list[float]) -> float:
    pairs = zip(ends[:-1], starts[1:], strict=True)
    return 1000 * statistics.median(start - end for end, start in pairs)


@dataclass(frozen=True)
class Race:
    run: Callable[[System, float], Figures]
    on_celery: bool = False
    libraries: tuple[str, ...] = ()


RACES = {
    **{run.__name__: Race(run) for run in (line, shell, wide, mapped, fleet, idle)},
    "celery-line": Race(line, on_celery=True),
    "celery-wide": Race(wide, on_celery=True),
    "google": Race(google, libraries=("apache-airflow-providers-google",)),
    # dbt-core 1.12 downloads a part of itself from GitHub as it installs.
    "cosmos": Race(cosmos, libraries=("astronomer-cosmos", "dbt-duckdb", "dbt-core<1.12")),
}
