"""A DAG drawn four ways: the grid, the graph, the Gantt chart and the durations."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import NamedTuple

from flask import Blueprint, current_app, request
from flask.typing import ResponseReturnValue as Reply
from markupsafe import Markup

from flowctl.models.queries import charts, dags, versions
from flowctl.models.queries import runs as run_queries
from flowctl.models.queries.dags import DagRecord
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.runs import RunRecord
from flowctl.www import access
from flowctl.www.drawing import durations, gantt, graph, tallies
from flowctl.www.drawing.grid import Column, Grid
from flowctl.www.pages import addresses, forms, live, viewer
from flowctl.www.pages.dag import render
from flowctl.www.pages.templating import local

blueprint = Blueprint("charts", __name__, url_prefix="/dags/<dag_id>")

RUNS_SHOWN = 25
MOST_RUNS_SHOWN = 100
GANTT_TRACKS = 1000
CHARTS_SHOWN = 25


class Window(NamedTuple):
    runs: list[RunRecord]  # oldest first
    has_older: bool
    has_newer: bool


def _window(reader: Reader, dag: DagRecord) -> Window:
    """The newest runs, or those `before` or `after` one, so paging costs the same at any depth."""
    limit = forms.number("limit", RUNS_SHOWN, least=1, most=MOST_RUNS_SHOWN)

    def beside(name: str) -> list[RunRecord]:
        run = run_queries.get(reader, dag.dag_id, forms.required(name))
        return run_queries.beside(
            reader, dag.id, limit + 1, (run.sort_date, run.id), name == "after"
        )

    if forms.text("after") and len(later := beside("after")) > limit:
        return Window(later[:limit], True, True)
    until = forms.last_moment("until")
    if forms.text("before"):
        found = beside("before")
    else:
        found = run_queries.beside(reader, dag.id, limit + 1, (until, 2**62) if until else None)
    is_latest = not (until or forms.text("before") or forms.text("after"))
    if is_latest and (held := _held_window(reader, dag, found[:limit], limit)):
        return held
    return Window(found[:limit][::-1], len(found) > limit, bool(until or forms.text("before")))


def _held_run(reader: Reader, dag: DagRecord) -> RunRecord | None:
    """The run whose task is open in the panel."""
    pk = live.held()
    return run_queries.RUNS.first(reader, {"id": pk, "dag_pk": dag.id}, ["id"]) if pk else None


def _held_window(
    reader: Reader, dag: DagRecord, newest: list[RunRecord], limit: int
) -> Window | None:
    """From the held run, if newer runs would push that out of view."""
    run = _held_run(reader, dag)
    if run is None or any(other.id == run.id for other in newest):
        return None
    place = run.sort_date, run.id
    later = run_queries.beside(reader, dag.id, limit - 1, place, True)
    return Window([run, *later], bool(run_queries.beside(reader, dag.id, 1, place)), True)


def _chosen_run(reader: Reader, dag: DagRecord) -> tuple[RunRecord | None, list[RunRecord]]:
    """The run that is named or held, or else the latest, and the runs to offer beside it."""
    offered = run_queries.beside(reader, dag.id, RUNS_SHOWN)
    run_id = forms.text("run_id")
    run = run_queries.get(reader, dag.dag_id, run_id) if run_id else _held_run(reader, dag)
    if run is None:
        return next(iter(offered), None), offered
    return run, offered if any(other.id == run.id for other in offered) else [*offered, run]


def _toggled() -> frozenset[str]:
    return frozenset(request.args.getlist("toggle"))


@blueprint.get("/tree")
def tree(dag_id: str) -> Reply:
    reader = access.reader()
    dag = dags.get(reader, dag_id)
    window = _window(reader, dag)
    columns = [
        Column(run, addresses.run_url(dag_id, run.run_id), local(run.sort_date))
        for run in window.runs
    ]
    grid = Grid(reader, dags.spec(reader, dag), columns, _toggled())
    if forms.text("q") or forms.text("state"):
        grid.narrow(forms.text("q") or "", forms.text("state"))
    why = None if window.runs else viewer.why(reader).dag(dag)
    changes = _version_changes(reader, window.runs)
    return render(
        reader, "tree", dag, window=window, columns=columns, grid=grid, why=why, changes=changes
    )


def _version_changes(reader: Reader, shown: Sequence[RunRecord]) -> dict[int, tuple[int, int]]:
    """By each run that has another version than the run before it, the two numbers."""
    if not shown:
        return {}
    before = run_queries.beside(reader, shown[0].dag_pk, 1, (shown[0].sort_date, shown[0].id))
    pairs = [(a, b) for a, b in pairwise([*before, *shown]) if a.version_pk != b.version_pk]
    numbers = versions.numbers(reader, (run.version_pk for pair in pairs for run in pair))
    return {b.id: (numbers[a.version_pk], numbers[b.version_pk]) for a, b in pairs}


@blueprint.get("/graph", endpoint="graph")
def graph_page(dag_id: str) -> Reply:
    reader = access.reader()
    dag = dags.get(reader, dag_id)
    run, offered = _chosen_run(reader, dag)
    layout = graph.of_version(reader, (run or dag).version_pk, _toggled())
    counts = tallies.by_task(reader, run) if run else {}
    nodes = [(box, tallies.of(box.item.tasks, counts)) for box in layout.nodes]
    total = tallies.merged(*counts.values())
    return render(
        reader, "graph", dag, run=run, offered=offered, layout=layout, nodes=nodes, total=total
    )


@blueprint.get("/gantt", endpoint="gantt")
def gantt_page(dag_id: str) -> Reply:
    reader = access.reader()
    dag = dags.get(reader, dag_id)
    run, offered = _chosen_run(reader, dag)
    if run is None:
        return render(reader, "gantt", dag, run=None)
    search, sort = forms.text("q"), forms.text("sort")
    page = forms.paged(
        lambda limit, offset: charts.timeline(reader, run.id, limit, offset, search, sort),
        GANTT_TRACKS,
    )
    since = run.queued_at if forms.text("tries") == "latest" else None
    tasks = [row for row in page.rows if not (since and row.end_date and row.end_date < since)]
    attempts = charts.attempt_times(reader, [row.id for row in tasks], since)
    moment = datetime.now(UTC)
    ends = charts.task_ends(reader, run, moment)
    chart = gantt.chart(dags.spec_at(reader, run.version_pk), tasks, attempts, ends, moment)
    drawn = functools.partial(_tracks, run)
    return render(
        reader, "gantt", dag, run=run, offered=offered, page=page, chart=chart, drawn=drawn
    )


def _tracks(run: RunRecord, tracks: Sequence[gantt.Track]) -> Markup:
    def address(task: charts.TaskTimes) -> str:
        return addresses.task_url(run, task.task_id, task.map_index, iteration=task.iteration)

    return _drawn(tuple((track, address(track.task)) for track in tracks))


@functools.lru_cache(maxsize=100)
def _drawn(tracks: tuple[tuple[gantt.Track, str], ...]) -> Markup:
    """Most of a live chart stays as it was. The template must use nothing but this argument."""
    template = current_app.jinja_env.get_template("dag/gantt_tracks.html")
    return Markup(template.render(tracks=tracks))


@blueprint.get("/duration")
def duration(dag_id: str) -> Reply:
    reader = access.reader()
    dag = dags.get(reader, dag_id)
    window = _window(reader, dag)
    series = durations.series(
        reader, window.runs, forms.text("q"), forms.text("sort"), forms.text("measure")
    )
    page = forms.paged(lambda limit, offset: series[offset : offset + limit], CHARTS_SHOWN)
    counts = [tallies.by_task(reader, run) for run in window.runs]
    return render(reader, "duration", dag, window=window, page=page, counts=counts)
