"""The warm processes that every job is forked from.

The lean host has flowctl's own modules, and the heavy one the libraries that DAG files import. A
template has run one file's top level, and is forked for the attempts of one run while that would
give the same result.
"""

from __future__ import annotations

import asyncio
import sys
import sysconfig
import time
from dataclasses import dataclass, field

from flowctl.models import variables
from flowctl.models.columns import now
from flowctl.rules.masking import Masker
from flowctl.runner.desk import Desk, standing_secrets
from flowctl.runner.process import Process
from flowctl.runner.watchdog import Watchdog
from flowctl.spec import hosting
from flowctl.spec.footprint import Footprint, stamp
from flowctl.spec.jobs import AttemptJob, DagFile

_TEMPLATE_IDLE = 5.0
_MOST_TEMPLATES = 64
# A template costs as much as this many quick loads.
_FEW_TASKS, _QUICK_LOAD = 5, 0.02
_HEAVY_IDLE = 900.0
_PRELOAD_LIMIT = 120.0
_PACKAGES = sysconfig.get_path("purelib")


@dataclass(eq=False)
class _Template:
    process: Process
    loading: asyncio.Event = field(default_factory=asyncio.Event)
    footprint: Footprint | None = None  # set once it is known to be reusable
    used: float = field(default_factory=time.monotonic)


