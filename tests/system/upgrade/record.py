"""Records what a release stores: `python -m tests.system.upgrade.record PROGRAM OUT.json`."""

import json
import re
import shutil
import socket
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support import site as sites
from tests.support.servers import free_port

WAITING = {
    "deferred": "deferred",
    "load[2]": "scheduled",
    "password": "success",
    "rescheduled": "up_for_reschedule",
    "retried": "up_for_retry",
    "running": "running",
}


def select(home, query):
    with closing(sqlite3.connect(home / "flowctl.db")) as conn:
        conn.row_factory = sqlite3.Row
        return [dict(row) for row in conn.execute(query)]


def is_ready(home):
    tasks = select(home, "SELECT task_id, map_index, state FROM task_instance")
    found = {(t["task_id"] + f"[{t['map_index']}]" * (t["map_index"] >= 0)): t for t in tasks}
    ended = select(home, "SELECT id FROM dag_run WHERE state = 'success'")
    waiting = all(found.get(k, {}).get("state") == v for k, v in WAITING.items())
    owed = select(home, "SELECT id FROM callback WHERE failures > 0 OR runner_id IS NOT NULL")
    return len(ended) == 3 and waiting and len(owed) == 3


def play(site):
    shutil.copytree(Path(__file__).with_name("dags"), site.dags, dirs_exist_ok=True)
    site.cli("variables", "set", "gate", "shut")
    site.cli("pools", "set", "narrow", 0, "closed for now")
    site.cli("connections", "add", "warehouse", "--conn-uri", "mysql://etl:s3cret-pw@127.0.0.1")
    site.cli("users", "create", "-u", "viewer", "-r", "Viewer", "-p", "a long password")
    site.cli("dags", "trigger", "unfinished", "-r", "first", "-c", '{"rows": 5}')
    site.cli("dags", "trigger", "alerting", "-r", "first")
    site.start_scheduler()
    sites.wait_for(lambda: is_ready(site.home))
    site.kill_all()
    site.cli("dags", "trigger", "history", "-r", "deleted")
    site.cli("dags", "delete-run", "history", "deleted", "--yes")


def main(program, out):
    sites.FLOWCTL = program
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        down = {"smtp__smtp_host": "127.0.0.1", "smtp__smtp_port": free_port()}
        with sites.Site(home, f"sqlite:///{home}/flowctl.db", migrate=False, **down) as site:
            play(site)
        names = [
            row["name"]
            for row in select(home, "SELECT name FROM sqlite_master WHERE type = 'table'")
        ]
        files = [home / "fernet.key", *sorted(home.glob("logs/**/*.log"))]
        stored = {
            "tables": {name: select(home, f"SELECT * FROM {name}") for name in names},
            "files": {str(path.relative_to(home)): path.read_text() for path in files},
        }
    text = json.dumps(stored, indent=0).replace(folder, "/home/flowctl")
    Path(out).write_text(re.sub(rf"\b{socket.gethostname()}\b", "old-host", text) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
