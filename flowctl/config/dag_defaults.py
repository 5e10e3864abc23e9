"""The settings that end up in a DAG's stored description, such as its zone and its catchup."""

from __future__ import annotations

import functools
import os
import re

from flowctl.config import settings
from flowctl.config.options import OPTIONS
from flowctl.spec import footprint

_KEYS = re.compile(
    r"default|_per_dag$|_data_intervals$|^airflow_version$|^batch_asset_events$"
    r"|^disable_bundle_versioning$|^max_snapshot|^executor$"
)


@functools.cache
def _names() -> list[settings.Key]:
    return [
        (section, key) for section, keys in OPTIONS.items() for key in keys if _KEYS.search(key)
    ]


def for_reading() -> list[settings.Key]:
    """Those, and the settings that decide which files are read."""
    return [*_names(), ("core", "dag_discovery_safe_mode"), ("core", "dag_ignore_file_syntax")]


def digest() -> str:
    """Differs when one of them does, which is when DAG files have to be read again."""
    config = settings.current()
    return footprint.digest(repr([config.get(*name) for name in _names()] + _lineage()))


def mentions_lineage() -> bool:
    """Without any setting of its own, OpenLineage is off."""
    config = settings.current()
    config.follow_environment()
    return bool(_lineage()) or any(section == "openlineage" for section, _ in config.unfetched)


def _lineage() -> list[str]:
    """What decides whether OpenLineage's plugin has a listener."""
    given = settings.current().given
    found = {key: value for (section, key), (value, _) in given.items() if section == "openlineage"}
    found |= {name: os.environ[name] for name in os.environ if name.startswith("OPENLINEAGE_")}
    return [
        f"{key}={value if 'disabled' in key.lower() else bool(value)}"
        for key, value in sorted(found.items())
    ]
