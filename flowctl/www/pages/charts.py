"""A DAG drawn four ways: the grid, the graph, the Gantt chart and the durations."""

from __future__ import annotations

from typing import NamedTuple

from flask import Blueprint, request
from flask.typing import ResponseReturnValue as Reply

from flowctl.models.columns import now
from flowctl.models.database import Conn, Row
from flowctl.models.queries import overview
from flowctl.models.transitions import dags, runs
from flowctl.www import access
from flowctl.www.drawing import durations, gantt, graph, tallies
from flowctl.www.drawing.grid import Column, Grid
from flowctl.www.pages import forms, links, viewer
from flowctl.www.pages.dag import render
from flowctl.www.pages.templating import local

blueprint = Blueprint("charts", __name__, url_prefix="/dags/<dag_id>")

RUNS_SHOWN = 25
MOST_RUNS_SHOWN = 100
GANTT_LANES = 1000
CHARTS_SHOWN = 25


class Window(NamedTuple):
    runs: list[Row]  # oldest first
    has_older: bool
    has_newer: bool


def _window(conn: Conn, dag: Row) -> Window:
    """The newest runs, or those `before` or `after` one, so paging costs the same at any depth."""
    limit = forms.number("limit", RUNS_SHOWN, least=1, most=MOST_RUNS_SHOWN)

    def beside(name: str) -> list[Row]:
        run = runs.get(conn, dag.id, forms.required(name))
        return overview.runs_beside(
            conn, dag.id, limit + 1, (run.sort_date, run.id), name == "after"
        )

    if forms.text("after") and len(later := beside("after")) > limit:
        return Window(later[:limit], True, True)
    until = forms.last_moment("until")
    if forms.text("before"):
        found = beside("before")
    else:
        found = overview.runs_beside(conn, dag.id, limit + 1, (until, 2**62) if until else None)
    return Window(found[:limit][::-1], len(found) > limit, bool(until or forms.text("before")))


def _chosen_run(conn: Conn, dag: Row) -> tuple[Row | None, list[Row]]:
    """The run that the address names, or else the latest, and the runs to offer beside it."""
    offered = overview.runs_beside(conn, dag.id, RUNS_SHOWN, None)
    if run_id := forms.text("run_id"):
        run = runs.get(conn, dag.id, run_id)
        return run, offered + [run] * all(other.id != run.id for other in offered)
    return next(iter(offered), None), offered


def _toggled() -> frozenset[str]:
    return frozenset(request.args.getlist("toggle"))


@blueprint.get("/tree")
def tree(dag_id: str) -> Reply:
    with access.db().read() as conn:
        dag = dags.get(conn, dag_id)
        window = _window(conn, dag)
        columns = [
            Column(run, links.run_url(dag_id, run.run_id), local(run.sort_date))
            for run in window.runs
        ]
        grid = Grid(access.db(), dags.spec(conn, dag.version_pk), columns, _toggled())
        if forms.text("q") or forms.text("state"):
            grid.narrow(forms.text("q") or "", forms.text("state"))
        why = None if window.runs else viewer.why(conn).dag(dag)
        return render(conn, "tree", dag, window=window, columns=columns, grid=grid, why=why)


@blueprint.get("/graph", endpoint="graph")
def graph_page(dag_id: str) -> Reply:
    with access.db().read() as conn:
        dag = dags.get(conn, dag_id)
        run, offered = _chosen_run(conn, dag)
        layout = graph.of_version(access.db(), (run or dag).version_pk, _toggled())
        counts = tallies.by_task(access.db(), run) if run else {}
        nodes = [(box, tallies.of(box.item.tasks, counts)) for box in layout.nodes]
        total = tallies.merged(*counts.values())
        return render(
            conn, "graph", dag, run=run, offered=offered, layout=layout, nodes=nodes, total=total
        )


@blueprint.get("/gantt", endpoint="gantt")
def gantt_page(dag_id: str) -> Reply:
    with access.db().read() as conn:
        dag = dags.get(conn, dag_id)
        run, offered = _chosen_run(conn, dag)
        if run is None:
            return render(conn, "gantt", dag, run=None)
        page = forms.paged(lambda *span: overview.timeline(conn, run.id, *span), GANTT_LANES)
        since = run.queued_at if forms.text("tries") == "latest" else None
        tasks = [row for row in page.rows if not (since and row.end_date and row.end_date < since)]
        attempts = overview.attempt_times(conn, [row.id for row in tasks], since)
        moment = now()
        ends = overview.task_ends(conn, run.id, moment)
        chart = gantt.chart(dags.spec(conn, run.version_pk), tasks, attempts, ends, moment)
        return render(conn, "gantt", dag, run=run, offered=offered, page=page, chart=chart)


@blueprint.get("/duration")
def duration(dag_id: str) -> Reply:
    with access.db().read() as conn:
        dag = dags.get(conn, dag_id)
        window = _window(conn, dag)
        series = durations.series(access.db(), window.runs)
        page = forms.paged(lambda limit, offset: series[offset : offset + limit], CHARTS_SHOWN)
        counts = [tallies.by_task(access.db(), run) for run in window.runs]
        return render(conn, "duration", dag, window=window, page=page, counts=counts)
