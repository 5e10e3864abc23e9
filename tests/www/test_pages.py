"""What the pages show of a seeded history, and what that costs."""

import gzip
import re
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from benchmarks import history
from flowctl.actions import Actor, runs, tasks
from flowctl.actions.selection import Selection
from flowctl.models.database import Database
from flowctl.models.queries import home
from flowctl.models.queries.runs import RUNS
from flowctl.models.schema.tables import dag, dag_run
from flowctl.models.transitions import assets, dag_files, services
from flowctl.rules.new_runs import ManualRun
from flowctl.spec.dag import AssetCondition, AssetRef, DagSpec, Schedule, TaskSpec, TimetableSpec
from flowctl.spec.footprint import Footprint
from flowctl.spec.jobs import Parsed
from flowctl.spec.records import AssetUpdate
from flowctl.spec.states import RunState, TaskState
from tests.support.reading import unlimited
from tests.support.site import new_sqlite
from tests.www.visiting import Html, add_users, visitor

ROOT = Actor("root", "cli")
VIEWS = "tree", "graph", "gantt", "duration", "runs", "backfills", "code", "details", "trigger"


def newest(db, dag_id, **where):
    with db.read() as conn:
        return RUNS.first(unlimited(conn), {"dag_id": dag_id, **where}, ["-sort_date"])


def define(db, spec, source=""):
    with db.write() as conn:
        parsed = Parsed(dags=[spec], source=source)
        dag_files.store(conn, f"{spec.dag_id}.py", parsed, Footprint(), 0)


def run_ids(page):
    return [a["href"].rpartition("/")[2] for _, a in page.tags if a.get("class", "")[:4] == "run "]


def test_every_page_works_on_every_database(any_db, seeded_home):
    history.seed(any_db, 0.001)
    add_users(any_db)
    orders = AssetRef(name="orders", uri="s3://orders")
    by_name = Schedule(assets=AssetCondition(op="asset", asset=AssetRef(name="orders")))
    define(any_db, DagSpec(dag_id="maker", tasks=[TaskSpec(task_id="t", outlets=[orders])]))
    define(any_db, DagSpec(dag_id="user", schedule=by_name, paused_at_creation=False))
    any_db.transact(lambda conn: assets.add_event(conn, AssetUpdate(asset=orders)))
    app = seeded_home[1]
    app.extensions["database"] = any_db
    admin, run = visitor(app, "admin"), f"/dags/wide/runs/{newest(any_db, 'wide').run_id}"
    task = f"{run}/tasks/layer_19_task_00"
    expected = {
        "/dags": history.FAILURE,
        "/dags?show=failing&q=WID&tag=team_0": "wide",
        "/dags/wide/tree?state=failed": "layer_19_task_00",
        "/dags/wide/graph": "1 failed",
        "/dags/wide/gantt": "layer_07_task_00",
        "/dags/wide/duration": "Duration of each task",
        "/dags/wide/code": "# wide",
        run: f"failed because task layer_19_task_00 failed: {history.FAILURE}",
        task: history.FAILURE,
        f"{task}?tab=details": "48 MB",
        f"{task}?tab=xcom": "No XComs",
        f"{task}/clear": "1 task will run again",
        "/runs?dag=wide&state=failed": "scheduled__",
        "/tasks?state=failed&q=layer": history.FAILURE,
        "/assets": "maker user just now",
        "/assets/1": "Sent from outside user",
        "/pools": "0 of 128",
        "/workers": "Not running",
        "/users": "Viewer",
    }
    for path, text in expected.items():
        assert text in admin.page(path).text, path
    for view in VIEWS:  # with no runs, and with no tasks either
        admin.page(f"/dags/maker/{view}")
        admin.page(f"/dags/user/{view}")


def test_reasons_give_their_times_in_the_viewers_zone(store, admin):
    noon = TimetableSpec(kind="cron", summary="0 12 * * *", crons=["0 12 * * *"])
    first = datetime(2024, 1, 1, tzinfo=UTC)
    schedule = Schedule(
        timetable=noon, start_date=first, end_date=first.replace(day=3), catchup=True
    )
    define(store, DagSpec(dag_id="late", schedule=schedule, paused_at_creation=True))
    admin.send("/preferences", zone="Asia/Tokyo", theme="dark")
    assert "catch up from 2024-01-01 21:00:00 JST" in admin.page("/dags/late/trigger").text
    admin.send("/dags/late/trigger", logical_date="2024-01-02T09:00")
    run = newest(store, "late")
    with store.write() as conn:
        conn.execute(dag.update().values(is_paused=False))
        conn.execute(dag_run.update().values(run_after=datetime(2124, 1, 1, tzinfo=UTC)))
        services.take_lease(conn, services.lease(conn), "test", 3600, False)
    assert "until 2124-01-01 09:00:00 JST" in admin.page(f"/dags/late/runs/{run.run_id}").text


