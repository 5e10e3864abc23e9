"""The host that keeps loaded the libraries which DAG files import."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Collection

from flowctl.runner.hosts import conversation
from flowctl.runner.hosts.process import Process
from flowctl.spec.footprint import stamp
from flowctl.spec.hosting import Preload
from flowctl.spec.store import HostStore

_IDLE_SECONDS = 900.0
_PRELOAD_LIMIT = 120.0
_MOST_GENERATIONS = 6  # each keeps its parent alive, and shares most of its memory


class HeavyHost:
    """To gain libraries it is forked, so that the one in use goes on forking meanwhile."""

    def __init__(
        self,
        store: HostStore,
        packages: str,
        lean_fork: Callable[[], Process],
        on_drop: Callable[[], None],
    ) -> None:
        self._store, self._folder = store, packages
        self._lean_fork, self._on_drop = lean_fork, on_drop
        self.process: Process | None = None
        self._packages, self._used, self._generation = stamp(packages), 0.0, 0
        self._learnt: dict[str, None] = {}
        self._guessed: dict[str, None] = {}
        self._loaded: set[str] = set()
        self._warming: asyncio.Task[None] | None = None

    def current(self) -> Process | None:
        if self.process and (self.process.gone or stamp(self._folder) != self._packages):
            self._drop()
        self._used = time.monotonic()
        return self.process

    def tidy(self) -> None:
        if self.process:
            self.process.tidy()
        if self.process and time.monotonic() - self._used > _IDLE_SECONDS:
            self._drop()

    def _drop(self) -> None:
        if self.process:
            self.process.retire()
        self.process, self._learnt, self._guessed, self._loaded = None, {}, {}, set()
        self._on_drop()

    def learn(self, modules: Collection[str]) -> None:
        """Load what a file has imported."""
        if not self._learnt.keys() >= set(modules):
            self._learnt |= dict.fromkeys(modules)
            self._start()

    def expect(self, modules: Collection[str]) -> asyncio.Task[None] | None:
        """Load what a file is likely to import. Returns what to wait for, if any is missing."""
        self.current()
        if self.has(modules):
            return None
        self._guessed |= dict.fromkeys(modules)
        return self._start()

    def has(self, modules: Collection[str]) -> bool:
        return self._loaded.issuperset(modules)

    def _start(self) -> asyncio.Task[None]:
        self._warming = self._warming or asyncio.create_task(self._warm())
        return self._warming

    async def _warm(self) -> None:
        try:
            while not self._loaded.issuperset(wanted := [*self._guessed, *self._learnt]):
                if not await self._load(wanted):
                    wrong = self._guessed.keys() - self._loaded
                    if not wrong:
                        return
                    self._guessed = {name: None for name in self._guessed if name not in wrong}
        finally:
            self._warming = None

    async def _load(self, modules: list[str]) -> bool:
        packages = stamp(self._folder)
        parent = self.current() if self._generation < _MOST_GENERATIONS else None
        process = parent.child() if parent else self._lean_fork()
        if not await conversation.preload(self._store, process, Preload(modules), _PRELOAD_LIMIT):
            return False
        if self.process:
            self.process.retire()
        self.process, self._packages, self._used = process, packages, time.monotonic()
        self._loaded, self._generation = set(modules), self._generation + 1 if parent else 1
        process.restock()
        return True

    def close(self) -> None:
        if self._warming:
            self._warming.cancel()
