"""The task panel: a page of its own, which scripts also open beside the grid and the graph."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from flask import Blueprint, Response, render_template, request
from flask.typing import ResponseReturnValue as Reply

from flowctl.actions.code_history import regressions
from flowctl.actions.concealing import Concealer
from flowctl.actions.tasks import open_log
from flowctl.models.queries import attempts as attempt_queries
from flowctl.models.queries import charts, dags, runs, tasks, versions, xcoms
from flowctl.models.queries.attempts import ATTEMPTS
from flowctl.models.queries.reader import Reader
from flowctl.models.queries.runs import RunRecord
from flowctl.models.queries.tasks import TASKS, TaskRecord
from flowctl.models.queries.xcoms import Address
from flowctl.rules.graph import graph_of
from flowctl.spec.errors import NotFound
from flowctl.spec.states import TaskState
from flowctl.www import access
from flowctl.www.drawing import tallies
from flowctl.www.pages import approvals, forms, lists, live, log_view, viewer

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
    reader = access.reader()
    run = runs.get(reader, dag_id, run_id)
    iteration = forms.iteration()
    mine = {"run_pk": run.id, "task_id": task_id, "iteration": iteration}
    first = TASKS.first(reader, mine, ["map_index"])
    if first and map_index() < 0 and (first.map_index >= 0 or (first.iteration and not iteration)):
        return _instances(reader, run, first, iteration)
    task = tasks.get(reader, run, task_id, map_index(), iteration)
    number = forms.number(
        "try", min(live.held() or task.try_number, task.try_number), most=task.try_number
    )
    attempts = ATTEMPTS.rows(reader, {"ti_pk": task.id}, ["-id"], _MOST_ATTEMPTS)
    attempt = attempt_queries.last(reader, task.id, number)
    tabs, usual = TABS, "log" if number else "details"
    if approvals.has_asked(reader, task):
        tabs = {approvals.TAB: "Question"} | TABS
        usual = approvals.TAB if task.state is TaskState.AWAITING_INPUT else usual
    tab = forms.text("tab") if forms.text("tab") in tabs else usual
    version_pk = (attempt and attempt.version_pk) or run.version_pk
    snapshot = attempt.snapshot if attempt else None
    more: dict[str, Any] = {}
    if tab == "log":
        log = open_log(access.db(), task, number)
        more["log"] = log_view.view(log, attempt, number if number < task.try_number else None)
    elif tab == "xcom":
        more = _xcoms(reader, run, task)
    elif tab == approvals.TAB:
        more = approvals.of_task(reader, task)
    return render_template(
        "task/panel.html",
        run=run,
        task=task,
        spec=graph_of(dags.spec_at(reader, version_pk)).tasks.get(task_id),
        version_pk=version_pk,
        versions=versions.by_pk(
            reader, [version_pk, run.version_pk, *(a.version_pk for a in attempts)]
        ),
        commit=versions.commits_of_runs(reader, [snapshot]).get(snapshot or ""),
        regression=regressions.of_try(reader, task, attempt),
        why=viewer.why(reader).task(task),
        number=number,
        attempt=attempt,
        attempts=attempts,
        running_time=charts.running_time(reader, task.id, datetime.now(UTC)),
        outcomes={each.try_number: each.state or task.state for each in reversed(attempts)},
        tab=tab,
        tabs=tabs,
        **more,
    )


def _instances(reader: Reader, run: RunRecord, first: TaskRecord, iteration: int | None) -> str:
    # Outside a loop, an index gives the order, and a wide task needs no sorting.
    task_id, is_looped = first.task_id, bool(first.iteration)
    order = ["iteration", "map_index"] if is_looped else ["map_index"]
    mine = {"run_pk": run.id, "task_id": task_id, "iteration": iteration}
    if iteration:
        counts = TASKS.tally(reader, mine, "state").items()
        total = tallies.merged(*(((state or tallies.WAITING, n),) for (state,), n in counts))
    else:
        total = tallies.by_task(reader, run)[task_id]
    state = None if total[0][0] == tallies.WAITING else total[0][0]
    latest_first = ["-iteration", "map_index"] if is_looped else order
    telling = TASKS.first(reader, mine | {"state": [state]}, latest_first)
    last = attempt_queries.last(reader, telling.id) if telling else None
    return render_template(
        "task/instances.html",
        regression=telling and regressions.of_try(reader, telling, last),
        run=run,
        task_id=task_id,
        total=total,
        iteration=iteration or 0,
        why=telling and viewer.why(reader).task(telling),
        page=forms.listed(reader, TASKS, mine | {"state": lists.task_states()}, order),
    )


def _xcoms(reader: Reader, run: RunRecord, task: TaskRecord) -> dict[str, Any]:
    page = forms.paged(lambda *span: xcoms.previews(reader, task.id, _LONGEST_XCOM, *span))
    concealer = Concealer(reader)
    values = {
        row.key: json.loads(concealer.json(row.value, row.key, run.conf, row.secret_spans))
        for row in page.rows
        if row.value is not None
    }
    return {"page": page, "values": values}


def _download(body: str | Iterator[bytes], kind: str, ending: str, *ids: str) -> Response:
    """Named by its DAG, run, task and map index, so that no two downloads are named alike."""
    index = [str(map_index())] if map_index() >= 0 else []
    iteration = [f"iteration{number}"] if (number := forms.iteration()) else []
    name = re.sub(r"[^\w.-]+", "-", ".".join([*ids, *iteration, *index, ending]))
    names = {"filename": name.encode("ascii", "replace").decode().replace("?", "_")}
    if not name.isascii():
        names["filename*"] = f"UTF-8''{quote(name)}"
    response = Response(body, mimetype=kind)
    response.headers.set("Content-Disposition", "attachment", **names)
    return response


@blueprint.get("/log")
def log(dag_id: str, run_id: str, task_id: str) -> Reply:
    task = tasks.named(access.reader(), dag_id, run_id, task_id, map_index(), forms.iteration())
    number = forms.number("try", task.try_number, least=1)
    stored = open_log(access.db(), task, number)
    if not stored.exists:
        raise NotFound(stored.trouble or f"Try {number} of {task_id!r} has no log.")
    parts = (stored.read(at, _DOWNLOAD_STEP) for at in range(0, stored.size, _DOWNLOAD_STEP))
    return _download(parts, "text/plain", f"try{number}.log", dag_id, run_id, task_id)


@blueprint.get("/xcom")
def xcom(dag_id: str, run_id: str, task_id: str) -> Reply:
    key = request.args.get("key", "")
    reader = access.reader()
    row = xcoms.get(reader, Address(dag_id, run_id, task_id, map_index(), key, forms.iteration()))
    text = Concealer(reader).xcom(row)
    return _download(text, "application/json", f"{key}.json", dag_id, run_id, task_id)
