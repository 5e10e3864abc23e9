"""Schedulers that stand by, on each kind of database."""

import signal

import psutil
import pytest

from flowctl.models.transitions import scheduling, services
from flowctl.spec.errors import Unavailable
from tests.support.waiting import wait_for
from tests.system.cluster.rig import Cluster, is_running


def test_a_standby_takes_over_from_a_frozen_and_from_a_killed_leader(tmp_path, new_url):
    with Cluster(tmp_path, new_url(), scheduler__leader_lease=2) as cluster:
        first = cluster.start_scheduler()
        cluster.hold("frozen")
        (runner,) = psutil.Process(first.pid).children()
        second = cluster.start_scheduler()
        cluster.says(f"Standing by: pid {first.pid}")
        wait_for(lambda: not psutil.Process(second.pid).children())  # the runner that it had ready
        # SQLite has one lock for all writers, and nobody can take it from a frozen one.
        with cluster.db.write():
            first.send_signal(signal.SIGSTOP)
            wait_for(lambda: psutil.Process(first.pid).status() == psutil.STATUS_STOPPED)
        cluster.leads(second)
        cluster.open_gate("frozen")
        cluster.succeeds("gated", "frozen")
        cluster.wait_for(lambda: not is_running(runner.pid))  # so it gave back any unsent attempt

        first.send_signal(signal.SIGCONT)
        cluster.says(f"Standing by: pid {second.pid}")
        cluster.hold("killed")
        second.kill()
        cluster.leads(first)
        cluster.open_gate("killed")
        cluster.succeeds("gated", "killed")
        assert len(cluster.marks("start")) == len(cluster.marks("after")) == 2


def test_a_scheduler_that_cannot_start_leaves_no_runner(site):
    site.env["FLOWCTL__CORE__EXECUTOR"] = "no.such.Executor"
    assert site.spawn("scheduler").wait()
    wait_for(lambda: not site.tree())
    assert (site.home / "run").is_dir() and not list(site.home.glob("run/*.lock"))


@pytest.mark.parametrize("new_url", ["postgres", "mariadb"], indirect=True)
def test_a_new_term_begins_only_when_the_old_one_can_no_longer_commit(any_db):
    def take(name):
        return any_db.transact(
            lambda conn: services.take_lease(conn, services.lease(conn), name, 1, False)
        )

    def evict_and_take():
        with any_db.read() as conn:
            services.evict(conn, services.lease(conn), 0)
        return take("new")

    term = take("old")
    any_db.transact(lambda conn: services.renew_lease(conn, term, "old", 1))
    with pytest.raises(Unavailable), any_db.write() as frozen:
        scheduling.check_term(frozen, term)
        services.lease(frozen)  # which sends the check, if it waits
        assert take("new") is None
        assert wait_for(evict_and_take) == term + 1
    with pytest.raises(scheduling.Stale), any_db.write() as conn:
        scheduling.check_term(conn, term)


def test_a_probe_can_count_a_standby_as_alive(site):
    probe = "jobs", "check", "--local"
    assert site.cli(*probe, "--allow-standby", check=False).returncode == 1
    site.db.transact(lambda conn: services.stand_by(conn, "second"))
    assert "stands by" in site.cli(*probe, "--allow-standby").stdout
    assert site.cli(*probe, check=False).returncode == 1
    assert site.cli("jobs", "check", "--hostname=other", "--allow-standby", check=False).returncode
