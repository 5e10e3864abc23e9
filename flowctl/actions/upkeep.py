"""Resetting the database, and rotating the key that protects its secrets."""

from __future__ import annotations

import fcntl
import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from flowctl.config import settings
from flowctl.config.home import sync_folder
from flowctl.models.database import Conn, Database
from flowctl.models.schema import migration
from flowctl.models.secrets import kept_secrets, key_check, resealing, sealing
from flowctl.models.transitions import audit, services
from flowctl.models.transitions.audit import Actor
from flowctl.rules import wording
from flowctl.spec.errors import Conflict, Invalid

log = logging.getLogger(__name__)


def reset(db: Database, actor: Actor) -> None:
    if migration.revision(db) == migration.REVISIONS[-1]:
        with db.read() as conn:
            lease = services.lease(conn)
        if not lease.expired:
            raise Conflict(
                f"A scheduler is using the database (process {lease.pid} on {lease.hostname}). "
                "Stop it first."
            )
    migration.reset(db)
    db.transact(lambda conn: audit.record(conn, actor, "reset_database"))


def rotate_key(db: Database, actor: Actor) -> str:
    """Returns what was done. Wherever it is killed, the keys on disk open every secret."""

    def reseal(conn: Conn) -> resealing.Resealed:
        audit.record(conn, actor, "rotate_fernet_key")
        return resealing.reseal(conn)

    db.transact(key_check.key)  # a machine that lacks the old key must not bring in a new one
    if settings.current().is_set("core", "fernet_key"):
        return _in_words(db.transact(reseal), "the first key of [core] fernet_key.")
    with db.read() as conn:
        others = {runner.hostname for runner in services.runners(conn)} - {socket.gethostname()}
    if others:
        raise Conflict(
            f"{wording.some(sorted(others))} would lack a key that is made here. Set [core] "
            "fernet_key on every machine to a new key, a comma and the old key, and try again."
        )
    with _new_key():
        done = db.transact(reseal)
    return _in_words(done, f"a new key. Update any copy or backup of {sealing.key_file()}.")


def replace_lost_key(db: Database, actor: Actor) -> str:
    """Make this machine's key the database's. What only the lost key opens is left as it is."""

    def reseal(conn: Conn) -> resealing.Resealed:
        audit.record(conn, actor, "replace_lost_fernet_key")
        return resealing.reseal(conn)

    return _in_words(db.transact(reseal), "this machine's key, which every machine now needs.")


def _in_words(done: resealing.Resealed, with_what: str) -> str:
    words = f"Encrypted {wording.count(done.values, 'value')} with {with_what}"
    if done.unreadable:
        words += (
            f"\nNo key here opens {wording.some(done.unreadable)}. Store each again, or delete it."
        )
    return words


def establish_key(db: Database) -> None:
    """For a scheduler that starts. Without the key it still runs the tasks that need none."""
    try:
        db.transact(lambda conn: key_check.establish(conn, alone=services.lease(conn).expired))
        kept_secrets.keep_standing_in_history(db)
    except Invalid as error:
        log.error("Tasks cannot use Variables or connections, or wait without a process. %s", error)


@contextmanager
def _new_key() -> Iterator[None]:
    from cryptography.fernet import Fernet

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
