"""Templates, which are processes that have run one file's top level, and how long each is kept."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import psutil

from flowctl.runner.hosts.importers import Importers
from flowctl.runner.hosts.process import Process
from flowctl.spec.footprint import Footprint, Stamp, stamp
from flowctl.spec.jobs import DagFile

# The template of a load that takes longer is kept while idle, as far as `IDLE_BYTES` go.
SLOW_LOAD = 0.1
IDLE_BYTES = 512 * 2**20
IDLE_SECONDS = 5.0


@dataclass(eq=False)
class Template:
    process: Process
    packages_folder: str
    loading: asyncio.Event = field(default_factory=asyncio.Event)
    footprint: Footprint | None = None  # set once it is known to be reusable
    importers: Importers | None = None  # set with it
    heavy_host: Process | None = None  # the one that there was when it was made
    used: float = field(default_factory=time.monotonic)
    packages: Stamp = field(init=False)

    def __post_init__(self) -> None:
        self.packages = stamp(self.packages_folder)

    def is_outdated(self) -> bool:
        """Whether a new load might differ, Variables aside."""
        if not self.footprint or stamp(self.packages_folder) != self.packages:
            return True
        return self.footprint.expired(datetime.now(UTC)) or self.footprint.files_changed()

    @cached_property
    def size(self) -> int:
        """In bytes, with the pages of its host, which it may be all that keeps alive."""
        try:
            return psutil.Process(self.process.pid).memory_info().rss
        except psutil.Error:
            return 0


def key_of(file: DagFile) -> DagFile:
    """A load serves each snapshot in which its code is the same, unless it runs in a copy."""
    if file.layout is None or file.layout.folder:
        return file
    return DagFile(file.path, file.airflow_version, None, file.read_in, file.live)


def not_worth_keeping(templates: Mapping[DagFile, Template], moment: float) -> Iterator[DagFile]:
    """Of the idle ones, those used last stay, one for each file, and at least one in all."""
    kept, paths = 0, set()
    for file, template in sorted(templates.items(), key=lambda pair: -pair[1].used):
        is_replaced = file.path in paths
        paths.add(file.path)
        if not template.footprint or moment - template.used <= IDLE_SECONDS:
            continue
        is_useful = template.footprint.seconds > SLOW_LOAD and not template.process.gone
        fits = is_useful and (not kept or kept + template.size <= IDLE_BYTES)
        if fits and not is_replaced and not template.is_outdated():
            kept += template.size
        else:
            yield file
