"""One scheduler on PostgreSQL, with a large installation's DAGs, deferred tasks and history.

At scale 1 there are 10,000 DAGs, 100,000 deferred tasks and ten million task instances that have
ended. That takes about ten minutes, and 10 GB of disk.
"""

import contextlib
import statistics
import tempfile
import time

import sqlalchemy as sa

from benchmarks import deferred, history, live_pages
from benchmarks.rig import HEAD, Rig, hop_ms
from flowctl.models.schema.tables import dag
from tests.support import servers

PER_FILE = 10
RUNS_EACH = 100
LINE = 100
# Each has a timer for its next run, which does not come while it is measured.
PIPELINES = """
for number in range({first}, {first} + {count}):
    daily = f"{{number % 60}} {{number % 24}} * * *"
    with DAG(f"pipeline_{{number:05}}", schedule=daily, start_date=datetime(2100, 1, 1)):
        chain(*[python(name) for name in {steps}])
"""
RUNS = f"""
INSERT INTO dag_run (dag_pk, version_pk, run_id, run_type, state, revision, clear_number, conf,
    logical_date, data_interval_start, data_interval_end, run_after, sort_date,
    queued_at, start_date, end_date, updated_at)
SELECT id, version_pk, 'scheduled__' || day::date, 'scheduled',
    CASE WHEN mod(id + age, 41) = 0 THEN 'failed' ELSE 'success' END, 0, 0, '{{}}',
    day, day, day, day, day, day, day, day + '1 minute', day + '1 minute'
FROM dag, generate_series(1, {RUNS_EACH}) age,
    LATERAL (SELECT date_trunc('day', now()) - age * interval '1 day' + id * interval '1 s') _(day)
WHERE starts_with(dag_id, 'pipeline_') ORDER BY day
"""
INSTANCES = f"""
INSERT INTO task_instance (run_pk, dag_pk, task_id, map_index, state, reason, try_number, max_tries,
    attempt_pk, pool, pool_slots, queue, operator, sla_missed,
    ready_at, start_date, end_date, updated_at)
SELECT id, dag_pk, 'step_' || step, -1, CASE WHEN step = 9 THEN state ELSE 'success' END,
    CASE WHEN step = 9 AND state = 'failed' THEN '{history.FAILURE}' END, 1, 0,
    0, 'default_pool', 1, 'default', 'PythonOperator', false,
    start_date, start_date, end_date, end_date
FROM dag_run, generate_series(0, 9) step WHERE end_date IS NOT NULL
"""
ATTEMPTS = """
INSERT INTO attempt (id, ti_pk, try_number, is_live, holds_slot, state, reason, hostname,
    ready_at, queued_at, started_at, ended_at)
SELECT id, id, 1, false, true, state, reason, 'worker-1', ready_at, ready_at, start_date, end_date
FROM task_instance WHERE state IN ('success', 'failed')
"""
INDEXES = """
SELECT indexname, indexdef FROM pg_indexes
WHERE tablename IN ('task_instance', 'attempt') AND starts_with(indexname, 'ix_')
"""


def add_dags(site, count):
    for first in range(0, count, PER_FILE):
        body = PIPELINES.format(first=first, count=PER_FILE, steps=history.STEPS)
        site.write_dag(f"pipelines_{first:05}", HEAD + body)
    site.define("line", f"chain(*[python(f't{{n}}') for n in range({LINE})])", "schedule=None")
    site.start_scheduler()
    stored = sa.select(sa.func.count()).select_from(dag)
    site.wait_for(lambda: site.rows(stored)[0][0] >= count + 3, patience=600)
    site.kill_all()


def history_statements(site):
    """The server makes the rows itself, and the indexes afterwards, which is much quicker."""
    indexes = site.rows(sa.text(INDEXES))
    drops = [f"DROP INDEX {name}" for name, _ in indexes]
    return [*drops, RUNS, INSTANCES, ATTEMPTS, *(sql for _, sql in indexes), "VACUUM ANALYZE"]


def execute(site, statement):
    engine = sa.create_engine(site.db.engine.url, isolation_level="AUTOCOMMIT")
    with engine.connect() as conn:
        conn.exec_driver_sql("SET session_replication_role = replica")  # checks no foreign key
        conn.exec_driver_sql(statement)
    engine.dispose()


def _stamped(site, label):
    path = site.home / "stamps"
    return path.read_text().split().count(label) if path.exists() else 0


def _line_hop_ms(site):
    before = _stamped(site, "task")
    site.trigger("line")
    return hop_ms(site.stamps(before + LINE)[before:])


def new_leader(site):
    """A run has been triggered since the last leader died. The new one also reads every file."""
    before = _stamped(site, "prompt")
    site.trigger("prompt")
    began = time.time()
    site.start_scheduler()
    figures = {"new_leader_first_task_s": site.stamps(before + 1, "prompt")[-1] - began}
    figures["hop_while_loading_ms"] = _line_hop_ms(site)
    while site.cpu_percent(2) > 20:
        assert time.time() < began + 600, site.output()[-2000:]
    return figures | {"seconds_until_at_rest": time.time() - began - 2}


def at_rest(site, seconds):
    """A minute holds one sweep."""
    return {
        "idle_cpu_percent": site.cpu_percent(seconds),
        "memory_mb": site.memory_mb(),
        "hop_ms": _line_hop_ms(site),
        "trigger_to_task_ms": site.promptness_ms(),
    }


def _median_seconds(work):
    spans = []
    for _ in range(3):
        began = time.monotonic()
        work()
        spans.append(time.monotonic() - began)
    return statistics.median(spans)


def interfaces(site):
    with site.inside():
        client = live_pages.logged_in(site.db)
        home = _median_seconds(lambda: client.get("/dags"))
    listing = _median_seconds(lambda: site.cli("dags", "list"))
    return {"home_page_ms": 1000 * home, "dags_list_s": listing}


def measure(scale):
    with (
        contextlib.closing(servers.Postgres()) as server,
        tempfile.TemporaryDirectory() as home,
        Rig(home, server.new_database()) as site,
    ):
        deferred.defer_one_run(site)
        add_dags(site, round(10_000 * scale))
        deferred.copy_run(site, round(100_000 * scale) // deferred.PER_RUN - 1)
        for statement in history_statements(site):
            execute(site, statement)
        return new_leader(site) | at_rest(site, 60) | interfaces(site)
