"""What a process for each task costs, with nothing else at work: 1,000 forks at scale 1."""

import os
import subprocess
import sys
import tempfile

BARE = "from os import fork"
HOST = """
from flowctl.posix import lone_fork, own_memory
lone_fork.prepare()
from flowctl import compat
from flowctl.host import process, warming
from flowctl.host.tasks import attempt
compat.install()
compat.preload()
warming.warm()
own_memory.gather()
fork, (job, dag) = lone_fork.fork, warming.plain_attempt()
"""
LOOP = """
import gc, os, time
gc.freeze()
began, seconds, faults = time.process_time(), 0, 0
for _ in range({count}):
    if not (child := fork()):
        {work}
        os._exit(0)
    used = os.wait4(child, 0)[2]
    seconds, faults = seconds + used.ru_utime + used.ru_stime, faults + used.ru_minflt
print(1000 * (seconds + time.process_time() - began) / {count}, faults / {count})
"""
KINDS = {
    "bare_python": (BARE, "pass"),
    "host_that_only_exits": (HOST, "pass"),
    "host_with_an_empty_task": (HOST, "attempt.run(job, dag, lambda _: None)"),
}


def measure(scale):
    figures = {}
    with tempfile.TemporaryDirectory() as home:
        for kind, (start, work) in KINDS.items():
            program = start + LOOP.format(count=round(1000 * scale), work=work)
            variables = os.environ | {"FLOWCTL_HOME": home}
            said = subprocess.check_output([sys.executable, "-c", program], env=variables)
            figures[f"{kind}_cpu_ms"], figures[f"{kind}_faults"] = map(float, said.split())
    return figures
