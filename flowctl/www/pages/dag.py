"""A DAG's code and details, its switch, and the heading that all its pages share."""

from __future__ import annotations

from typing import Any

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue as Reply

from flowctl.actions import dags as dag_actions
from flowctl.actions.concealing import Concealer
from flowctl.actions.confirming import facts
from flowctl.models.queries import dag_files, dags, runs
from flowctl.models.queries.dags import VERSIONS, DagRecord
from flowctl.models.queries.reader import Reader
from flowctl.rules import wording
from flowctl.spec.errors import Invalid, NotFound
from flowctl.www import access
from flowctl.www.drawing import rich_text
from flowctl.www.pages import addresses, forms, viewer

blueprint = Blueprint("dag", __name__, url_prefix="/dags/<dag_id>")

MOST_RUNS_UNASKED = 10  # that unpausing may create without a confirmation
_VERSIONS_OFFERED = 50


def render(reader: Reader, template: str, dag: DagRecord, **context: Any) -> str:
    trouble = dag.is_stale or dag.error or dag.pause_reason
    return render_template(
        f"dag/{template}.html",
        dag=dag,
        file=dag_files.find(reader, dag.path),
        dag_tags=dags.tags(reader, [dag.id])[dag.id],
        dag_trouble=viewer.why(reader).dag(dag) if trouble else None,
        **context,
    )


@blueprint.get("", strict_slashes=False)
@blueprint.get("/grid")
def start(dag_id: str) -> Reply:
    return redirect(addresses.dag_url(dag_id))


@blueprint.get("/code")
def code(dag_id: str) -> Reply:
    reader = access.reader()
    dag, run_id = dags.get(reader, dag_id), forms.text("run_id")
    run = runs.get(reader, dag_id, run_id) if run_id else None
    mine, number = {"dag_pk": dag.id}, forms.number("version", None)
    wanted = {"number": number} if number else {"id": (run or dag).version_pk}
    shown = VERSIONS.first(reader, mine | wanted)
    if shown is None:
        raise NotFound(f"DAG {dag_id!r} has no version {number}.")
    source = rich_text.python(dags.source(reader, shown.id), dags.spec(reader, shown).line)
    versions = VERSIONS.rows(reader, mine, limit=_VERSIONS_OFFERED)
    versions += [] if shown in versions else [shown]
    return render(reader, "code", dag, run=run, source=source, shown=shown, versions=versions)


@blueprint.get("/details")
def details(dag_id: str) -> Reply:
    reader = access.reader()
    dag, concealer = dags.get(reader, dag_id), Concealer(reader)
    spec = dags.spec(reader, dag)
    params = {
        name: (param, param.default and concealer.json(param.default, name))
        for name, param in spec.params.items()
    }
    sharing, why = dag_files.sharing(reader, dag.path), viewer.why(reader).dag(dag)
    return render(reader, "details", dag, spec=spec, params=params, sharing=sharing, why=why)


@blueprint.post("/switch")
def switch(dag_id: str) -> Reply:
    if (wanted := forms.text("turn")) not in ("on", "off"):
        raise Invalid("turn must be on or off.", "turn")
    owed = dag_actions.owed(access.db(), access.actor(), dag_id) if wanted == "on" else None

    def submit() -> Reply:
        dag_actions.set_paused(access.db(), access.actor(), dag_id, wanted == "off")
        made = f" {owed.sentence(viewer.zone())}" if owed and owed.runs else ""
        message = f"{dag_id} is {'paused' if wanted == 'off' else 'active'}.{made}"
        return forms.done(message, addresses.dag_url(dag_id))

    is_confirmed = "confirmed" in request.form
    if owed is None or (owed.runs <= MOST_RUNS_UNASKED and not is_confirmed):
        return forms.act(submit)
    return forms.sheet(
        "unpause",
        submit,
        shows=lambda reader: facts.of_unpausing(reader, dag_id),
        only_show=not is_confirmed,
        dag_id=dag_id,
        owed=owed,
    )


@blueprint.route("/delete", methods=["GET", "POST"])
@access.operating
def delete(dag_id: str) -> Reply:
    def submit() -> Reply:
        count = wording.count(dag_actions.delete(access.db(), access.actor(), dag_id), "run")
        return forms.done(f"Deleted {dag_id} and its {count}.", url_for("home.dags"), go=True)

    warning = (
        "All its runs and their logs are deleted for good. "
        "If its file is still there, it comes back as a new DAG, paused."
    )
    return forms.confirm(
        f"Delete {dag_id}?",
        warning,
        "Delete DAG",
        submit,
        lambda reader: facts.of_dag(reader, dag_id),
    )
