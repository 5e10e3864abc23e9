"""Liveness on one machine: a file that stays locked for as long as its process lives."""

from __future__ import annotations

import fcntl
import os
import secrets
from contextlib import suppress
from pathlib import Path

from flowctl.config import settings
from flowctl.config.home import private_folder


def _path(name: str) -> Path:
    return settings.current().home / "run" / f"{name}.lock"


def _boot() -> bytes:
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    return boot_id.read_bytes() if boot_id.exists() else b""


def announce() -> tuple[str, int]:
    """A new name, and the descriptor that keeps it alive. A child may inherit the descriptor."""
    name = secrets.token_hex(8)
    private_folder(settings.current().home)
    private_folder(_path(name).parent)
    descriptor = os.open(_path(name), os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    with suppress(OSError):  # on a full disk it is alive all the same
        os.write(descriptor, _boot())
    return name, descriptor


def is_alive(name: str) -> bool | None:
    """None if it was not started from this home, so that only its lease can tell."""
    try:
        with _path(name).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return None
    except BlockingIOError:
        return True
    return False


def since_this_boot(name: str) -> bool:
    """If so, every file that it made is still there, synced or not."""
    try:
        return _path(name).read_bytes() == _boot() != b""
    except FileNotFoundError:
        return False


def withdraw(name: str) -> None:
    _path(name).unlink(missing_ok=True)
