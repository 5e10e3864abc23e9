"""Forks of a template that have imported what some of its tasks begin by importing."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from flowctl.runner.hosts import conversation
from flowctl.runner.hosts.process import Process
from flowctl.spec.hosting import FirstImports, ImportFirst
from flowctl.spec.jobs import AttemptJob
from flowctl.spec.store import HostStore

_MOST = 8  # of one template
# Attempts that wait have no clock yet, and cannot be stopped. After this each imports for itself.
_PATIENCE = 5.0


@dataclass
class _Importer:
    process: Process
    is_ready: asyncio.Task[bool]
    used: float = field(default_factory=time.monotonic)


class Importers:
    """Each is made for the first attempt that needs it, and is forked for the others."""

    def __init__(self, store: HostStore, template: Process, known: Iterable[FirstImports]) -> None:
        self._store, self._template = store, template
        self._modules = {task: each.modules for each in known for task in each.tasks}
        self._importers: dict[tuple[str, ...], _Importer] = {}

    async def parent_for(self, job: AttemptJob) -> Process:
        """The template itself, unless one of these saves the attempt its imports."""
        modules = self._modules.get((job.run.dag_id, job.ti.task_id))
        if not modules or job.listeners:  # they are called before the task's function
            return self._template
        if modules not in self._importers and len(self._importers) < _MOST:
            process, order = self._template.take_child(), ImportFirst(modules)
            loading = conversation.preload(self._store, process, order, _PATIENCE)
            self._importers[modules] = _Importer(process, asyncio.create_task(loading))
        importer = self._importers.get(modules)
        if importer is None or not await asyncio.shield(importer.is_ready):
            return self._template
        importer.used = time.monotonic()
        return self._template if importer.process.gone else importer.process

    def tidy(self, used_before: float) -> None:
        """Let go of the idle ones. One that failed is remembered, so as not to be tried again."""
        for modules, importer in list(self._importers.items()):
            importer.process.tidy()
            if importer.process.busy or not importer.is_ready.done():
                importer.used = time.monotonic()
            elif importer.is_ready.result() and importer.used < used_before:
                self._importers.pop(modules).process.retire()

    def retire(self) -> None:
        self._modules.clear()
        while self._importers:
            self._importers.popitem()[1].process.retire()