class Hosts:
    def __init__(self, desk: Desk, lock: int | None = None) -> None:
        """With the runner's `lock`, it counts as alive until its last task has been stopped."""
        self._desk, self._lock = desk, lock
        self._masker = Masker()
        self._masker.add(standing_secrets())
        self._lean = Process(Masker(self._masker), lock=self._lock)
        self._standard: set[str] = set()
        self._heavy: Process | None = None
        self._heavy_used = 0.0
        self._packages = stamp(_PACKAGES)
        self._libraries: dict[str, None] = {}
        self._needs_heavy: set[str] = set()
        self._load_seconds: dict[str, float] = {}
        self._warming: asyncio.Task[None] | None = None
        self._volatile: dict[DagFile, Footprint] = {}
        self._templates: dict[tuple[DagFile, int], _Template] = {}

    def blank(self, path: str | None = None, *, any_library: bool = False) -> Process:
        """A process that has run no user code."""
        if self._lean.gone:
            self._lean, self._standard = Process(Masker(self._masker), lock=self._lock), set()
        parent = self._lean
        if any_library or path in self._needs_heavy:
            parent = self._current_heavy() or parent
        return _take(parent)

    def _current_heavy(self) -> Process | None:
        if self._heavy and (self._heavy.gone or stamp(_PACKAGES) != self._packages):
            self._drop_heavy()
        self._heavy_used = time.monotonic()
        return self._heavy

    def _drop_heavy(self) -> None:
        if self._heavy:
            self._heavy.retire()
        self._heavy, self._libraries = None, {}
        self._needs_heavy.clear()
        self._volatile.clear()  # so that their libraries are learnt again
        self._load_seconds.clear()

    async def for_attempt(self, job: AttemptJob) -> Process:
        """A process for one attempt. If it has not `loaded` the file, it does so itself."""
        key = (file := job.file), job.run.pk
        while template := self._templates.get(key):
            await template.loading.wait()
            if not template.footprint:
                return self.blank(file.path)
            holds = await self._holds(template.footprint)
            if holds and self._templates.get(key) is template and not template.process.gone:
                template.used = time.monotonic()
                return _take(template.process)
            self._drop(key, template)
        if (known := self._volatile.get(file)) and not known.files_changed():
            return self.blank(file.path)
        return await self._load(key) if self._worth_a_template(job) else self.blank(file.path)

    def _worth_a_template(self, job: AttemptJob) -> bool:
        seconds = self._load_seconds.get(job.file.path)
        if seconds is None:  # only a watched load shows which libraries to keep warm
            return True
        if seconds > _QUICK_LOAD:
            return job.tasks_left > 1
        return job.tasks_left > _FEW_TASKS and len(self._templates) < _MOST_TEMPLATES

    async def _holds(self, footprint: Footprint) -> bool:
        if keys := list(footprint.variables):
            found = await self._desk.read(lambda conn: variables.values(conn, keys))
            if footprint.variables_changed(found):
                return False
        return not footprint.expired(now()) and not footprint.files_changed()

    async def _load(self, key: tuple[DagFile, int]) -> Process:
        file = key[0]
        process = self.blank(file.path)
        template = self._templates[key] = _Template(process)
        process.send(hosting.Load(file))
        watchdog = Watchdog(process)
        try:
            reply = await self._desk.converse(process)
            process.loaded = True
            if not isinstance(reply, hosting.Loaded):
                process.launch_error = process.launch_error or (
                    f"in {file.path}, {watchdog.cause or process.fate()}"
                )
                return process
            self.learn(file.path, reply.footprint)
            if reply.footprint.volatile:
                self._volatile[file] = reply.footprint
                return process
            template.footprint = reply.footprint
            self._volatile.pop(file, None)
            process.drain()
            child = _take(process)  # first, or it would look idle
            self._trim(_MOST_TEMPLATES)
            return child
        finally:
            watchdog.cancel()
            template.loading.set()
            if not template.footprint:
                del self._templates[key]

    def _drop(self, key: tuple[DagFile, int], template: _Template) -> None:
        if self._templates.get(key) is template:
            del self._templates[key]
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
        for key, template in list(self._templates.items()):
            if template.process.busy or not template.footprint:
                template.used = moment
            elif moment - template.used > _TEMPLATE_IDLE:
                self._drop(key, template)
        if self._heavy and moment - self._heavy_used > _HEAVY_IDLE:
            self._drop_heavy()

    def learn(self, path: str, footprint: Footprint, *, any_library: bool = False) -> None:
        """Keep warm what a file had to import. `any_library` is as it was given to `blank`."""
        self._load_seconds[path] = footprint.seconds
        if any_library and self._heavy and path not in self._needs_heavy:
            del self._load_seconds[path]  # it may have found its libraries loaded already
        standard: list[str] = []
        others: list[str] = []
        for name in footprint.libraries:
            ours = name.partition(".")[0] in sys.stdlib_module_names
            (standard if ours else others).append(name)
        if any(not name.startswith("flowctl.") for name in others):
            self._needs_heavy.add(path)
            fresh = [name for name in footprint.libraries if name not in self._libraries]
            self._libraries |= dict.fromkeys(fresh)
            if fresh and not self._warming:
                self._warming = asyncio.create_task(self._warm())
        elif fresh := [name for name in standard + others if name not in self._standard]:
            self._standard.update(fresh)
            self._lean.send(hosting.Preload(fresh))

    async def _warm(self) -> None:
        """Import into a new process, so that the one in use goes on forking meanwhile."""
        count = 0
        try:
            while len(self._libraries) > count:
                count, packages = len(self._libraries), stamp(_PACKAGES)
                process = self.blank()
                process.send(hosting.Preload(list(self._libraries)))
                reply = await self._desk.converse_within(process, _PRELOAD_LIMIT)
                if reply != hosting.Preloaded(forkable=True):
                    await process.kill()
                    return
                if self._heavy:
                    self._heavy.retire()
                self._heavy, self._packages = process, packages
                self._heavy_used = time.monotonic()
                process.restock()
        finally:
            self._warming = None

    def close(self) -> None:
        if self._warming:
            self._warming.cancel()
        self._lean.close()


def _take(parent: Process) -> Process:
    child = parent.child()
    if parent.loaded:  # each attempt's log shows what the top level printed
        child.output[:0] = parent.output
    # Forking the next spare comes after this child has been given its job.
    asyncio.get_running_loop().call_soon(parent.restock)
    return child
