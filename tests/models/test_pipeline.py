"""On PostgreSQL, writes wait for the next statement, and the usual statements are prepared."""

from contextlib import nullcontext
from datetime import datetime, timedelta, timezone

import pytest
import sqlalchemy as sa

from flowctl.models.database import Duplicate, pipeline_of
from flowctl.models.driver_errors import Stale
from flowctl.models.postgres import pipeline
from flowctl.models.postgres.marks import often
from flowctl.models.row_writes import Insert, Update
from flowctl.models.schema.tables import inbox, task_instance
from flowctl.spec.errors import DatabaseFault
from tests.support.statements import requests

pytestmark = pytest.mark.parametrize("new_url", ["postgres"], indirect=True)

ADD, CHANGE = Insert(inbox), Update(inbox, inbox.c.ref == sa.bindparam("was"))
REFS = often(sa.select(inbox.c.ref).where(inbox.c.kind.like("r%")).order_by(inbox.c.id))


def add(conn, *pks):
    ADD.send(conn, [{"id": pk, "kind": "run", "ref": pk} for pk in pks])


def refs(db):
    with db.read() as conn:
        return conn.scalars(REFS).all()


def test_a_transaction_is_one_request_and_a_read_in_it_sees_what_waited(any_db):
    with requests() as sent, any_db.write() as conn:
        del sent[:]
        add(conn, 1, 2)
        CHANGE.send(conn, [{"pk": 2, "was": 2, "ref": 5}])
    assert len(sent) == 1
    with any_db.write() as conn:
        add(conn, 3)
        assert conn.scalars(REFS).all() == [1, 5, 3]


def test_outside_a_transaction_nothing_waits(any_db):
    with any_db.read() as conn:
        add(conn, 1)
        assert refs(any_db) == [1]


def stale(conn):
    CHANGE.send(conn, [{"pk": 1, "was": 1, "ref": 7}, {"pk": 2, "was": 0, "ref": 7}])


def stale_before_many(conn):
    stale(conn)
    conn.execute(inbox.delete().where(inbox.c.id == sa.bindparam("pk")), [{"pk": 1}, {"pk": 2}])


@pytest.mark.parametrize(
    "fault, error",
    [
        (stale, Stale),
        (stale_before_many, Stale),
        (lambda conn: add(conn, 1), Duplicate),
        (lambda conn: 1 / 0, ZeroDivisionError),
    ],
)
def test_after_a_failure_nothing_is_left_and_the_connection_works(any_db, fault, error):
    for _ in range(2):
        with pytest.raises(error), any_db.write() as conn:
            add(conn, 1, 2)
            fault(conn)
        assert refs(any_db) == []
    with any_db.write() as conn:
        add(conn, 1)
        CHANGE.send(conn, [{"pk": 1, "was": 1, "ref": 4}])
    assert refs(any_db) == [4]


def test_behind_a_pooler_nothing_is_left_in_the_session(any_db):
    with any_db.write() as conn:
        pipeline_of(conn).is_pooled = True
        add(conn, 1)
        CHANGE.send(conn, [{"pk": 1, "was": 1, "ref": 4}])
        assert conn.scalars(REFS).all() == [4]
        assert not conn.exec_driver_sql("SELECT name FROM pg_prepared_statements").all()


def test_a_time_is_stored_as_utc_whatever_the_sessions_zone(bench):
    bench.define("a")
    bench.trigger()
    moment = datetime(2024, 6, 1, 3, 4, 5, 6, timezone(timedelta(hours=-7)))
    with bench.db.write() as conn:
        conn.exec_driver_sql("SET LOCAL TimeZone = 'Asia/Kolkata'")
        Update(task_instance).send(conn, [{"pk": bench.tasks()["a"].id, "wake_at": moment}])
    assert bench.tasks()["a"].wake_at == moment


@pytest.mark.parametrize("count", [1, 100])
def test_a_plan_for_a_small_table_is_not_kept_once_it_has_grown(any_db, monkeypatch, count):
    def change(conn, count):
        CHANGE.send(conn, [{"pk": pk, "was": pk, "ref": pk} for pk in range(1, count + 1)])

    scans = sa.text("SELECT pg_stat_get_xact_numscans('inbox'::regclass)")
    with any_db.write() as conn:
        add(conn, 1)
        conn.exec_driver_sql("ANALYZE inbox")
        for _ in range(8):
            change(conn, 1)
        add(conn, *range(2, 5000))
        before = conn.scalar(scans)
        monkeypatch.setattr(pipeline, "_PLAN_SECONDS", -1 if count == 1 else 60)
        change(conn, count)
        assert conn.scalar(scans) == before


def test_a_session_that_loses_its_prepared_statements_costs_one_error(any_db):
    assert refs(any_db) == []
    with any_db.read() as conn:
        is_prepared = not pipeline_of(conn).is_pooled
        conn.exec_driver_sql("DEALLOCATE ALL")
    with pytest.raises(DatabaseFault) if is_prepared else nullcontext():
        refs(any_db)
    assert refs(any_db) == []


def test_a_value_that_the_driver_refuses_costs_the_transaction_nothing(any_db):
    with any_db.write() as conn:
        add(conn, 1)
        with pytest.raises(ValueError, match="NUL"):
            conn.exec_driver_sql("SELECT %s", ("\0",))
        add(conn, 2)
        assert refs(any_db) == []
    assert refs(any_db) == [1, 2]
