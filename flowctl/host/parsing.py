"""Reads a DAG file for the platform: its version, its DAGs as data, and its faults."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from flowctl.authoring import file_version, scope
from flowctl.authoring.describe import describe
from flowctl.config import discovery
from flowctl.host import loading
from flowctl.spec.jobs import Parsed, ParseJob


def parse(
    job: ParseJob, around_load: Callable[[], AbstractContextManager[object]] = nullcontext
) -> Parsed:
    """`around_load` wraps the user's top level alone."""
    path = discovery.real_path(job.path)
    parsed = Parsed(airflow_version=job.stored_version or 2)
    reading = scope.Reading(str(path), locating=True)
    loaded = loading.Loaded(str(path))
    source = b""
    with loaded.catching():
        source = b"\n".join(loading.modules_in(path).values())
        parsed.source = source.decode("utf-8-sig", errors="replace").replace("\0", "")
        choice = file_version.choose(path, source, job.stored_version)
        parsed.airflow_version, parsed.version_reason = choice
    if loaded.error is None:
        with around_load():
            loaded = loading.load(path, parsed.airflow_version, reading)
    with loading.building(), scope.read(reading):
        for dag in list(loaded.dags.values()):
            with loaded.catching(dag):
                dag.validate()
                parsed.dags.append(describe(dag))
        if job.check:
            from flowctl.host import checks, needs

            with loaded.catching():
                checks.look_over(loaded, reading)
                parsed.needs = needs.find(source, list(loaded.dags.values()))
    parsed.error, parsed.traceback = loaded.error, loaded.traceback
    parsed.warnings = list(reading.warnings)
    return parsed
