"""The schema and its migrations, on each database."""

import os
import re
import signal
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from flowctl.config.home import migrations_folder
from flowctl.models.database import Database
from flowctl.models.schema import (
    account_tables,  # noqa: F401
    approval_tables,  # noqa: F401
    asset_tables,  # noqa: F401
    data_tables,  # noqa: F401
    identity_tables,  # noqa: F401
    migration,
    role_tables,  # noqa: F401
    tables,
    team_tables,  # noqa: F401
    watcher_tables,  # noqa: F401
)
from flowctl.models.secrets import variables
from flowctl.models.store import answers
from flowctl.models.transitions import (
    attempts,
    outbox,
    xcoms,
)
from flowctl.spec import requests
from flowctl.spec.dag import Length, TaskSpec
from flowctl.spec.errors import Invalid
from flowctl.spec.records import XCom
from flowctl.spec.store import Ask
from tests.support.site import environment


def differences(db):
    with db.read() as conn:
        options = {"version_table": migration.VERSION_TABLE}
        return compare_metadata(MigrationContext.configure(conn, opts=options), tables.metadata)


def test_the_migrations_build_what_the_models_describe(any_db):
    assert differences(any_db) == []
    revisions = ScriptDirectory(migrations_folder()).walk_revisions()
    assert tuple(each.revision for each in revisions)[::-1] == migration.REVISIONS


KILLED_MIGRATION = """
import itertools, os, sys, sqlalchemy as sa
from flowctl.models import database
from flowctl.models.schema import migration
db, count = database.Database(sys.argv[1]), itertools.count(1)

@sa.event.listens_for(db.engine, "after_cursor_execute")
def die(conn, cursor, statement, *_):
    if statement.lstrip().startswith("CREATE") and next(count) == 12:
        os.kill(os.getpid(), 9)

migration.migrate(db)
"""


def test_a_killed_migration_can_be_run_again(home, new_url):
    url = new_url() or f"sqlite:///{home}/flowctl.db"
    assert (
        subprocess.run([sys.executable, "-c", KILLED_MIGRATION, url]).returncode == -signal.SIGKILL
    )
    with closing(Database(url)) as db:
        migration.migrate(db)
        assert (differences(db), migration.revision(db)) == ([], migration.REVISIONS[-1])
        with db.read() as conn:
            assert len(conn.execute(tables.pool.select()).all()) == 1


def test_a_program_older_than_the_schema_refuses_to_start(any_db):
    with any_db.write() as conn:
        conn.exec_driver_sql(f"UPDATE {migration.VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(Invalid, match=r"schema 9999, from a newer flowctl.*Upgrade flowctl"):
        migration.open_database()


def test_an_airflow_database_is_never_taken_over(home):
    with closing(Database(f"sqlite:///{home}/airflow.db")) as db:
        with db.write() as conn:
            conn.exec_driver_sql("CREATE TABLE dag_run (id INTEGER)")
        for change in migration.migrate, migration.reset:
            with pytest.raises(Invalid, match="belongs to another program"):
                change(db)


def test_sqlite_needs_no_set_up_and_only_its_owner_can_read_it(tmp_path):
    with (
        environment({"FLOWCTL_HOME": str(tmp_path / "new 100%")}),
        closing(migration.open_database()) as db,
    ):
        with db.write() as conn:
            variables.put(conn, "key", "plain-value")
            assert conn.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL
            assert conn.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        for path in (tmp_path / "new 100%").iterdir():
            assert os.stat(path).st_mode & 0o077 == 0, path
        with db.read() as conn:
            assert "plain-value" not in conn.scalar(sa.select(tables.variable.c.value))


def test_values_come_back_as_they_went_in(bench):
    moment = datetime(2024, 3, 1, 12, 0, 0, 123456, tzinfo=timezone(timedelta(hours=5, minutes=30)))
    bench.define("task", "Task", "tâche")
    run = bench.trigger(logical_date=moment)
    large = f'[NaN, {10**30}, "{"x" * 70_000}"]'
    bench.end("task", "failed", reason="nul \0, lone \ud800 and 🦊", xcoms=[XCom("k", large)])
    assert (run.logical_date, run.logical_date.tzinfo) == (moment, UTC)
    assert bench.states() == {"task": "failed", "Task": "running", "tâche": "running"}
    assert bench.tasks()["task"].reason == "nul \ufffd, lone ? and 🦊"
    with bench.db.read() as conn:
        assert xcoms.value(conn, xcoms.Source(run.id, "task", "k")) == large


GROWING = ("dag_run", "task_instance", "attempt", "xcom")


def scans(conn, statement, parameters):
    """The tables that grow with history, and that the statement reads whole."""
    names = "|".join(GROWING)
    if conn.dialect.name == "sqlite":
        plan = conn.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters)
        return re.findall(rf"SCAN ({names})\b", "\n".join(row[-1] for row in plan))
    plan = conn.exec_driver_sql(f"EXPLAIN {statement}", parameters).all()
    if conn.dialect.name == "postgresql":
        return re.findall(rf"Seq Scan on ({names})\b", "\n".join(row[0] for row in plan))
    return [row.table for row in plan if row.table in GROWING and row.type in ("ALL", "index")]


