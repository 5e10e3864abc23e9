"""The home page: what needs attention, and then every DAG."""

from __future__ import annotations

from typing import Any, NamedTuple

from flask import Blueprint, redirect, render_template, url_for
from flask.typing import ResponseReturnValue as Reply

from flowctl.config import settings
from flowctl.models.queries import dags as dag_queries
from flowctl.models.queries import home, runs
from flowctl.models.queries.dag_files import BROKEN, FILES
from flowctl.models.queries.dags import DAGS
from flowctl.models.queries.filters import MAX_CHOICES
from flowctl.models.queries.home import FailedTask
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.runs import RUNS, RunRecord
from flowctl.www import access
from flowctl.www.pages import forms

blueprint = Blueprint("home", __name__)

RECENT_RUNS = 10
MOST_PROBLEMS = 5
MOST_FAILED_TASKS = 100


class Failure(NamedTuple):
    run: RunRecord
    tasks: list[FailedTask]  # none if the run failed for a reason of its own


@blueprint.get("/")
@blueprint.get("/home")
def start() -> Reply:
    return redirect(url_for("home.dags"))


@blueprint.get("/dags", strict_slashes=False)
def dags() -> Reply:
    reader = access.reader()
    failing, running = home.failing(reader), home.running(reader)
    present = {"is_stale": False}
    views: dict[str, dict[str, Any]] = {
        "all": present,
        "active": present | {"is_paused": False},
        "paused": present | {"is_paused": True},
        "running": present | {"id": sorted(running)[:MAX_CHOICES]},
        "failing": present | {"id": sorted(failing)[:MAX_CHOICES]},
        "removed": {"is_stale": True},
    }
    view = forms.text("show") or "all"
    wanted = {"search": forms.text("q"), "tags": forms.text("tag")}
    page = forms.listed(reader, DAGS, views.get(view, present) | wanted)
    pks = [row.id for row in page.rows]
    shown = [failing[pk] for pk in pks if pk in failing] if view == "failing" else None

    return render_template(
        "home.html",
        page=page,
        view=view,
        counts={name: DAGS.count(reader, where) for name, where in views.items()},
        tags=dag_queries.tags(reader, pks),
        tag_names=dag_queries.tags_in_use(reader),
        recent=runs.recent(reader, pks, RECENT_RUNS),
        places=RECENT_RUNS,
        failures=_failures(reader, shown or sorted(failing.values())[-MOST_PROBLEMS:]),
        broken=FILES.rows(reader, BROKEN, limit=MOST_PROBLEMS),
        broken_count=FILES.count(reader, BROKEN),
        folder=settings.current().dags_folder,
    )


def _failures(reader: Reader, run_pks: list[int]) -> list[Failure]:
    return [
        Failure(run, home.first_failures(reader, run.id, MOST_FAILED_TASKS))
        for run in RUNS.rows(reader, {"id": run_pks})
    ]


@blueprint.get("/import-errors")
def import_errors() -> Reply:
    page = forms.listed(access.reader(), FILES, BROKEN)
    return render_template("import_errors.html", page=page)
