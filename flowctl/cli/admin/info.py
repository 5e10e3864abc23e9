"""`flowctl info`."""

from __future__ import annotations

import os
import platform
import sys
from contextlib import closing
from importlib import metadata
from pathlib import Path
from typing import Any

import click

from flowctl.actions import database
from flowctl.cli import output as out
from flowctl.cli import session
from flowctl.config import settings
from flowctl.models.queries import services
from flowctl.models.queries.dag_files import BROKEN, FILES
from flowctl.models.queries.dags import DAGS
from flowctl.spec.errors import FlowctlError
from flowctl.spec.version import AIRFLOW_VERSION, __version__

_PROVIDER = "apache-airflow-providers-"


def _from_database(anonymize: bool) -> dict[str, Any]:
    with closing(database.configured()) as db:
        revision = database.revision(db)
        found = {"database": db.kind if anonymize else str(db), "schema": revision or "not set up"}
        if not database.is_current(db):
            return found
        reader = session.reader(db)
        lease = services.lease(reader)
        place = "" if anonymize else f" on {lease.hostname} (process {lease.pid})"
        return found | {
            "scheduler": f"alive{place}" if lease.scheduler_is_alive else "none",
            "workers": len(services.workers(reader)),
            "dags": DAGS.count(reader, {"is_stale": False}),
            "import_errors": FILES.count(reader, BROKEN),
        }


@click.command()
@click.option("--anonymize", is_flag=True, help="Leave out the names of people and machines.")
@out.option
def info(anonymize: bool, output: str) -> None:
    """Describe this installation, for a bug report. It shows no password."""
    config = settings.current()
    paths = {
        "executable": sys.executable,
        "home": config.home,
        "config_file": config.file if config.file.exists() else None,
        "dags_folder": config.dags_folder,
        "plugins_folder": config.plugins_folder,
        "base_log_folder": config.logs_folder,
    }
    if anonymize:
        home = str(Path.home()).rstrip("/") + "/"
        paths = {name: path and str(path).replace(home, "~/", 1) for name, path in paths.items()}
    try:
        stored = _from_database(anonymize)
    except FlowctlError as error:
        stored = {"database": "it cannot be used" if anonymize else str(error)}
    providers = {
        f"{package.name.removeprefix(_PROVIDER)} {package.version}"
        for package in metadata.distributions()
        if (package.name or "").startswith(_PROVIDER)
    }
    record = {
        "version": __version__,
        "answers_as_airflow": AIRFLOW_VERSION,
        "python": platform.python_version(),
        "system": platform.platform(),
        "cores": os.cpu_count(),
        **paths,
        "executor": config.get("core", "executor"),
        **stored,
        "providers": sorted(providers),
    }
    out.show_one(record, output)