def test_a_pages_cost_does_not_grow_with_history(app, tmp_path):
    def steps(scale):
        with closing(Database(new_sqlite(tmp_path / str(scale)))) as db:
            history.seed(db, scale)
            add_users(db)
            app.extensions["database"] = db
            admin, run = visitor(app, "admin"), newest(db, "busy")
            counted = {}

            def count():
                counted[path] = counted.get(path, 0) + 1

            with db.read() as conn:
                conn.connection.set_progress_handler(count, 100)
            pages = [f"/dags/busy/{view}" for view in VIEWS]
            task = f"/dags/busy/runs/{run.run_id}/tasks/step_3"
            for path in "/dags", "/runs", "/tasks", *pages, task, f"{task}/clear":
                admin.page(path)
        return counted

    short, long = steps(0.005), steps(0.02)  # the same DAGs, with four times the runs
    assert short["/dags"] > 20
    assert {path: n for path, n in long.items() if n > 1.5 * short.get(path, 0) + 3} == {}


def test_the_home_page_is_small_with_all_that_it_loads(admin):
    def sent(path):
        return admin.get(path, headers={"Accept-Encoding": "gzip"}).data

    page = sent("/dags")
    files = set(re.findall(r'"(/static/[^"]+)"', gzip.decompress(page).decode()))
    [main] = [name for name in files if name.endswith(".js")]
    modules = re.findall(r'from "\./(\w+\.js)"', admin.get(main).text)
    files |= {main.replace("main.js", name) for name in (*modules, "morph.js")}
    assert len(page) + sum(len(sent(name)) for name in files) < 50_000


def test_the_home_page_shows_current_failures_only(store, admin):
    def failing():
        with store.read() as conn:
            pks = list(home.failing(unlimited(conn)).values())
            return {run.dag_id: run.run_id for run in RUNS.rows(unlimited(conn), {"id": pks})}

    assert failing().keys() == {"wide", "pipeline_0000"}  # busy failed too, but not lately
    past = ManualRun(run_id="old", logical_date=datetime(2020, 1, 1, tzinfo=UTC))
    runs.trigger(store, ROOT, "busy", past)
    runs.mark(store, ROOT, "busy", "old", RunState.FAILED)
    runs.trigger(store, ROOT, "wide", ManualRun(run_id="good"))
    runs.mark(store, ROOT, "wide", "good", RunState.SUCCESS)
    assert (failing().get("wide"), failing()["busy"]) == (None, "old")
    assert "marked failed by root" in admin.page("/dags").text


def test_health_and_the_banner_follow_the_scheduler(app, store, admin):
    def seen():
        report = visitor(app).get("/health").json
        return report["scheduler"]["status"], "No scheduler is running" in admin.page("/dags").text

    assert seen() == ("unhealthy", True)
    store.transact(lambda conn: services.take_lease(conn, services.lease(conn), "me", 60, False))
    assert seen() == ("healthy", False)


def test_a_lost_database_is_a_plain_error(app, admin):
    app.extensions["database"] = Database("sqlite:////nowhere/at/all.db")
    assert admin.get("/health").json["metadatabase"] == {"status": "unhealthy"}
    assert "nowhere" not in admin.page("/dags", 503).source


def test_paging_through_the_grid_meets_each_run_once(store, admin):
    moment = datetime.now(UTC) - timedelta(hours=11)
    for number in range(12):  # runs that share a date, across the edge of a page
        runs.trigger(store, ROOT, "busy", ManualRun(run_id=f"tie{number}", run_after=moment))
    with store.read() as conn:
        every = [
            run.run_id for run in RUNS.rows(unlimited(conn), {"dag_id": "busy"}, ["sort_date"])
        ]
    pages = [admin.page("/dags/busy/tree?limit=20")]
    while older := pages[0].link("Older runs"):
        pages.insert(0, admin.page(older))
    assert [name for page in pages for name in run_ids(page)] == every
    for page, following in pairwise(pages):
        assert run_ids(admin.page(page.link("Newer runs"))) == run_ids(following)


