"""The line and the independent tasks as single scripts: on Luigi, and with no orchestrator."""

import sys
import time
from pathlib import Path

from benchmarks.peers import environments
from benchmarks.peers.races import LINE_TASKS, WIDE, WIDE_TASKS, Figures, of_line
from benchmarks.peers.systems import SLOTS
from benchmarks.rig import Rig, per_second

RACES = ("line", "wide")

HEAD = """
import os, sys, time

HOME = os.environ["FLOWCTL_HOME"]
is_line, count, slots, url = sys.argv[1] == "line", int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]

def stamp():
    with open(HOME + "/stamps", "a") as file:
        file.write(f"task {time.time()}\\n")
"""
# With more than one worker, it forks for each task.
LUIGI = """
import luigi

class Step(luigi.Task):
    number = luigi.IntParameter()

    def requires(self):
        return [Step(self.number - 1)] if is_line and self.number else []

    def output(self):
        return luigi.LocalTarget(f"{HOME}/done-{self.number}")

    def run(self):
        stamp()
        open(self.output().path, "w").close()

steps = [Step(n) for n in range(count)]
luigi.build(steps, local_scheduler=True, workers=slots, log_level="WARNING")
"""
# The least that a process for each task and durable states can cost: no DAG, log or supervisor.
# One commit records the tasks that have ended and those that start, and no exit is waited for.
FLOOR = """
import psycopg2, signal

signal.signal(signal.SIGCHLD, signal.SIG_IGN)
connection = psycopg2.connect(url)
connection.autocommit = True
execute = connection.cursor().execute
execute("CREATE TABLE task AS SELECT n, 'none' AS state FROM generate_series(1, %s) n", [count])
execute("CREATE INDEX ON task (n)")
reading, writing = os.pipe()
started = ended = recorded = 0
while recorded < count:
    last = min(count, ended + (1 if is_line else slots))
    execute(
        "UPDATE task SET state = CASE WHEN n <= %s THEN 'success' ELSE 'running' END"
        " WHERE n > %s AND n <= %s OR n > %s AND n <= %s",
        [ended, recorded, ended, started, last],
    )
    for _ in range(last - started):
        if not os.fork():
            stamp()
            os.write(writing, b".")
            os._exit(0)
    started, recorded = last, ended
    if ended < count:
        ended += len(os.read(reading, slots))
"""
SCRIPTS = {"Luigi": LUIGI, "floor": FLOOR}


def run(race: str, system: str, scale: float, home: Path, url: str) -> Figures:
    count = round(scale * (LINE_TASKS if race == "line" else WIDE_TASKS))
    environment = environments.of_peer(environments.LUIGI) if system == "Luigi" else sys.prefix
    with Rig(home) as site:
        site.program = f"{environment}/bin/python"
        script = site.write("steps.py", HEAD + SCRIPTS[system])
        began = time.time()
        site.cli(script, race, count, SLOTS, url)
        times = site.stamps(count)
    return of_line(times, began) if race == "line" else {WIDE: per_second(times)}
