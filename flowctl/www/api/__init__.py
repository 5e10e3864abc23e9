"""The REST API: Airflow 3's paths and shapes, over flowctl's actions."""

from __future__ import annotations

from flask import Flask

from flowctl.www.api import (
    assets,
    backfills,
    connections,
    dags,
    document,
    logs,
    pools,
    runs,
    system,
    task_changes,
    task_instances,
    tasks,
    variables,
    xcoms,
)
from flowctl.www.api.routing import Rest

GROUPS = (
    system.login,
    dags.routes,
    tasks.routes,
    runs.routes,
    task_instances.routes,
    task_changes.routes,
    logs.routes,
    xcoms.routes,
    variables.routes,
    connections.routes,
    pools.routes,
    backfills.routes,
    assets.routes,
    system.routes,
)


def register(app: Flask) -> None:
    app.url_map.converters["rest"] = Rest
    for group in GROUPS:
        app.register_blueprint(group.blueprint, name=f"api_{group.blueprint.name}")
    app.add_url_rule("/openapi.json", "openapi", lambda: document.reply(GROUPS))
