"""This machine's keys, which encrypt what must not be readable in the database."""

from __future__ import annotations

import functools
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from flowctl.config import settings
from flowctl.config.home import kept_secret
from flowctl.spec.errors import Invalid

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


_stopgap: dict[Path, str] = {}


class Unreadable(Invalid):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} was encrypted with another key. {how_to_get_key()} "
            "If this machine has that key already, store the value again."
        )


def key_file() -> Path:
    return settings.current().home / "fernet.key"


def make_do() -> None:
    """For a throwaway database: with no key yet, use one that leaves no file behind."""
    from cryptography.fernet import Fernet

    config = settings.current()
    if not config.is_set("core", "fernet_key") and not key_file().exists():
        _stopgap.setdefault(key_file(), Fernet.generate_key().decode())


def keys() -> str:
    """Separated by commas, newest first; empty if there is none.

    Read on each use, as a rotation may have added one.
    """
    if given := settings.current().get("core", "fernet_key") or _stopgap.get(key_file()):
        return given
    try:
        return key_file().read_text().strip()
    except FileNotFoundError:
        return ""


def newest_key() -> str:
    """Made if there is none, so only `key_check` may ask, for a database that needs a new one."""
    from cryptography.fernet import Fernet

    found = keys() or kept_secret(key_file(), lambda: Fernet.generate_key().decode())
    return next(iter(_ciphers(found)))


def how_to_get_key() -> str:
    return f"Set [core] fernet_key to the scheduler's key, or copy its fernet.key to {key_file()}."


@functools.lru_cache(maxsize=4)
def _ciphers(keys: str) -> dict[str, Fernet]:
    from cryptography.fernet import Fernet

    try:
        return {key: Fernet(key) for key in map(str.strip, keys.split(","))}
    except ValueError:
        raise Invalid("[core] fernet_key must hold keys of 32 bytes in URL-safe base64.") from None


def seal_with(key: str, text: str) -> str:
    """`key_check.key` gives the key."""
    return _ciphers(key)[key].encrypt(text.encode(errors="replace")).decode()


def _open(token: str) -> tuple[str, str] | tuple[None, None]:
    from cryptography.fernet import InvalidToken

    if held := keys():
        for key, cipher in _ciphers(held).items():
            with suppress(InvalidToken, ValueError):  # a damaged token may not even be ASCII
                return key, cipher.decrypt(token).decode()
    return None, None


def key_of(token: str) -> str | None:
    """Which of this machine's keys opens it."""
    return _open(token)[0]


def opened(token: str) -> str | None:
    """None if no key of this machine opens it."""
    return _open(token)[1]


def unseal(token: str, what: str) -> str:
    if (text := opened(token)) is None:
        raise Unreadable(what)
    return text
