"""The warm processes that all jobs of one owner are forked from.

The lean host has flowctl's own modules, and the heavy one the libraries that DAG files import. A
template has run one file's top level, and is forked for the attempts of all its DAGs and runs while
that would give the same result.
"""

from __future__ import annotations

import asyncio
import sys
import time

from flowctl.rules.masking import Masker
from flowctl.rules.setting_secrets import standing_secrets
from flowctl.runner.dispatch import Caller
from flowctl.runner.hosts import conversation, import_scan, launching, owners
from flowctl.runner.hosts.heavy import HeavyHost
from flowctl.runner.hosts.importers import Importers
from flowctl.runner.hosts.interpreter import Interpreter
from flowctl.runner.hosts.load_limits import LoadLimits
from flowctl.runner.hosts.process import Process
from flowctl.runner.hosts.templates import (
    IDLE_SECONDS,
    SLOW_LOAD,
    Template,
    key_of,
    not_worth_keeping,
)
from flowctl.spec import hosting
from flowctl.spec.footprint import Footprint
from flowctl.spec.jobs import AttemptJob, DagFile
from flowctl.spec.store import HostStore, Store, VariableDigests

_MOST_TEMPLATES, _MOST_UNSHARED = 64, 10_000
# A template costs as much as this many quick loads.
_FEW_TASKS, _QUICK_LOAD = 5, 0.02


