"""Lines of the tasks that people write: 300 of each kind at scale 1. Each figure is a mean hop."""

import contextlib
import json
import textwrap

from benchmarks.rig import ONCE, mean_hop_ms, rig
from tests.support.servers import Postgres

SQL = """
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
def make(name):
    return SQLExecuteQueryOperator(
        task_id=name, conn_id="pg", sql="SELECT {{ ds_nodash }}", pre_execute=lambda _: stamp(KIND)
    )
"""
TASKFLOW = """
def work(value):
    stamp(KIND)
    return {"n": value["n"] + 1}
results = [{"n": 0}]
def make(name):
    results.append(task(work, task_id=name)(results[-1]))
    return results[-1]
"""


def _python(first="pass", last="pass", options=""):
    return f"""
    def work(*given):
        {first}
        stamp(KIND)
        {last}
    def make(name):
        return PythonOperator(task_id=name, python_callable=work, {options})
    """


KINDS = {
    "plain": _python(),
    "taskflow": TASKFLOW,
    "jinja": _python(options="op_args=['{{ macros.ds_add(ds, 1) | upper }}']"),
    "callback": _python(options="on_success_callback=lambda context: None"),
    "failing": _python(last="raise ValueError", options="trigger_rule='all_done'"),
    "opens_with_pandas": _python(first="import pandas"),
    "postgres_query": SQL,
}


def measure(scale):
    count, figures = round(300 * scale), {}
    with contextlib.closing(Postgres()) as postgres:
        server = {"host": "127.0.0.1", "port": postgres.port, "login": "root", "schema": "postgres"}
        connection = json.dumps({"conn_type": "postgres"} | server)
        with rig(env={"FLOWCTL_CONN_PG": connection}) as site:
            site.start_scheduler()
            for kind, text in KINDS.items():
                top = f"KIND = {kind!r}\n{textwrap.dedent(text)}"
                site.define(kind, f"chain(*[make(f't{{n}}') for n in range({count})])", ONCE, top)
                figures[f"{kind}_ms"] = mean_hop_ms(site.stamps(count, kind))
    return figures
