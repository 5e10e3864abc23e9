"""The task panel: a page of its own, which scripts also open beside the grid and the graph."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from flask import Blueprint, Response, render_template, request
from flask.typing import ResponseReturnValue as Reply
from werkzeug.utils import secure_filename

from flowctl.actions import runs as run_actions
from flowctl.actions import tasks as task_actions
from flowctl.actions import xcoms
from flowctl.actions.concealing import Concealer
from flowctl.logs.stored import StoredLog
from flowctl.models.database import Conn, Row
from flowctl.models.queries import listings, overview
from flowctl.models.transitions import dags, runs
from flowctl.spec.errors import NotFound
from flowctl.www import access
from flowctl.www.drawing import tallies
from flowctl.www.pages import forms, lists, log_view, viewer

blueprint = Blueprint("task", __name__, url_prefix="/dags/<dag_id>/runs/<run_id>/tasks/<task_id>")

TABS = {"log": "Log", "details": "Details", "rendered": "Rendered", "xcom": "XCom"}
_MOST_ATTEMPTS = 100
_LONGEST_XCOM = 50_000  # characters shown in the page; a longer one is a download
_DOWNLOAD_STEP = 1024 * 1024


def map_index() -> int:
    """Always from the address, which names the task."""
    return forms.whole(request.args.get("map_index"), "map_index", -1, least=-1)


@blueprint.get("")
def show(dag_id: str, run_id: str, task_id: str) -> Reply:
    with access.db().read() as conn:
        run = run_actions.get(conn, dag_id, run_id)
        mine = {"run_pk": run.id, "task_id": task_id}
        first = listings.TASKS.first(conn, mine, ["map_index"])
        if first and first.map_index >= 0 and map_index() < 0:
            return _instances(conn, run, task_id)
        task = task_actions.get(conn, dag_id, run_id, task_id, map_index())
        number = forms.number("try", task.try_number, most=task.try_number)
        attempts = listings.ATTEMPTS.rows(conn, {"ti_pk": task.id}, ["-id"], _MOST_ATTEMPTS)
        of_try = {"ti_pk": task.id, "try_number": number}
        attempt = listings.ATTEMPTS.first(conn, of_try, ["-id"])
        tab = forms.text("tab") if forms.text("tab") in TABS else "log" if number else "details"
        more: dict[str, Any] = {}
        if tab == "log":
            log = StoredLog(access.db(), runs.task_info(task), number)
            more["log"] = log_view.view(log, attempt)
        elif tab == "xcom":
            more = _xcoms(conn, run, task)
        return render_template(
            "task/panel.html",
            run=run,
            task=task,
            spec=dags.tasks(dags.spec(conn, run.version_pk)).get(task_id),
            why=viewer.why(conn).task(task),
            number=number,
            attempt=attempt,
            attempts=attempts,
            outcomes={each.try_number: each.state or task.state for each in reversed(attempts)},
            tab=tab,
            tabs=TABS,
            **more,
        )


def _instances(conn: Conn, run: Row, task_id: str) -> str:
    total = tallies.by_task(access.db(), run)[task_id]
    mine = {"run_pk": run.id, "task_id": task_id}
    state = None if total[0][0] == tallies.WAITING else total[0][0]
    telling = listings.TASKS.first(conn, mine | {"state": [state]}, ["map_index"])
    return render_template(
        "task/instances.html",
        run=run,
        task_id=task_id,
        total=total,
        why=telling and viewer.why(conn).task(telling),
        page=forms.listed(
            conn, listings.TASKS, mine | {"state": lists.task_states()}, ["map_index"]
        ),
    )


def _xcoms(conn: Conn, run: Row, task: Row) -> dict[str, Any]:
    page = forms.paged(lambda *span: overview.xcoms(conn, task.id, _LONGEST_XCOM, *span))
    concealer = Concealer(conn)
    values = {
        row.key: json.loads(concealer.json(row.value, row.key, run.conf, row.secret_spans))
        for row in page.rows
        if row.value is not None
    }
    return {"page": page, "values": values}


def _download(body: str | Iterator[bytes], name: str, kind: str) -> Response:
    response = Response(body, mimetype=kind)
    response.headers.set("Content-Disposition", "attachment", filename=secure_filename(name))
    return response


@blueprint.get("/log")
def log(dag_id: str, run_id: str, task_id: str) -> Reply:
    with access.db().read() as conn:
        task = task_actions.get(conn, dag_id, run_id, task_id, map_index())
    number = forms.number("try", task.try_number, least=1)
    stored = StoredLog(access.db(), runs.task_info(task), number)
    if not stored.exists:
        raise NotFound(f"Try {number} of {task_id!r} has no log.")
    parts = (stored.read(at, _DOWNLOAD_STEP) for at in range(0, stored.size, _DOWNLOAD_STEP))
    return _download(parts, f"{dag_id}.{task_id}.try{number}.log", "text/plain")


@blueprint.get("/xcom")
def xcom(dag_id: str, run_id: str, task_id: str) -> Reply:
    key = request.args.get("key", "")
    with access.db().read() as conn:
        row = xcoms.get(conn, xcoms.Address(dag_id, run_id, task_id, map_index(), key))
        text = Concealer(conn).json(row.value, key, row.conf, row.secret_spans)
    return _download(text, f"{dag_id}.{task_id}.{key}.json", "application/json")
