"""Health, the scheduler and its workers, and the audit log."""

from __future__ import annotations

from collections import Counter

from flask import Blueprint, jsonify, render_template
from flask.typing import ResponseReturnValue as Reply

from flowctl.actions import health
from flowctl.config import settings
from flowctl.models.transitions import attempts, audit, callbacks, services
from flowctl.www import access
from flowctl.www.pages import forms
from flowctl.www.pages.lists import between, containing

blueprint = Blueprint("system", __name__)


@blueprint.get("/health", endpoint="health")
@access.public
def health_report() -> Reply:
    return jsonify(health.report(access.db()))


@blueprint.get("/workers")
def workers() -> Reply:
    with access.db().read() as conn:
        lease = services.lease(conn)
        return render_template(
            "admin/workers.html",
            lease=lease,
            progress=services.last_progress(lease),
            runners=services.runners(conn),
            held=Counter(row.runner_id for row in attempts.live(conn)),
            alerts=forms.listed(conn, callbacks.FAILING, {}),
            executor=settings.current().get("core", "executor"),
            patience=settings.current().seconds("scheduler", "runner_lease"),
        )


@blueprint.get("/audit", endpoint="audit")
@access.operating
def audit_log() -> Reply:
    where = {name: containing(name) for name in ("actor", "event", "dag_id")}
    with access.db().read() as conn:
        page = forms.listed(conn, audit.ENTRIES, where | {"created_at": between()})
    return render_template("admin/audit.html", page=page)
