"""Who is alive: the leading scheduler's lease, and the runners' heartbeats."""

from __future__ import annotations

import json
import os
import socket
from datetime import UTC, datetime

import sqlalchemy as sa

from flowctl.models import callbacks
from flowctl.models.columns import Clock, now
from flowctl.models.database import Conn, Row
from flowctl.models.tables import leader, runner


def lease(conn: Conn) -> Row:
    """The leader's row, with `expired` and the seconds of `silence` since it last made progress."""
    silence = (Clock() - leader.c.renewed).label("silence")
    return conn.execute(
        sa.select(leader, silence, (leader.c.expires < Clock()).label("expired"))
    ).one()


def last_progress(lease: Row) -> datetime | None:
    return datetime.fromtimestamp(lease.renewed, UTC) if lease.renewed else None


def take_lease(
    conn: Conn, seen: Row, holder: str, seconds: float, backfills_only: bool
) -> int | None:
    """The new term, unless another process has taken or renewed the lease since it was `seen`."""
    values = {
        "term": seen.term + 1,
        "holder": holder,
        "backfills_only": backfills_only,
        "hostname": socket.gethostname(),
        "pid": os.getpid(),
        "renewed": Clock(),
        "expires": Clock() + seconds,
    }
    same = (leader.c.term == seen.term) & (leader.c.renewed < seen.renewed + 0.001)
    taken = conn.execute(leader.update().where(same).values(values)).rowcount
    return int(seen.term + 1) if taken else None


def renew_lease(conn: Conn, term: int, holder: str, seconds: float) -> bool:
    """No seconds gives the lease up."""
    mine = (leader.c.term == term) & (leader.c.holder == holder)
    values = {"renewed": Clock(), "expires": Clock() + seconds if seconds else 0}
    return bool(conn.execute(leader.update().where(mine).values(values)).rowcount)


def register(
    conn: Conn,
    runner_id: str,
    pid: int,
    queues: list[str] | None = None,
    concurrency: int | None = None,
) -> None:
    if not heartbeat(conn, runner_id):
        values = {
            "id": runner_id,
            "hostname": socket.gethostname(),
            "pid": pid,
            "queues": queues and json.dumps(queues),
            "concurrency": concurrency,
            "started_at": now(),
            "renewed": Clock(),
        }
        conn.execute(runner.insert().values(values))


def heartbeat(conn: Conn, runner_id: str) -> bool:
    """False if the runner has been given up for lost."""
    return bool(
        conn.execute(
            runner.update().where(runner.c.id == runner_id).values(renewed=Clock())
        ).rowcount
    )


def runners(conn: Conn) -> list[Row]:
    """Each with its seconds of `silence`. A worker has `queues`; a scheduler's own runner has none."""
    silence = (Clock() - runner.c.renewed).label("silence")
    return list(conn.execute(sa.select(runner, silence).order_by(runner.c.started_at)))


def unregister(conn: Conn, runner_id: str) -> None:
    callbacks.release(conn, runner_id)
    conn.execute(runner.delete().where(runner.c.id == runner_id))