class WarmHosts:
    def __init__(self, store: HostStore, interpreter: Interpreter) -> None:
        self.store, self._interpreter = store, interpreter
        self._masker = Masker()
        self._masker.add(standing_secrets())
        self._lean = Process(Masker(self._masker), self._interpreter)
        self._standard: set[str] = set()
        self._heavy = HeavyHost(store, interpreter.packages, self.blank, self._forget_libraries)
        self._needs_heavy: set[str] = set()
        self._load_seconds: dict[str, float] = {}
        self._scanned: set[str] = set()
        self._hooks: set[str] = set()
        self._configuring: dict[str, Footprint] = {}  # files that must load their own libraries
        self._unshared: dict[DagFile, Footprint] = {}
        self._templates: dict[DagFile, Template] = {}

    def blank(self, path: str | None = None, *, any_library: bool = False) -> Process:
        """A process that has run no user code."""
        if self._lean.gone:
            self._lean, self._standard = Process(Masker(self._masker), self._interpreter), set()
        parent = self._lean
        if (any_library or path in self._needs_heavy) and path not in self._configuring:
            parent = self._heavy.current() or parent
        process = parent.take_child()
        process.path = owners.for_requests(path)
        return process

    def warm_for(self, path: str) -> asyncio.Task[None] | None:
        """Import once what a file and others will need. Returns what its reading may wait for."""
        self._heavy.current()
        if (known := self._configuring.get(path)) and known.files_changed():
            del self._configuring[path]
        if path in self._scanned:
            return None
        self._scanned.add(path)
        return self._heavy.expect(import_scan.slow_imports(path, self._interpreter.packages))

    def _forget_libraries(self) -> None:
        self._scanned.clear()
        self._hooks.clear()
        self._configuring.clear()
        self._needs_heavy.clear()
        self._unshared.clear()  # so that their libraries are learnt again
        self._load_seconds.clear()

    async def for_attempt(self, job: AttemptJob, store: Store) -> Process:
        """A process for one attempt. If it has not `loaded` the file, it does so itself."""
        file = key_of(job.file)
        while template := self._templates.get(file):
            await template.loading.wait()
            if not (template.footprint and template.importers):
                return self.blank(file.path)
            parent = await template.importers.parent_for(job)
            holds = await _variables_hold(store, template.footprint, job)
            holds = holds and not template.is_outdated()
            if holds and self._templates.get(file) is template and not parent.gone:
                template.used = time.monotonic()
                return parent.take_child()
            self._drop(file, template)
        if (known := self._unshared.get(file)) and not known.files_changed():
            return self.blank(file.path)
        return await self._load(job) if self._worth_a_template(job) else self.blank(file.path)

    def _worth_a_template(self, job: AttemptJob) -> bool:
        seconds = self._load_seconds.get(job.file.path)
        # Only a watched load shows which libraries to keep warm.
        if seconds is None or seconds > SLOW_LOAD:
            return True
        if seconds > _QUICK_LOAD:
            return job.tasks_left > 1
        return job.tasks_left > _FEW_TASKS and len(self._templates) < _MOST_TEMPLATES

    async def _load(self, job: AttemptJob) -> Process:
        file = key_of(job.file)
        process = self.blank(file.path)
        template = self._templates[file] = Template(process, self._interpreter.packages)
        template.heavy_host = self._heavy.process
        process.send(hosting.Load(job.file, job.run.dag_id, job.ti.task_id))
        limits = LoadLimits(process)
        try:
            reply = await conversation.converse(self.store, process, Caller(job, fenced=True))
            process.loaded = True
            if not isinstance(reply, hosting.Loaded):
                process.launch_error = process.launch_error or (
                    f"in {file.path}, {limits.cause or process.fate()}"
                )
                return process
            self.learn(file.path, reply.footprint)
            if not reply.footprint.shareable:
                self._unshared[file] = reply.footprint
                if len(self._unshared) > _MOST_UNSHARED:  # each snapshot has its own
                    del self._unshared[next(iter(self._unshared))]
                return process
            template.footprint = reply.footprint
            template.importers = Importers(self.store, process, reply.first_imports)
            process.drain()
            child = process.take_child()  # first, or it would look idle
            self._trim(_MOST_TEMPLATES)
            return child
        finally:
            limits.cancel()
            template.loading.set()
            if not template.footprint:
                del self._templates[file]

    def _drop(self, file: DagFile, template: Template) -> None:
        if self._templates.get(file) is template:
            del self._templates[file]
            if template.importers:
                template.importers.retire()
            template.process.retire()

    def _trim(self, keep: int) -> None:
        if len(self._templates) > keep:
            idle = [(key, t) for key, t in self._templates.items() if t.footprint]
            idle.sort(key=lambda pair: (pair[1].process.busy, pair[1].used))
            for key, template in idle[: len(self._templates) - keep]:
                self._drop(key, template)

    def tidy(self) -> None:
        """Let go of what has not been used for a while."""
        moment = time.monotonic()
        self._lean.tidy()
        for file, template in list(self._templates.items()):
            template.process.tidy()
            if template.importers:
                template.importers.tidy(moment - (0 if launching.queue().cause else IDLE_SECONDS))
            if template.process.busy or not template.footprint:
                template.used = moment
            elif launching.queue().cause:  # work waits for what it holds
                self._drop(file, template)
        for file in list(not_worth_keeping(self._templates, moment)):
            self._drop(file, self._templates[file])
        self._heavy.tidy()

    def learn(self, path: str, footprint: Footprint, *, any_library: bool = False) -> None:
        """Keep warm what a file had to import. `any_library` is as it was given to `blank`."""
        self._load_seconds[path] = footprint.seconds
        if footprint.shareable:  # as when the Variable that it failed on has been set
            self._unshared = {
                file: was for file, was in self._unshared.items() if file.path != path
            }
        if footprint.configures_libraries:
            self._configuring[path] = footprint
        if footprint.found_libraries:
            self._needs_heavy.add(path)
        if any_library and self._heavy.process and path not in self._needs_heavy:
            del self._load_seconds[path]  # it may have found its libraries loaded already
        standard: list[str] = []
        others: list[str] = []
        for name in footprint.libraries:
            ours = name.partition(".")[0] in sys.stdlib_module_names
            (standard if ours else others).append(name)
        if any(not name.startswith("flowctl.") for name in others):
            self._needs_heavy.add(path)
            self._heavy.learn(footprint.libraries)
        elif fresh := [name for name in standard + others if name not in self._standard]:
            self._standard.update(fresh)
            for host in filter(None, [self._lean, self._heavy.process]):
                host.send(hosting.Preload(fresh))

    def learn_hooks(self, file: DagFile, modules: list[str]) -> None:
        """Only for a file that is forked from the heavy host in any case."""
        if file.path not in self._needs_heavy or file.path in self._configuring:
            return
        if untried := [name for name in modules if name not in self._hooks]:
            self._hooks.update(untried)
            self._heavy.expect(untried)
        template = self._templates.get(key := key_of(file))
        is_older = (
            template and template.footprint and template.heavy_host is not self._heavy.process
        )
        if template and is_older and self._heavy.has(modules):  # a new one will have them
            self._drop(key, template)

    def close(self) -> None:
        self._heavy.close()
        self._lean.close()


async def _variables_hold(store: Store, footprint: Footprint, job: AttemptJob) -> bool:
    digests = footprint.variables
    return not (digests and await store.variables_changed(VariableDigests(digests, job)))
