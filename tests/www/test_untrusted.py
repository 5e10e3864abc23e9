"""Secrets stay hidden and users' text stays text, on every page that a real run leads to."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from flowctl.config.home import examples_folder
from flowctl.host.files.loading import load
from flowctl.logs import log_files
from flowctl.models.queries import tasks
from flowctl.models.queries.runs import RUNS
from tests.support.reading import unlimited
from tests.www.dag_files import MARKUP
from tests.www.visiting import Html, visitor


def crawl(client, start, within):
    """Every page that links lead to, once for each path and tab."""
    pages, pending = {}, list(start)
    while pending:
        address = pending.pop()
        parts = urlsplit(address)
        key = parts.path, tuple(re.findall(r"(?:tab|name|map_index)=[^&]*", parts.query))
        if key not in pages and (address in start or re.match(within, address)):
            reply = client.get(address, follow_redirects=True)
            assert reply.status_code == 200, address
            pages[key] = Html(reply)
            pending += pages[key].values("href", "a")
    return {f"{path}?{'&'.join(query)}": page for (path, query), page in pages.items()}


def test_a_secret_appears_in_no_log_page_or_audit_entry(live):
    admin = visitor(live.app, "admin")
    stored = {"conn_id": "warehouse", "password": "secret-of-connection"}
    admin.send("/connections/edit", stored, extra='{"token": "secret-of-extra", "a": "secret-b"}')
    admin.send("/variables/edit", key="api_token", value="secret-of-variable")
    live.dag("leaky")
    admin.send("/dags/leaky/trigger", {"param.api_key": "secret-of-trigger"}, run_id="r")
    live.finished("leaky", "r")
    task = "/dags/leaky/runs/r/tasks"
    start = ["/dags", "/audit", "/variables", "/connections", "/tasks?dag=leaky"]
    pages = crawl(admin, [*start, f"{task}/leak/xcom?key=found"], "/(dags/leaky|conn|vari)")

    assert [address for address, page in pages.items() if "secret-" in page.source] == []
    for way in "printed", "logged", "child", "split":
        assert pages[f"{task}/leak/log?"].source.count(f"{way} ***") == 5
    assert "RuntimeError: raised *** ***" in pages[f"{task}/leak?"].text
    assert "echo *** *** ***" in pages[f"{task}/template?tab=rendered"].text
    assert pages[f"{task}/leak?tab=xcom"].text.count('"***"') == 5
    assert '"api_key": "***"' in pages["/dags/leaky/runs/r?"].text
    run = "/api/v2/dags/leaky/dagRuns/r"
    leak = f"{run}/taskInstances/leak"
    for path in run, f"{run}/taskInstances", f"{leak}/logs/1", f"{leak}/xcomEntries/found":
        reply = admin.page(path).source
        assert "***" in reply
        assert "secret-" not in reply
    assert "secret-" not in live.output()
    assert "0 matching lines" in admin.page(f"{task}/leak?q=secret-").text


def test_users_text_is_shown_as_text_and_links_are_only_to_the_web(live):
    admin = visitor(live.app, "admin")
    live.dag("markup")
    live.wait_for(live.import_errors)
    admin.send("/dags/markup/trigger", run_id="r", note=MARKUP, conf=f'{{"{MARKUP}": 1}}')
    admin.send("/variables/edit", key=MARKUP, value=MARKUP, description=MARKUP)
    admin.send("/pools/edit", name=MARKUP, slots="1", description=MARKUP)
    live.finished("markup", "r")
    start = ["/dags", "/import-errors", "/audit", "/pools", "/variables", "/assets", "/runs"]
    found = "/dags/markup/runs/r/tasks/shout?map_index=0&tab=log&q=<img"
    pages = crawl(admin, [*start, found], "/(dags/markup|assets|pools|variables)")

    assert sum(MARKUP in page.text for page in pages.values()) > 25
    outside = set()
    for address, page in pages.items():
        if not urlsplit(address).path.endswith("/log"):
            assert "x" not in page.values("src"), address
            assert not page.values("style"), address
            assert all(source.startswith("/static/") for source in page.values("src")), address
            outside |= {link for link in page.values("href") if link[0] not in "/#"}
    assert outside == {f"https://example.com/{name}" for name in ("job", "doc", "c.png")}
    download = admin.get("/dags/markup/runs/r/tasks/shout/log?map_index=0")
    assert download.mimetype == "text/plain"
    assert download.headers["Content-Disposition"].startswith("attachment")


@pytest.fixture
def logged(store):
    """A task's address, and where its log belongs."""
    with store.read() as conn:
        run = RUNS.first(unlimited(conn), {"dag_id": "busy"})
        task = tasks.get(unlimited(conn), run, "step_0")
    path = Path(log_files.path(task.info))
    path.parent.mkdir(parents=True)
    return f"/dags/busy/runs/{run.run_id}/tasks/step_0", path


def test_no_id_or_symlink_leads_a_log_read_outside_the_log_folder(admin, logged, home):
    address, path = logged
    (home / "private.log").write_text("private words")
    path.symlink_to(home / "private.log")
    assert "No log" in admin.page(address).text
    up = "..%2F" * 4
    for trick in "/log", f"/log?try={up}private", f"%2F{up}private/log", "/log?map_index=..":
        reply = admin.get(address + trick)
        assert reply.status_code in (400, 404)
        assert "private words" not in reply.text


def test_no_search_is_a_pattern(admin, logged):
    address, path = logged
    path.write_text("a" * 100_000 + "!\nfound (a+)+$ here\n")
    assert "1 matching line" in admin.page(address, query_string={"q": "(a+)+$"}).text
    for page in "/dags", "/runs", "/tasks", "/assets", "/pools", "/dags/wide/tree":
        for text in "(a+)+$", "%", "%_" * 400, "\0":
            assert "Nothing matches" in admin.page(page, query_string={"q": text}).text


def test_examples_put_no_conf_or_params_into_a_command_or_sql(home):
    checked = 0
    for path in examples_folder().glob("*.py"):
        loaded = load(path, 3)
        assert not loaded.error
        for task in (task for dag in loaded.dags.values() for task in dag.tasks):
            for field in "bash_command", "sql":
                if code := getattr(task, field, None):
                    checked += 1
                    assert not re.search(r"\{\{[^}]*(params|conf)", str(code)), task.task_id
    assert checked
