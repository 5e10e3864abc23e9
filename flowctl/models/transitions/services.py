"""Who is alive: the leading scheduler's lease, and the runners' heartbeats."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from flowctl.config import settings
from flowctl.models.columns import MYSQL, Clock, now
from flowctl.models.database import Conn, Database, Row
from flowctl.models.postgres.marks import often
from flowctl.models.schema.tables import leader, runner
from flowctl.models.transitions import alert_events, outbox
from flowctl.spec.errors import Invalid

_HEARTBEAT = often(
    runner.update().where(runner.c.id == sa.bindparam("runner")).values(renewed=Clock())
)
_LEASE = sa.select(
    leader,
    (Clock() - leader.c.renewed).label("silence"),
    (leader.c.expires < Clock()).label("expired"),
)
_RENEW = leader.update().where(
    leader.c.term == sa.bindparam("own_term"), leader.c.holder == sa.bindparam("own_name")
)
_GIVE_UP = _RENEW.values(renewed=Clock(), expires=0)
_EXTEND = _RENEW.values(renewed=Clock(), expires=Clock() + sa.bindparam("seconds", type_=sa.Double))
_RUNNERS = sa.select(runner, (Clock() - runner.c.renewed).label("silence")).order_by(
    runner.c.started_at
)
_SCHEDULERS = sa.select(runner.c.id).where(sa.func.coalesce(runner.c.concurrency, 0) == 0)
# Each of the leader's transactions locks its row, which tells its sessions from all others.
_END_IDLE_HOLDERS = sa.text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE relation = CAST('leader' AS regclass) AND database = datid
    AND datname = current_database() AND usename = current_user
    AND mode IN ('RowShareLock', 'RowExclusiveLock') AND state = 'idle in transaction'
    AND state_change < clock_timestamp() - make_interval(secs => :seconds)
""")
# MySQL shows row locks only to an administrator, so there the leader names its session.
_NAME_SESSION = sa.text("SELECT CASE WHEN is_free_lock(:name) THEN get_lock(:name, 0) END")
_IDLE_SESSION = sa.text("""
    SELECT id FROM information_schema.processlist
    WHERE id = is_used_lock(:name) AND command = 'Sleep' AND time >= :seconds
""")


def lease_seconds(setting: str) -> float:
    """`leader_lease` or `runner_lease`."""
    seconds = settings.current().seconds("scheduler", setting)
    if seconds < 1:
        raise Invalid(f"[scheduler] {setting} must be at least 1 second, not {seconds:g}.")
    return seconds


def lease(conn: Conn) -> Row:
    """The leader's row, with `expired` and the seconds of `silence` since it last made progress."""
    return conn.execute(_LEASE).one()


def lease_end(conn: Conn) -> float | None:
    """None if no scheduler holds it. This can be asked of any version of the schema."""
    end: float | None = conn.scalar(sa.select(leader.c.expires).where(leader.c.expires > Clock()))
    return end


def lock_lease(conn: Conn) -> bool:
    """False if the leader is in a transaction. On SQLite, that has been waited for."""
    return conn.scalar(sa.select(leader.c.id).with_for_update(skip_locked=True)) is not None


def take_lease(
    conn: Conn, seen: Row, holder: str, seconds: float, backfills_only: bool
) -> int | None:
    """The new term. None if the lease has changed since it was `seen`, or its holder is writing."""
    if not lock_lease(conn):
        return None
    values = {
        "term": seen.term + 1,
        "holder": holder,
        "backfills_only": backfills_only,
        "dags_folder": str(settings.current().dags_folder),
        "hostname": socket.gethostname(),
        "pid": os.getpid(),
        "renewed": Clock(),
        "expires": Clock() + seconds,
    }
    same = (leader.c.term == seen.term) & (leader.c.renewed < seen.renewed + 0.001)
    taken = conn.execute(leader.update().where(same).values(values)).rowcount
    if taken and seen.expires and not seen.backfills_only and seen.holder != holder:
        key, who = scheduler_names(seen)
        heir = f"pid {os.getpid()} on {socket.gethostname()}"
        alert_events.lost(conn, key, f"{who} went silent, and {heir} has taken over.")
    return int(seen.term + 1) if taken else None


