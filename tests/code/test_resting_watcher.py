"""A watcher that has stopped scanning still acts on each kind of change."""

import asyncio
from contextlib import closing

from flowctl.code import command_hosts, idle, settling, watcher
from flowctl.code.parser import Parser
from flowctl.models.schema.tables import dag, dag_file
from flowctl.models.secrets import variables
from flowctl.models.transitions import dag_files
from flowctl.models.transitions.code import snapshots
from flowctl.rules import half_written

FILE = """
from airflow.sdk import DAG, Variable
dag = DAG("d", description={text!r} + Variable.get("word", ""))
"""


def test_it_wakes_for_each_change(site, monkeypatch):
    monkeypatch.setattr(idle, "_mounts", lambda: {"/": "ext4"})
    monkeypatch.setattr(idle, "_SHORTEST", 300)  # no scan behind the events comes to its aid
    monkeypatch.setattr(watcher, "_SCAN_EVERY", 0.03)
    monkeypatch.setattr(watcher, "_SNAPSHOT_EVERY", 0.03)
    monkeypatch.setattr(watcher, "_SURVEY_SHARE", 1)
    monkeypatch.setattr(settling, "MOMENT", 0.03)
    monkeypatch.setattr(half_written, "MOMENT", 0.03)
    site.write_dag("a", FILE.format(text="first"))
    (site.dags / "helper.py").symlink_to(site.write("dags/.hidden/helper.py", "ONE = 1"))

    def stored():
        rows = site.rows(dag.select().join(dag_file, dag_file.c.path == dag.c.path))
        return [(row.path, row.description) for row in rows if not row.is_stale]

    def helper_size():
        with site.db.read() as conn:
            head = snapshots.newest(conn, "dags-folder")
            return snapshots.files(conn, "dags-folder", head.id)["dags/helper.py"].size

    def change_all(watching):
        def after_a_rest(change, expected, seen=stored):
            site.wait_for(lambda: watching._idle)
            change()
            site.wait_for(lambda: seen() == expected)

        write = site.db.transact
        after_a_rest(lambda: site.write_dag("a", FILE.format(text="next")), [("a.py", "next")])
        after_a_rest(lambda: (site.dags / "a.py").rename(site.dags / "b.py"), [("b.py", "next")])
        read = [("b.py", "next!")]
        after_a_rest(lambda: write(lambda conn: variables.put(conn, "word", "!")), read)
        after_a_rest(lambda: write(lambda conn: dag_files.read_again(conn, "b.py")), read)
        after_a_rest(lambda: site.write("dags/.hidden/helper.py", "ONE = 100"), 9, helper_size)

    async def work():
        async with command_hosts._hosts(site.db) as (hosts, _):
            with closing(watcher.Watcher(site.db, Parser(hosts))) as watching:
                serving = asyncio.create_task(watching.serve(lambda: None))
                await asyncio.to_thread(change_all, watching)
                serving.cancel()

    with site.inside():
        asyncio.run(work())


def test_a_costly_survey_is_repeated_at_once_only_a_few_times(site, monkeypatch):
    surveys, real = [], watcher.Survey
    monkeypatch.setattr(watcher, "Survey", lambda events: surveys.append(1) or real(events))
    monkeypatch.setattr(watcher, "_SCAN_EVERY", 0)
    monkeypatch.setattr(watcher, "_SURVEY_SHARE", 1e-9)

    async def work():
        with closing(watcher.Watcher(site.db, None)) as watching:
            for _ in range(10):
                await watching._scan()

    with site.inside():
        asyncio.run(work())
    assert len(surveys) == 3
