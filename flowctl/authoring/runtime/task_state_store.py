"""`task_state_store`: small values that a task instance keeps from one try to the next."""

from __future__ import annotations

import json
import time
from datetime import timedelta
from typing import Any

from flowctl.authoring import link
from flowctl.authoring.asynchronous import in_thread
from flowctl.authoring.secrets import hiding
from flowctl.spec.requests import GetTaskStore, SetTaskStore

NEVER_EXPIRE = timedelta.max
MAX_BYTES = 2**20


class TaskStateStore:
    def _entries(self) -> dict[str, list[Any]]:
        """Each value, then when it expires, then any secrets that it holds."""
        stored, now = json.loads(link.ask(GetTaskStore())), time.time()
        return {key: entry for key, entry in stored.items() if (entry[1] or now) >= now}

    def _save(self, entries: dict[str, list[Any]]) -> None:
        text = json.dumps(entries)
        if len(text) > MAX_BYTES:
            raise ValueError(f"A task's state store holds {MAX_BYTES:,} bytes, not {len(text):,}.")
        link.ask(SetTaskStore(value=text))

    def get(self, key: str, default: Any = None) -> Any:
        value, _, *secrets = self._entries().get(key, [default, None])
        hiding.hide(secrets)
        return value

    def set(self, key: str, value: Any, *, retention: timedelta | None = None) -> None:
        if value is None:
            raise ValueError("A task's state store cannot hold None. Delete the key instead.")
        expiry = None if retention is None else time.time() + retention.total_seconds()
        secrets = sorted(hiding.secrets_held_by(value))
        self._save(self._entries() | {key: [value, expiry, *secrets]})

    def delete(self, key: str) -> None:
        self._save({name: entry for name, entry in self._entries().items() if name != key})

    def clear(self) -> None:
        self._save({})

    aget, aset, adelete, aclear = map(in_thread, ("get", "set", "delete", "clear"))