def test_the_grid_follows_a_change_to_a_run_that_had_ended(store, admin):
    run = newest(store, "busy")

    def cell():
        page = admin.page("/dags/busy/tree")
        return next(
            a for _, a in page.tags if a.get("href", "").endswith(f"{run.run_id}/tasks/step_1")
        )

    assert cell()["class"] == "success"
    runs.mark(store, ROOT, "busy", run.run_id, RunState.SUCCESS)
    selection = Selection(dag_id="busy", run_id=run.run_id, task_ids=["step_1"])
    tasks.mark(store, ROOT, selection, TaskState.FAILED)
    runs.mark(store, ROOT, "busy", run.run_id, RunState.FAILED)
    assert cell()["class"] == "failed"
    assert cell()["title"].endswith(": failed")


def test_a_run_keeps_its_code_and_its_tasks(store, admin):
    run = newest(store, "busy")
    define(store, DagSpec(dag_id="busy", tasks=[TaskSpec(task_id="fresh")]), "# rewritten")
    assert "# rewritten" in admin.page("/dags/busy/code").text
    assert "# busy" in admin.page("/dags/busy/code", query_string={"run_id": run.run_id}).text
    assert "step_4" in admin.page("/dags/busy/graph").text
    assert "fresh step_0 step_1" in admin.page("/dags/busy/tree").text


def test_a_poll_gets_only_what_changed(store, admin):
    full = admin.page("/dags/wide/tree")
    headers = {"X-Frame": "main", "X-Versions": " ".join(full.values("data-version"))}
    reply = admin.get("/dags/wide/tree", headers=headers)
    assert "layer_00" not in reply.text
    headers["X-Cursor"] = reply.headers["X-Cursor"]
    assert admin.get("/dags/wide/tree", headers=headers).status_code == 204
    tasks.clear(store, ROOT, Selection(dag_id="wide", run_id=newest(store, "wide").run_id))
    assert "waiting" in Html(admin.get("/dags/wide/tree", headers=headers)).values("class", "a")


def test_times_are_in_the_viewers_zone(store, admin):
    date = datetime(2020, 6, 1, 20, tzinfo=UTC)
    runs.trigger(store, ROOT, "busy", ManualRun(run_id="evening", logical_date=date))
    assert (
        "Did you mean 'Asia/Tokyo'"
        in admin.send("/preferences", zone="asia/tokio", theme="dark").text
    )
    admin.send("/preferences", zone="Asia/Tokyo", theme="dark")
    page = admin.page("/runs?since=2020-06-02&until=2020-06-02")
    assert "evening 2020-06-02 05:00:00 manual" in page.text
    assert page.values("data-theme") == ["dark"]


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/dags/bussy/tree", 404, "Did you mean 'busy'?"),
        ("/dags/busy/graph?run_id=nope", 404, "There is no run 'nope'"),
        ("/dags/busy/tree?limit=5000", 400, "from 1 to 100"),
        ("/dags/busy/code?version=9", 404, "has no version 9"),
        ("/dags?page=" + "9" * 5000, 400, "page must be a whole number"),
        ("/runs?since=01/02/2024", 400, "is not a date"),
        ("/assets/99999999999999999999", 404, "no page"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_address_says_what_is_wrong(admin, path, status, text):
    assert text in admin.page(path, status).text


def test_every_control_has_a_name(store, admin):
    run = f"/dags/busy/runs/{newest(store, 'busy').run_id}"
    forms = ["/preferences", "/password", "/dags/busy/backfills/new", f"{run}/tasks/step_1/clear"]
    forms += [f"/{kind}/edit" for kind in ("variables", "connections", "pools", "users")]
    for path in ["/login", "/dags", "/runs", "/tasks", "/audit", run, *forms] + [
        f"/dags/busy/{view}" for view in VIEWS
    ]:
        page = admin.page(path)
        labelled = set(page.values("for"))
        for (before, _), (tag, given) in pairwise(page.tags):
            if tag in ("input", "select", "textarea") and given.get("type") != "hidden":
                assert (
                    before == "label" or given.get("id") in labelled or given.get("aria-label")
                ), given
        for _, opening in re.findall(r"<(a|button)\b([^>]*)>(?:<i[^>]*></i>)?</\1>", page.source):
            assert re.search("aria-label=|title=", opening), (path, opening)
        assert len(page.values("id")) == len(set(page.values("id"))), path
