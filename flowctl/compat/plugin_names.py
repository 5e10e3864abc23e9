"""Airflow 1.10 offered a plugin's classes as `airflow.operators.[PLUGIN.]Class`."""

from __future__ import annotations

import importlib
from typing import Any

# Each package, and the lists of a plugin that show under it.
_KINDS = {
    "airflow.operators": ("operators", "sensors"),
    "airflow.sensors": ("sensors",),
    "airflow.hooks": ("hooks",),
    "airflow.macros": ("macros",),
}


def _offered(package: str) -> dict[str, dict[str, Any]]:
    """Each plugin's members, by the plugin's name."""
    if package not in _KINDS:
        return {}
    from flowctl.authoring.plugins import registered

    return {
        str(plugin.name): {
            member.__name__: member
            for kind in _KINDS[package]
            for member in getattr(plugin, kind, ())
        }
        for plugin in registered()
    }


def module(path: str) -> dict[str, Any] | None:
    package, _, name = path.rpartition(".")
    return _offered(package).get(name)


def attribute(package: str, name: str, default: object) -> Any:
    offered = _offered(package)
    if name in offered:
        return importlib.import_module(f"{package}.{name}")
    return next((members[name] for members in offered.values() if name in members), default)
