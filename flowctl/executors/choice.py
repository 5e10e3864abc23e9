"""Finds the executor that the settings name."""

from __future__ import annotations

import pkgutil
import sys

from flowctl.config import settings
from flowctl.executors.base import Executor
from flowctl.spec.errors import Invalid, suggestion

_BUILT_IN = {
    "LocalExecutor": "flowctl.executors.local:LocalExecutor",
    "SequentialExecutor": "flowctl.executors.local:SequentialExecutor",
    "CeleryExecutor": "flowctl.executors.celery:CeleryExecutor",
}


def configured() -> type[Executor]:
    given = settings.current().get("core", "executor")
    short = given.rpartition(".")[2] if given.startswith("airflow.") else given
    for name, path in _BUILT_IN.items():
        if name.lower() in (short.lower(), f"{short.lower()}executor"):
            given = path
    if given not in _BUILT_IN.values():
        sys.path.append(str(settings.current().plugins_folder))
    try:
        found = pkgutil.resolve_name(given)
    except (ImportError, AttributeError, ValueError) as error:
        cause = f" ({error})" if "." in short else ""
        raise Invalid(
            f"[core] executor is {given!r}, which is not one of {', '.join(_BUILT_IN)} or the "
            f"dotted path of a class{cause}.{suggestion(short, _BUILT_IN)}"
        ) from None
    if not (isinstance(found, type) and issubclass(found, Executor)):
        raise Invalid(f"[core] executor {given!r} must subclass flowctl.executors.base.Executor.")
    found.check()
    return found
