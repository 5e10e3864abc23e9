"""The filters and functions that templates may use."""

from __future__ import annotations

import functools
import json
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from flask import Flask

from flowctl.models.queries import services, versions
from flowctl.models.queries.dags import DagRecord
from flowctl.models.queries.runs import RunRecord
from flowctl.rules import timetables, wording
from flowctl.spec import module_names
from flowctl.spec.dag import Schedule
from flowctl.spec.records import task_name
from flowctl.spec.rights import DAG_RIGHTS, Action, Resource, Right
from flowctl.spec.version import __version__
from flowctl.www import access
from flowctl.www.drawing import durations, icons, rich_text, tallies
from flowctl.www.pages import addresses, live, static_files, viewer
from flowctl.www.pages.submitting import once

_UNITS = (("year", 365 * 86400), ("month", 30 * 86400), ("day", 86400), ("hour", 3600))


def local(moment: datetime, pattern: str = "%F %T") -> str:
    try:
        return moment.astimezone(viewer.zone()).strftime(pattern)
    except OverflowError:  # the first or the last day of the calendar
        return moment.strftime(pattern)


def relative(moment: datetime) -> str:
    ahead = (moment - datetime.now(UTC)).total_seconds()
    if abs(ahead) < 60:
        return "within a minute" if ahead > 1 else "just now"
    unit, size = next((each for each in _UNITS if abs(ahead) >= each[1]), ("minute", 60))
    span = wording.count(round(abs(ahead) / size), unit)
    return f"in {span}" if ahead > 0 else f"{span} ago"


def upcoming(moment: datetime) -> str:
    return relative(moment) if moment > datetime.now(UTC) + timedelta(seconds=1) else "due now"


def duration(seconds: float | None) -> str:
    return "" if seconds is None else wording.duration(seconds)


def schedule_in_words(dag: DagRecord) -> str:
    return _in_words(dag.schedule_json, viewer.zone().key)


@functools.lru_cache(maxsize=2048)
def _in_words(stored: str, zone: str) -> str:
    """The words name every zone but UTC, which a viewer elsewhere needs to be told of too."""
    schedule = msgspec.json.decode(stored, type=Schedule)
    words, timetable = timetables.in_words(schedule), schedule.timetable
    abroad = timetable.timezone == "UTC" != zone and timetable.kind == "cron"
    return f"{words} (UTC)" if abroad and ":" in words and not schedule.assets else words


def version_labels(runs: Collection[RunRecord]) -> dict[int, tuple[int, str | None]]:
    return versions.labels(access.reader(), runs)


def may(action: str, on: str | None = None) -> bool:
    """As in may("operate", dag_id), may("operate") for any DAG, or may("can_edit", "Pools")."""
    for right, word in DAG_RIGHTS.items():
        if word == action:
            return access.may(right, on)
    return access.may(Right(Action(action), Resource(on or "")))


def scheduler_is_alive() -> bool:
    return services.lease(access.reader()).scheduler_is_alive


_FILTERS: dict[str, Any] = {
    "local": local,
    "relative": relative,
    "upcoming": upcoming,
    "duration": duration,
    "size": wording.size,
    "counted": wording.count,
    "some": wording.some,
    "thousands": "{:,}".format,
    "state_name": tallies.in_words,
    "tally": tallies.summary,
    "schedule": schedule_in_words,
    "from_json": json.loads,
    "markdown": rich_text.markdown,
    "readable": rich_text.readable,
    "without_module_prefix": module_names.without_prefix,
    "sentence": rich_text.sentence,
}
_FUNCTIONS = (
    *(
        addresses.here,
        addresses.toggled,
        addresses.way_back,
        addresses.dag_url,
        addresses.difference_url,
        addresses.run_url,
        addresses.task_url,
    ),
    *(viewer.zone, viewer.theme, live.versioned, access.csrf_token, task_name),
    *(versions.commit_url, version_labels),
    *(once.button_fields, durations.elapsed, may, scheduler_is_alive),
)


def set_up(app: Flask) -> None:
    jinja = app.jinja_env
    jinja.trim_blocks = jinja.lstrip_blocks = True
    jinja.filters.update(_FILTERS)
    jinja.tests["web_address"] = rich_text.is_web_address
    jinja.globals.update({function.__name__: function for function in _FUNCTIONS})
    jinja.globals.update(static=static_files.address, glyphs=icons.STATES, version=__version__)
