"""The home page: what needs attention, and then every DAG."""

from __future__ import annotations

from typing import Any, NamedTuple

from flask import Blueprint, redirect, render_template, url_for
from flask.typing import ResponseReturnValue as Reply

from flowctl.config import settings
from flowctl.models.database import Conn, Row
from flowctl.models.queries import listings, overview
from flowctl.models.queries.paging import MAX_CHOICES
from flowctl.www import access
from flowctl.www.pages import forms

blueprint = Blueprint("home", __name__)

RECENT_RUNS = 10
MOST_PROBLEMS = 5
MOST_FAILED_TASKS = 100


class Failure(NamedTuple):
    run: Row
    tasks: list[Row]  # none if the run failed for a reason of its own


@blueprint.get("/")
@blueprint.get("/home")
def start() -> Reply:
    return redirect(url_for("home.dags"))


@blueprint.get("/dags", strict_slashes=False)
def dags() -> Reply:
    with access.db().read() as conn:
        failing, running = overview.failing(conn), overview.running(conn)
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
        page = forms.listed(conn, listings.DAGS, views.get(view, present) | wanted)
        pks = [row.id for row in page.rows]
        shown = [failing[pk] for pk in pks if pk in failing] if view == "failing" else None
        broken = {"failed": True}
        return render_template(
            "home.html",
            page=page,
            view=view,
            counts={name: listings.DAGS.count(conn, where) for name, where in views.items()},
            tags=listings.tags(conn, pks),
            tag_names=overview.tag_names(conn),
            recent=overview.recent_runs(conn, pks, RECENT_RUNS),
            places=RECENT_RUNS,
            failures=_failures(conn, shown or sorted(failing.values())[-MOST_PROBLEMS:]),
            broken=listings.FILES.rows(conn, broken, limit=MOST_PROBLEMS),
            broken_count=listings.FILES.count(conn, broken),
            folder=settings.current().dags_folder,
        )


def _failures(conn: Conn, run_pks: list[int]) -> list[Failure]:
    return [
        Failure(run, overview.failed_tasks(conn, run.id, MOST_FAILED_TASKS))
        for run in listings.RUNS.rows(conn, {"id": run_pks})
    ]


@blueprint.get("/import-errors")
def import_errors() -> Reply:
    with access.db().read() as conn:
        page = forms.listed(conn, listings.FILES, {"failed": True})
    return render_template("import_errors.html", page=page)
