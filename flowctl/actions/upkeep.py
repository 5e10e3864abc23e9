"""Resetting the database, and rotating the key that protects its secrets."""

from __future__ import annotations

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from flowctl.actions import wording
from flowctl.config import settings
from flowctl.config.home import sync_folder
from flowctl.models import audit, resealing, schema, sealing, services
from flowctl.models.audit import Actor
from flowctl.models.database import Conn, Database
from flowctl.spec.errors import Conflict


def reset(db: Database, actor: Actor) -> None:
    if schema.revision(db) == schema.REVISIONS[-1]:
        with db.read() as conn:
            lease = services.lease(conn)
        if not lease.expired:
            raise Conflict(
                f"A scheduler is using the database (process {lease.pid} on {lease.hostname}). "
                "Stop it first."
            )
    schema.reset(db)
    db.transact(lambda conn: audit.record(conn, actor, "reset_database"))


def rotate_key(db: Database, actor: Actor) -> str:
    """Returns what was done. Wherever it is killed, the keys on disk open every secret."""

    def reseal(conn: Conn) -> int:
        audit.record(conn, actor, "rotate_fernet_key")
        return resealing.reseal(conn)

    if settings.current().is_set("core", "fernet_key"):
        done = wording.count(db.transact(reseal), "value")
        return f"Encrypted {done} with the first key of [core] fernet_key."
    with db.read() as conn:
        others = {runner.hostname for runner in services.runners(conn)} - {socket.gethostname()}
    if others:
        raise Conflict(
            f"{wording.some(sorted(others))} would lack a key that is made here. Set [core] "
            "fernet_key on every machine to a new key, a comma and the old key, and try again."
        )
    with _new_key():
        done = wording.count(db.transact(reseal), "value")
    return f"Encrypted {done} with a new key. Update any copy or backup of {sealing.key_file()}."


@contextmanager
def _new_key() -> Iterator[None]:
    from cryptography.fernet import Fernet

    sealing.keys()  # makes the file, and its folder
    with open(f"{sealing.key_file()}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        keys = [Fernet.generate_key().decode(), *sealing.keys().split(",")]
        _store_keys(keys)
        yield
        _store_keys(keys[:2])  # a running scheduler may still hold a value under the last one


def _store_keys(keys: list[str]) -> None:
    path = sealing.key_file()
    draft = path.with_suffix(".new")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(",".join(keys))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)
