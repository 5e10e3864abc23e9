"""What the `callback` table owed reaches the outbox once, wherever the migration stops."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from flowctl.models.database import Database
from flowctl.models.schema import migration
from flowctl.models.schema.tables import outbox
from tests.system.upgrade.test_from_0_1_0 import STORED, restore

STEPS = [
    "CREATE TABLE outbox",
    "CREATE INDEX ix_outbox",
    "INSERT INTO outbox",
    "DROP TABLE callback",
]


def test_a_migration_that_stops_after_each_step_loses_and_repeats_nothing(tmp_path, home, new_url):
    url = new_url() or f"sqlite:///{tmp_path}/old/flowctl.db"
    restore(tmp_path / "old", url)
    for step in STEPS:

        def stop(conn, cursor, statement, *_, step=step):
            if statement.lstrip().startswith(step):
                if conn.dialect.name == "mysql":  # the worst case: the next statement would
                    cursor.execute("COMMIT")
                raise InterruptedError

        with closing(Database(url)) as db, pytest.raises(InterruptedError):
            sa.event.listen(db.engine, "after_cursor_execute", stop)
            migration.migrate(db)
    with closing(Database(url)) as db:
        migration.migrate(db)
        with db.read() as conn:
            rows = conn.execute(outbox.select().order_by("id")).all()
    owed = STORED["tables"]["callback"]
    assert [row.consumer for row in rows] == ["callback", "mail", "callback"]
    assert [(row.kind, row.cause, row.ti_pk, row.recipients) for row in rows] == [
        (row["event"], row["reason"], row["ti_pk"], row["mail_to"] or "[]") for row in owed
    ]
