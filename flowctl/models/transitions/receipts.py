"""Makes a change happen once, however often its request is repeated."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Collection
from datetime import timedelta
from typing import NamedTuple

import sqlalchemy as sa

from flowctl.models.columns import batches, now
from flowctl.models.database import Conn
from flowctl.models.schema.tables import dag_run, receipt, submission, task_instance
from flowctl.spec.errors import Conflict

_KEPT_FOR = timedelta(days=30)


class Submission(NamedTuple):
    """One sending of a form."""

    token: str  # stands for its one-time key
    contents: str  # a digest of its fields
    outcome: str | None = None


def once(conn: Conn, token: str, change: Callable[[], int]) -> int:
    """Carry out `change`, unless that was committed under `token`. Both give the run's key."""
    this = receipt.c.token == token
    if run_pk := conn.scalar(sa.select(receipt.c.run_pk).where(this)):
        return int(run_pk)
    # First, so that a repeat which overtakes its original waits here for that commit.
    conn.execute(receipt.insert().values(token=token))
    run_pk = change()
    conn.execute(receipt.update().where(this).values(run_pk=run_pk))
    return run_pk


def take_turn(conn: Conn, subject: str) -> None:
    """Make others who name `subject` wait for this transaction, as a row's key does everywhere."""
    token = hashlib.sha256(subject.encode(errors="replace")).hexdigest()
    conn.execute(submission.insert().values(token=token, contents="", created_at=now()))
    conn.execute(submission.delete().where(submission.c.token == token))


def hold_runs(conn: Conn, run_pks: Collection[int]) -> None:
    """Keep runs and their tasks as they are until this transaction ends."""
    for key in dag_run.c.id, task_instance.c.run_pk:
        for batch in batches(sorted(run_pks)):
            conn.execute(sa.select(key).where(key.in_(batch)).order_by(key).with_for_update())


def submitted(conn: Conn, token: str) -> Submission | None:
    query = sa.select(*submission.c[Submission._fields]).where(submission.c.token == token)
    row = conn.execute(query).first()
    return Submission(*row) if row else None


def spend(conn: Conn, sent: Submission) -> None:
    if submitted(conn, sent.token):
        raise Conflict("This form has been sent already.")
    conn.execute(submission.insert().values(**sent._asdict(), created_at=now()))


def conclude(conn: Conn, token: str, outcome: str) -> None:
    """Store a submission's outcome, and forget those too old to be repeated."""
    conn.execute(submission.update().where(submission.c.token == token).values(outcome=outcome))
    conn.execute(submission.delete().where(submission.c.created_at < now() - _KEPT_FOR))
