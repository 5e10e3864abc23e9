"""Gives each job a process of the owner of its DAG file."""

from __future__ import annotations

import asyncio

from flowctl.runner.hosts import owners
from flowctl.runner.hosts.interpreter import Interpreter
from flowctl.runner.hosts.process import Process
from flowctl.runner.hosts.warm import WarmHosts
from flowctl.spec.footprint import Footprint
from flowctl.spec.jobs import AttemptJob, DagFile
from flowctl.spec.store import HostStore, Store
from flowctl.spec.teams import NOBODY, Owner


class Hosts:
    """A job that runs any of a DAG's code must name its file's stored path."""

    def __init__(
        self, store: HostStore, lock: int | None = None, *, has_one_job: bool = False
    ) -> None:
        """With the runner's `lock`, it counts as alive until its last task has been stopped."""
        self.store, self._lock, self.has_one_job = store, lock, has_one_job
        self._by_owner: dict[Owner, WarmHosts] = {}
        if owners.every() <= {NOBODY} and not has_one_job:  # or else it may never be needed
            self.start_for(None)

    def start_for(self, path: str | None) -> None:
        """Have the interpreter for this file starting, before a process is asked of it."""
        self._of(path)

    def _of(self, path: str | None) -> WarmHosts:
        if (owner := owners.of(path)) not in self._by_owner:
            interpreter = Interpreter(owner, self._lock, has_one_job=self.has_one_job)
            self._by_owner[owner] = WarmHosts(self.store, interpreter)
        return self._by_owner[owner]

    def blank(self, path: str | None = None, *, any_library: bool = False) -> Process:
        """A process that has run no user code."""
        return self._of(path).blank(path, any_library=any_library)

    def warm_for(self, path: str) -> asyncio.Task[None] | None:
        """Import the slow libraries that a file names. Returns what its reading may wait for."""
        return self._of(path).warm_for(path)

    async def for_attempt(self, job: AttemptJob, store: Store) -> Process:
        """A process for one attempt. If it has not `loaded` the file, it does so itself."""
        return await self._of(job.file.path).for_attempt(job, store)

    def learn(self, path: str, footprint: Footprint, *, any_library: bool = False) -> None:
        """Keep warm what a file had to import. `any_library` is as it was given to `blank`."""
        self._of(path).learn(path, footprint, any_library=any_library)

    def learn_hooks(self, file: DagFile, modules: list[str]) -> None:
        """Keep warm the providers' hooks that an attempt had to import."""
        self._of(file.path).learn_hooks(file, modules)

    def tidy(self) -> None:
        """Let go of what has not been used for a while."""
        for hosts in self._by_owner.values():
            hosts.tidy()

    def close(self) -> None:
        for hosts in self._by_owner.values():
            hosts.close()
