"""Which values are secrets, and how they are hidden."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from flowctl.config import settings
from flowctl.spec.records import ConnectionInfo

MASK = "***"
MIN_LENGTH = 4  # anything shorter is in every log by chance
_MOST_DEPTH = 100

_WORDS = (
    "access_key",
    "access_token",
    "api_key",
    "apikey",
    "authorization",
    "keyfile_dict",
    "passphrase",
    "passwd",
    "password",
    "private_key",
    "secret",
    "service_account",
    "token",
)


def is_sensitive(name: object) -> bool:
    if not isinstance(name, str):
        return False
    name = name.lower().replace("-", "_")
    extra_words = settings.current().get("core", "sensitive_var_conn_names").split(",")
    more = (bare for word in extra_words if (bare := word.strip().lower()))
    return any(word in name for word in (*_WORDS, *more))


def secrets_in(value: object, name: str | None = None) -> list[str]:
    """The strings in `value` that stand under a sensitive name, JSON text included."""
    found: list[str] = []
    pending = [(value, is_sensitive(name))]
    while pending:
        item, hidden = pending.pop()
        if isinstance(item, dict):
            pending += [(part, hidden or is_sensitive(key)) for key, part in item.items()]
        elif isinstance(item, list | tuple | set):
            pending += [(part, hidden) for part in item]
        elif isinstance(item, str):
            found += [item] * hidden
            if item.lstrip().startswith(("{", "[")):
                try:
                    pending.append((json.loads(item), hidden))
                except RecursionError:  # too deep to look into, so it may hold anything
                    found.append(item)
                except ValueError:
                    pass
        elif hidden and _is_long_number(item):
            found.append(str(item))
    return found


def _is_long_number(value: object) -> bool:
    """A PIN is a secret. A short number under a name such as `token_lifetime` is not."""
    return type(value) is int and abs(value) >= 100_000


def connection_secrets(info: ConnectionInfo) -> list[str]:
    return secrets_in({"password": info.password, "extra": info.extra})


def _spellings(secret: str) -> set[bytes]:
    """A secret as `print`, `repr`, JSON and a URL write it, and each long line of it."""
    forms = {secret, secret.strip(), repr(secret)[1:-1], json.dumps(secret)[1:-1]}
    forms.add(json.dumps(secret, ensure_ascii=False)[1:-1])
    raw = secret.encode(errors="replace")
    forms |= {quote(raw, safe=""), quote(raw), quote_plus(raw), repr(raw)[2:-1]}
    forms |= {line.strip() for line in secret.splitlines() if len(line.strip()) >= 24}
    return {form.encode(errors="replace") for form in forms if len(form) >= MIN_LENGTH}


class Masker:
    """Hides secrets in whole texts, and in a stream that may split one across writes."""

    def __init__(self, parent: Masker | None = None) -> None:
        self.secrets: frozenset[str] = parent.secrets if parent else frozenset()
        self._forms: tuple[bytes, ...] = parent._forms if parent else ()
        self._pattern: re.Pattern[bytes] | None = parent._pattern if parent else None
        self._held = b""

    def add(self, secrets: Iterable[str]) -> None:
        fresh = {secret for secret in secrets if len(secret) >= MIN_LENGTH} - self.secrets
        if fresh:
            self.secrets |= fresh
            forms = set(self._forms).union(*map(_spellings, fresh))
            self._forms = tuple(sorted(forms, key=len, reverse=True))
            self._pattern = re.compile(b"|".join(map(re.escape, self._forms)))

    def _hide(self, data: bytes) -> bytes:
        # `in` is many times quicker than the pattern, and most output holds no secret.
        if self._pattern and any(form in data for form in self._forms):
            return self._pattern.sub(MASK.encode(), data)
        return data

    def text(self, text: str) -> str:
        return self._hide(text.encode(errors="replace")).decode(errors="replace")

    def json(self, text: str) -> str:
        """Hide secrets, and values under sensitive names, keeping the text valid JSON."""
        try:
            return json.dumps(self._value(json.loads(text), hidden=False, depth=0))
        except RecursionError:
            return json.dumps(MASK)

    def _value(self, value: object, hidden: bool, depth: int) -> object:
        if depth > _MOST_DEPTH:
            return "..."
        if isinstance(value, dict):
            return {
                self.text(key): self._value(part, hidden or is_sensitive(key), depth + 1)
                for key, part in value.items()
            }
        if isinstance(value, list):
            return [self._value(part, hidden, depth + 1) for part in value]
        if isinstance(value, str):
            return MASK if hidden else self.text(value)
        return MASK if type(value) is int and (hidden or str(value) in self.secrets) else value

    def feed(self, data: bytes) -> bytes:
        """What is safe to store now. An ending that may begin a secret waits for more."""
        data = self._held + data
        cut = self._unfinished_from(data)
        if self._pattern and cut < len(data):
            for match in self._pattern.finditer(data):
                if match.start() < cut < match.end():
                    cut = match.start()
        self._held = data[cut:]
        return self._hide(data[:cut])

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return self._hide(held)

    def _unfinished_from(self, data: bytes) -> int:
        cut = len(data)
        for form in self._forms:
            start = data.find(form[:1], max(0, len(data) - len(form) + 1), cut)
            while start >= 0 and not form.startswith(data[start:]):
                start = data.find(form[:1], start + 1, cut)
            if start >= 0:
                cut = start
        return cut
