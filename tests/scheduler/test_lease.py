"""A leader keeps its lease while it sends statements, and loses it when it hangs."""

from contextlib import closing, suppress
from types import SimpleNamespace

import pytest

from flowctl.models.database import Database
from flowctl.models.schema.tables import leader
from flowctl.models.transitions import scheduling, services
from flowctl.scheduler import lease as leases


@pytest.fixture
def scene(any_db, monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(leases, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    with closing(Database(any_db.url.render_as_string(False))) as db:
        lease, standby = (leases.Lease(each, backfills_only=False) for each in (db, any_db))

        def seen():
            with any_db.read() as conn:
                return services.lease(conn)

        def run_out():
            with any_db.write() as conn:
                conn.execute(leader.update().values(renewed=1, expires=7))
            clock.seconds += 7

        def challenge():
            return standby.take(seen(), "standby")

        assert lease.take(seen(), "leader")
        yield SimpleNamespace(db=db, lease=lease, seen=seen, run_out=run_out, challenge=challenge)


@pytest.mark.parametrize("way", ["read", "write"])
def test_any_statement_renews_a_lease_that_is_due(scene, way):
    scene.run_out()
    with getattr(scene.db, way)() as conn:
        assert list(scheduling.pools(conn)) == ["default_pool"]
    assert not scene.seen().expired
    assert not any(scene.challenge() for _ in range(3))


def test_a_leader_whose_long_transaction_is_undone_has_a_moment_to_renew(scene):
    scene.run_out()
    with suppress(scheduling.Stale), scene.db.write() as conn:
        scheduling.pools(conn)
        raise scheduling.Stale
    assert not scene.challenge()
    assert scene.lease.keep()
    assert not scene.challenge()
    assert scene.seen().term == 1


def test_a_leader_that_hangs_loses_the_lease_and_cannot_win_it_back_by_working(scene):
    scene.run_out()
    assert [scene.challenge(), scene.challenge()] == [False, True]
    with scene.db.read() as conn:
        scheduling.pools(conn)
    assert not scene.lease.keep()
    assert (scene.seen().term, scene.seen().holder) == (2, "standby")


def test_a_lease_that_is_given_up_is_taken_at_once(scene):
    scene.lease.give_up()
    assert scene.challenge()
