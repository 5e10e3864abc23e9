"""Pages that stay open on a live run, which has 50,000 task instances at scale 1."""

import http.client
import random
import statistics
import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import sqlalchemy as sa

from benchmarks import history
from benchmarks.pages import serving
from flowctl.actions import Actor, users
from flowctl.models.schema.migration import open_database
from flowctl.models.schema.tables import attempt, dag, dag_run, leader, task_instance
from flowctl.www.app import create_app

_ti = task_instance.c
_MOMENTS = "ready_at", "queued_at", "started_at"
POLL = {"X-Frame": "main", "X-Cursor": ""}
RUN = "/dags/live/runs/going"
PAGES = {
    "run": RUN,
    "run_filtered": f"{RUN}?state=running",
    "grid": "/dags/live/tree",
    "grid_unfolded": "/dags/live/tree?toggle=each",
    "graph": "/dags/live/graph",
    "gantt": "/dags/live/gantt",
    "durations": "/dags/live/duration",
    "mapped_task": f"{RUN}/tasks/each",
    "instance": f"{RUN}/tasks/each?map_index=7",
    "waiting_task": f"{RUN}/tasks/total",
    "home": "/dags",
}


def add_live_run(db, count):
    """A mapped task between two others. Half of its instances have ended, and 32 are running."""
    began = datetime.now(UTC) - timedelta(hours=1)
    spec = history.spec_of(
        "live", ["list", "each", "total"], {"list": ["each"], "each": ["total"]}, "team_0"
    )
    with db.write() as conn:
        [run] = history.runs_of(conn, spec, 1, began, salt=1)
        run |= {"run_id": "going", "state": "running", "end_date": None}
        pk = conn.execute(dag_run.insert(), run).inserted_primary_key[0]

        def instance(task_id, index, state):
            start = began + timedelta(milliseconds=10 * index)
            has_begun = state in ("success", "running")
            return history.PLACED | {
                "run_pk": pk,
                "dag_pk": run["dag_pk"],
                "task_id": task_id,
                "map_index": index,
                "state": state,
                "reason": "waiting for a slot" if state == "scheduled" else None,
                "start_date": start if has_begun else None,
                "end_date": start + timedelta(seconds=1) if state == "success" else None,
                "updated_at": start,
            }

        states = ["success"] * (count // 2) + ["running"] * 32
        states += ["scheduled"] * (count - len(states))
        rows = [instance("list", -1, "success"), instance("total", -1, None)]
        rows += [instance("each", index, state) for index, state in enumerate(states)]
        conn.execute(task_instance.insert(), rows)
        begun = sa.select(
            _ti.id.label("attempt"),
            *_ti["id", "try_number", "end_date"],
            _ti.state == "running",
            sa.literal(run["version_pk"]),
            *(_ti.start_date.label(name) for name in _MOMENTS),
        )
        names = "id", "ti_pk", "try_number", "ended_at", "is_live", "version_pk", *_MOMENTS
        conn.execute(attempt.insert().from_select(names, begun.where(_ti.start_date.is_not(None))))
        conn.execute(dag.update().values(is_paused=False))
        conn.execute(leader.update().values(expires=time.time() + 3600))


def _move_on(db):
    """The next instance ends, so that no poll finds its page unchanged."""
    with db.write() as conn:
        first = conn.scalar(sa.select(sa.func.min(_ti.id)).where(_ti.state == "scheduled"))
        ended = {"state": "success", "end_date": datetime.now(UTC)}
        conn.execute(task_instance.update().where(_ti.id == first).values(ended))


def poll_ms(db, client, path):
    """CPU time for a lone page. It is a mean, so that polls which count the run again weigh in."""
    costs = []
    for _ in range(7):
        _move_on(db)
        began = time.thread_time()
        assert client.get(path, headers=POLL).status_code == 200, path
        costs.append(time.thread_time() - began)
        time.sleep(0.5)
    return 1000 * statistics.mean(costs[1:])


def _get(address, path, headers):
    with closing(http.client.HTTPConnection(urlsplit(address).netloc)) as connection:
        began = time.monotonic()
        connection.request("GET", path, headers=headers)
        reply = connection.getresponse()
        reply.read()
        assert reply.status < 500 or path == "/health"
        return time.monotonic() - began, float(reply.headers.get("Retry-After", 0))


def _beside_open_pages(address, cookie, count):
    """Each polls the run's page at the pace that frames.js keeps."""
    closed, served = threading.Event(), []

    def page():
        pause = random.uniform(0, 2)
        while not closed.wait(pause):
            took, later = _get(address, RUN, POLL | cookie)
            served.append(not later)
            pause = max(0.5, 3 * took, later * random.uniform(0.5, 1.5))

    pages = [threading.Thread(target=page) for _ in range(count)]
    for each in pages:
        each.start()
    time.sleep(3)
    served.clear()
    began, health, clicks = time.monotonic(), [], []
    for _ in range(40):
        health.append(_get(address, "/health", {})[0])
        clicks.append(_get(address, "/runs", cookie)[0])
        time.sleep(0.2)
    between = count * (time.monotonic() - began) / sum(served)
    closed.set()
    for each in pages:
        each.join()
    return {
        "crowded_health_ms": 1000 * statistics.median(health),
        "crowded_slowest_health_ms": 1000 * max(health),
        "crowded_other_page_ms": 1000 * statistics.median(clicks),
        "crowded_seconds_between_updates": between,
    }


def logged_in(db):
    users.create(db, Actor("benchmark", "cli"), "timer", "timer", users.Role.ADMIN)
    client = create_app(db).test_client()
    client.post("/login", data={"username": "timer", "password": "timer"})
    return client


def measure(scale):
    with history.scratch_home(), closing(open_database()) as db:
        add_live_run(db, round(50_000 * scale))
        client = logged_in(db)
        found = {f"{name}_poll_cpu_ms": poll_ms(db, client, path) for name, path in PAGES.items()}
        cookie = {"Cookie": f"flowctl_session={client.get_cookie('flowctl_session').value}"}
        with serving() as address:
            return found | _beside_open_pages(address, cookie, round(200 * scale))
