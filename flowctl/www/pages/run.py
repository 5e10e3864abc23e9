"""One run: why it is where it is, and its tasks."""

from __future__ import annotations

import json

from flask import Blueprint
from flask.typing import ResponseReturnValue as Reply

from flowctl.actions.concealing import Concealer
from flowctl.actions.relatives import Relatives
from flowctl.models.queries import listings
from flowctl.models.queries.paging import MAX_CHOICES
from flowctl.models.transitions import assets, dags, runs
from flowctl.www import access
from flowctl.www.drawing import tallies
from flowctl.www.pages import forms, lists, viewer
from flowctl.www.pages.dag import render

blueprint = Blueprint("run", __name__, url_prefix="/dags/<dag_id>/runs/<run_id>")

_MOST_EVENTS = 20


@blueprint.get("")
def show(dag_id: str, run_id: str) -> Reply:
    with access.db().read() as conn:
        dag = dags.get(conn, dag_id)
        run = runs.get(conn, dag.id, run_id)
        counts = tallies.by_task(access.db(), run)
        spec, members = dags.spec(conn, run.version_pk), None
        if group := forms.text("group"):
            members = sorted(Relatives(spec).members(group))[:MAX_CHOICES]
        where = {"run_pk": run.id, "task_id": members, "state": lists.task_states()}
        page = forms.listed(conn, listings.TASKS, where, ["id"])
        place = {task.task_id: number for number, task in enumerate(spec.tasks)}
        rows = sorted(page.rows, key=lambda row: (place.get(row.task_id, 0), row.map_index))
        return render(
            conn,
            "run",
            dag,
            run=run,
            why=viewer.why(conn).run(run),
            total=tallies.of(counts if members is None else members, counts),
            page=page._replace(rows=rows),
            conf=json.loads(Concealer(conn).json(run.conf)),
            events=assets.consumed_by(conn, run.id, _MOST_EVENTS),
        )
