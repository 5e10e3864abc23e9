"""`macros` in templates, and `airflow.macros`. A plugin's macros appear under its name."""

from __future__ import annotations

import json
import time
import uuid
from datetime import datetime, timedelta
from importlib import import_module
from random import random
from typing import Any

import dateutil
import pendulum

__all__ = [
    "datetime",
    "datetime_diff_for_humans",
    "dateutil",
    "ds_add",
    "ds_format",
    "ds_format_locale",
    "json",
    "random",
    "time",
    "timedelta",
    "uuid",
]


def ds_add(ds: str, days: int) -> str:
    """The day `days` after `ds`, both as YYYY-MM-DD."""
    if not days:
        return str(ds)
    return (datetime.strptime(str(ds), "%Y-%m-%d") + timedelta(days=days)).strftime("%Y-%m-%d")


def ds_format(ds: str, input_format: str, output_format: str) -> str:
    return datetime.strptime(str(ds), input_format).strftime(output_format)


def ds_format_locale(ds: str, input_format: str, output_format: str, locale: Any = None) -> str:
    """Like `ds_format`, with an output format in Babel's notation. Babel must be installed."""
    moment = datetime.strptime(str(ds), input_format)
    return str(
        import_module("babel.dates").format_datetime(
            moment, output_format, locale=locale or "en_US"
        )
    )


def datetime_diff_for_humans(dt: Any, since: pendulum.DateTime | None = None) -> str:
    return str(pendulum.instance(dt).diff_for_humans(since))


def __getattr__(name: str) -> Any:
    if name == "yaml":
        return import_module("yaml")
    if not name.startswith("_"):
        from flowctl.authoring import plugins, scope

        by_plugin = plugins.macros()
        if name in by_plugin:
            return by_plugin[name]
        if scope.current_dialect().original_context:  # which also offered each by its own name
            for offered in by_plugin.values():
                if hasattr(offered, name):
                    return getattr(offered, name)
    raise AttributeError(f"There is no macro, or plugin with macros, named {name!r}.")
