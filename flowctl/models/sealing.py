"""Encrypts what must not be readable in the database."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING

from flowctl.config import settings
from flowctl.config.home import kept_secret
from flowctl.spec.errors import Invalid

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet


_stopgap: dict[Path, str] = {}


def key_file() -> Path:
    return settings.current().home / "fernet.key"


def make_do() -> None:
    """For a throwaway database: with no key yet, use one that leaves no file behind."""
    from cryptography.fernet import Fernet

    config = settings.current()
    if not config.is_set("core", "fernet_key") and not key_file().exists():
        _stopgap.setdefault(key_file(), Fernet.generate_key().decode())


def keys() -> str:
    """Separated by commas, newest first. Read on each use, as a rotation may have added one."""
    from cryptography.fernet import Fernet

    given = settings.current().get("core", "fernet_key") or _stopgap.get(key_file())
    return given or kept_secret(key_file(), lambda: Fernet.generate_key().decode())


@functools.lru_cache(maxsize=4)
def _cipher(keys: str) -> MultiFernet:
    from cryptography.fernet import Fernet, MultiFernet

    try:
        return MultiFernet([Fernet(key.strip()) for key in keys.split(",")])
    except ValueError:
        raise Invalid("[core] fernet_key must hold keys of 32 bytes in URL-safe base64.") from None


def seal(text: str) -> str:
    return _cipher(keys()).encrypt(text.encode(errors="replace")).decode()


def unseal(token: str, what: str) -> str:
    from cryptography.fernet import InvalidToken

    try:
        return _cipher(keys()).decrypt(token).decode()
    except InvalidToken:
        raise Invalid(
            f"{what} was encrypted with another key. Every machine needs the same "
            f"[core] fernet_key, or a copy of {key_file().name}."
        ) from None