def add_history(bench, count):
    """Copies of the one finished run, so that planners have a reason to use indexes."""
    with bench.db.write() as conn:
        first = {
            name: conn.execute(tables.metadata.tables[name].select()).first()._asdict()
            for name in GROWING
        }
        for name, row in first.items():
            own = [
                {"id": n, "run_pk": n, "ti_pk": n, "run_id": f"r{n}"}
                for n in range(9000, 9000 + count)
            ]
            rows = [row | {key: value for key, value in each.items() if key in row} for each in own]
            conn.execute(tables.metadata.tables[name].insert(), rows)
    with bench.db.read() as conn:
        for name in (
            GROWING if conn.dialect.name != "sqlite" else ()
        ):  # flowctl never analyses SQLite
            conn.exec_driver_sql(f"ANALYZE {'TABLE ' * (conn.dialect.name == 'mysql')}{name}")


def test_no_hot_query_scans_a_table(bench):
    bench.define("old", dag_id="history")
    bench.trigger("history")
    bench.end("old", xcoms=[XCom("k", "1")])
    add_history(bench, 3000)
    statements = {}

    def note(conn, cursor, statement, parameters, context, many):
        if statement.startswith(("SELECT", "UPDATE", "DELETE")):
            statements[statement] = parameters[0] if many else parameters

    mapped = TaskSpec("m", expand=Length("xcom", task_id="a"), depends_on_past=True)
    bench.define("a", mapped, edges="a>m", max_active_runs=1)
    sa.event.listen(bench.db.engine, "before_cursor_execute", note)
    bench.trigger(), bench.advance(seconds=1), bench.trigger()
    bench.end("a", xcoms=[XCom("return_value", "[1, 2]", 2)])
    job = next(iter(bench.running.values()))
    with bench.db.read() as conn:
        answers.answer(
            conn, Ask(requests.PullXComs("d", job.run.run_id, ["a"], "return_value"), job)
        )
        answers.answer(conn, Ask(requests.PullElement("a", "return_value", 1), job))
        answers.answer(conn, Ask(requests.GetItem(mapped.expand), job))
        (
            attempts.held_by(conn, bench.id),
            attempts.launches(conn, [job.attempt_id]),
            outbox.due(conn),
        )
    bench.do(attempts.claim, job.attempt_id, bench.id)
    bench.restart()
    bench.advance(seconds=61)
    bench.end("m[0]"), bench.end("m[1]"), bench.end("a", xcoms=[XCom("return_value", "[1]", 1)])
    sa.event.remove(bench.db.engine, "before_cursor_execute", note)
    assert len(statements) > 20
    with bench.db.read() as conn:
        assert {
            text: found
            for text, values in statements.items()
            if (found := scans(conn, text, values))
        } == {}
