"""Starting a run from a form that is built from the DAG's params."""

from __future__ import annotations

import json
from typing import Any

from flask import Blueprint, request, url_for
from flask.typing import ResponseReturnValue as Reply

from flowctl.actions import dags as dag_actions
from flowctl.actions import runs
from flowctl.models.queries import dags
from flowctl.rules import params
from flowctl.rules.new_runs import ManualRun
from flowctl.spec.errors import Invalid
from flowctl.www import access
from flowctl.www.drawing import param_fields
from flowctl.www.pages import forms, viewer
from flowctl.www.pages.dag import MOST_RUNS_UNASKED

blueprint = access.operating(Blueprint("trigger", __name__))


def _conf(fields: list[param_fields.Field]) -> dict[str, Any]:
    """The params' fields, under whatever the JSON field says."""
    try:
        extra = json.loads(forms.text("conf") or "{}")
    except (ValueError, RecursionError) as error:
        raise Invalid(f"This is not JSON: {error}", "conf") from None
    if not isinstance(extra, dict):
        raise Invalid('This must be a JSON object, such as {"key": "value"}.', "conf")
    conf = {}
    for field in fields:
        sent = request.form.getlist(field.key)
        # A secret's default is not put in the page, and is not copied into the run either.
        keeps_secret = field.is_secret and not any(sent) and not field.is_required
        # A browser sends nothing for an unticked box, so `shown` tells that from a missing field.
        is_offered = sent or field.name in request.form.getlist("shown")
        if is_offered and not keeps_secret and field.name not in extra:
            conf[field.name] = field.read(sent)
    try:
        params.validate({field.name: field.param for field in fields}, conf | extra)
    except Invalid as error:  # a param may share its name with one of the form's own fields
        place = next(field.key for field in fields if field.name == error.field)
        raise Invalid(str(error), "conf" if error.field in extra else place) from None
    return conf | extra


@blueprint.route("/dags/<dag_id>/trigger", methods=["GET", "POST"])
def form(dag_id: str) -> Reply:
    reader = access.reader()
    dag = dags.get(reader, dag_id)
    fields = param_fields.fields(dags.spec(reader, dag).params, viewer.zone())

    def submit() -> Reply:
        wanted = ManualRun(
            run_id=forms.text("run_id"),
            logical_date=forms.moment("logical_date"),
            conf=json.dumps(_conf(fields)),
            note=forms.text("note"),
        )
        unpause = "unpause" in request.form
        run = runs.trigger(access.db(), access.actor(), dag_id, wanted, unpause=unpause)
        waits = " It waits until the DAG is unpaused." if dag.is_paused and not unpause else ""
        graph = url_for("charts.graph", dag_id=dag_id, run_id=run.run_id)
        return forms.done(f"Triggered {dag_id}.{waits}", graph, go="show" in request.args)

    owed = dag_actions.owed(access.db(), access.actor(), dag_id) if dag.is_paused else None
    offered = owed is not None and owed.runs <= MOST_RUNS_UNASKED
    return forms.sheet("trigger", submit, dag=dag, fields=fields, owed=owed, unpause=offered)
