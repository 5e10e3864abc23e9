"""One large DAG: 10,000 tasks at scale 1."""

import time

from benchmarks.rig import ONCE, hop_ms, per_second, rig

LINE = "chain(*[python(f't{{n}}') for n in range({})])"
SHELL = """
command = 'echo task $EPOCHREALTIME >> $FLOWCTL_HOME/stamps'
chain(*[BashOperator(task_id=f't{{n}}', bash_command=command) for n in range({})])
"""
WIDE = "[python(f't{{n}}') for n in range({})]"
MAPPED = "task(lambda n: stamp(), task_id='m').expand(n=task(lambda: [*range({})], task_id='s')())"
DAYS_AGO = "from airflow.utils.dates import days_ago\nSINCE = days_ago(2)"


def _run(body, count, top=""):
    with rig() as site:
        site.define("large", body, ONCE, top)
        began = time.time()
        site.start_scheduler()
        site.stamps(count * 9 // 10)
        memory = site.memory_mb()
        times = site.stamps(count)
        return times, times[0] - began, memory


def measure(scale):
    count = round(10_000 * scale)
    line, first, memory = _run(LINE.format(count), count)
    return {
        "python_hop_ms": hop_ms(line),
        "start_to_first_task_s": first,
        "memory_mb": memory,
        "days_ago_hop_ms": hop_ms(_run(LINE.format(count), count, DAYS_AGO)[0]),
        "bash_hop_ms": hop_ms(_run(SHELL.format(count // 10), count // 10)[0]),
        "wide_tasks_per_s": per_second(_run(WIDE.format(count), count)[0]),
        "mapped_tasks_per_s": per_second(_run(MAPPED.format(count), count)[0]),
    }