def scheduler_names(lease: Row) -> tuple[str, str]:
    """Of a lease's holder: the key under which its loss is told, and its name in a sentence."""
    return f"scheduler {lease.term}", f"The scheduler on {lease.hostname} (pid {lease.pid})"


def evict(conn: Conn, seen: Row, idle_seconds: float) -> None:
    """Close the session of a leader that froze inside a transaction, and so free its locks."""
    if conn.dialect.name == "postgresql":
        conn.execute(_END_IDLE_HOLDERS, {"seconds": idle_seconds})
    elif conn.dialect.name in MYSQL and seen.holder:
        session = conn.scalar(_IDLE_SESSION, {"name": seen.holder, "seconds": idle_seconds})
        if session:
            conn.exec_driver_sql(f"KILL {int(session)}")


def renew_lease(conn: Conn, term: int, holder: str, seconds: float) -> bool:
    """No seconds gives the lease up."""
    if conn.dialect.name in MYSQL:
        conn.execute(_NAME_SESSION, {"name": holder})
    mine = {"own_term": term, "own_name": holder}
    if not seconds:
        return bool(conn.execute(_GIVE_UP, mine).rowcount)
    return bool(conn.execute(_EXTEND, mine | {"seconds": seconds}).rowcount)


def before_each_statement(db: Database, call: Callable[[Conn], None]) -> None:
    # The dialect's events. Any one of the connection's would slow every statement.
    for event in "do_execute", "do_executemany":
        sa.event.listen(db.engine, event, lambda *args: call(args[-1].root_connection))


def may_write(conn: Conn) -> bool:
    """Whether one statement can be sent as things stand. SQLite's must hold the writers' lock."""
    driver: Any = conn.connection.dbapi_connection
    return conn.dialect.name != "sqlite" or bool(driver.in_transaction)


def register(
    conn: Conn,
    runner_id: str,
    pid: int,
    queues: list[str] | None = None,
    concurrency: int | None = None,
    hostname: str | None = None,
) -> None:
    if not heartbeat(conn, runner_id):
        values = {
            "id": runner_id,
            "hostname": hostname or socket.gethostname(),
            "pid": pid,
            "queues": queues and json.dumps(queues),
            "concurrency": concurrency,
            "started_at": now(),
            "renewed": Clock(),
        }
        conn.execute(runner.insert().values(values))


def stand_by(conn: Conn, name: str) -> None:
    """A standby scheduler is listed as a runner with no queues and no slots."""
    register(conn, name, os.getpid(), concurrency=0)


def heartbeat(conn: Conn, runner_id: str) -> bool:
    """False if the runner has been given up for lost. If not, it cannot be until the commit."""
    return bool(conn.execute(_HEARTBEAT, {"runner": runner_id}).rowcount)


def is_still_silent(conn: Conn, seen: Row) -> bool:
    """If so, its next heartbeat waits for the commit. One that is under way is not waited for."""
    renewed = sa.select(runner.c.renewed).where(runner.c.id == seen.id)
    return bool(conn.scalar(renewed.with_for_update(skip_locked=True)) == seen.renewed)


def runners(conn: Conn) -> list[Row]:
    """Each with its seconds of `silence`. Only a worker has `queues`."""
    return list(conn.execute(_RUNNERS))


def tell_of_loss(conn: Conn, runner_id: str) -> None:
    """For a worker or a standby. A scheduler replaces a runner of its own."""
    row = conn.execute(sa.select(runner).where(runner.c.id == runner_id)).first()
    if row and (row.queues or row.concurrency == 0):
        kind = "worker" if row.queues else "standby scheduler"
        queues = f" Its queues: {', '.join(json.loads(row.queues))}." if row.queues else ""
        text = f"The {kind} on {row.hostname} (pid {row.pid}) went silent.{queues}"
        alert_events.lost(conn, f"runner {runner_id}", text)


def schedulers(conn: Conn) -> list[str]:
    """The ids of schedulers' own runners, and of standbys. All others have slots."""
    return list(conn.scalars(_SCHEDULERS))


def unregister(conn: Conn, runner_id: str) -> None:
    outbox.release(conn, runner_id)
    conn.execute(runner.delete().where(runner.c.id == runner_id))
