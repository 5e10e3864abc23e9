"""The settings that end up in a DAG's stored description, such as its zone and its catchup."""

from __future__ import annotations

import re

from flowctl.config import settings
from flowctl.config.options import OPTIONS
from flowctl.spec import footprint

_KEYS = re.compile(r"default|_per_dag$|_data_intervals$|^airflow_version$|^batch_asset_events$")


def digest() -> str:
    """Differs when one of them does, which is when DAG files have to be read again."""
    config = settings.current()
    values = [
        config.get(section, key)
        for section, options in OPTIONS.items()
        for key in options
        if _KEYS.search(key)
    ]
    return footprint.digest(repr(values))
