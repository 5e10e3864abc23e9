"""Plugins, from the plugins folder and from installed packages. They load on first need."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import re
import sys
import types
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from flowctl.config import dag_defaults, discovery, overlay, settings

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

# What a plugin may hold that flowctl does not use. These decide who may act, when work runs or who
# is told, and the others only what is shown.
RELIED_ON = (
    "fastapi_root_middlewares",
    "team_name",
    "ti_deps",
)
NOT_ACTED_ON = (
    "admin_views",
    "appbuilder_menu_items",
    "appbuilder_views",
    "executors",
    "external_views",
    "fastapi_apps",
    "flask_blueprints",
    "menu_links",
    "react_apps",
    "ui_actions",
    "ui_translations",
)
DROPPED = ("executors", "ti_deps")

# Apache's providers plug into Airflow's web server, but for Hive's macros and OpenLineage.
# The listeners of dag-factory and Cosmos only send usage figures.
_FOR_AIRFLOWS_SERVICES = re.compile(
    r"airflow\.providers\.(?!apache\.hive\.|openlineage\.)|dagfactory\.|cosmos\."
)
# Its plugin loads every provider's description, only to find that it is off.
_LINEAGE = "airflow.providers.openlineage."

_LISTENERS = "flowctl.authoring.listeners"  # its library is not loaded for those who have none

_defined: dict[str, type[AirflowPlugin]] = {}
_started = False
# The plugins that could not be loaded, each by its file or entry point.
failures: dict[str, Exception] = {}


class AirflowPlugin:
    """Adds macros, links and classes. Subclass it, with a `name`, in the plugins folder."""

    name: ClassVar[str | None] = None
    operators: ClassVar[Sequence[type]] = ()
    sensors: ClassVar[Sequence[type]] = ()
    hooks: ClassVar[Sequence[type]] = ()
    macros: ClassVar[Sequence[Any]] = ()
    listeners: ClassVar[Sequence[Any]] = ()
    timetables: ClassVar[Sequence[type]] = ()  # a timetable works whether it is listed or not
    deadline_references: ClassVar[Sequence[type]] = ()  # and so does a reference
    priority_weight_strategies: ClassVar[Sequence[type]] = ()  # and a strategy
    global_operator_extra_links: ClassVar[Sequence[Any]] = ()
    operator_extra_links: ClassVar[Sequence[Any]] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.name:
            _defined[cls.name] = cls
            links.cache_clear()

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        """Runs once in each process that loads the plugins."""


@functools.cache
def entry_points() -> EntryPoints:
    """Those of plugins and policies. Finding them reads every installed package's metadata."""
    from importlib import metadata

    everything = metadata.entry_points()
    return metadata.EntryPoints(
        point
        for group in ("airflow.plugins", "airflow.policy")
        for point in everything.select(group=group)
        if not _FOR_AIRFLOWS_SERVICES.match(point.value)
    )


def registered() -> list[type[AirflowPlugin]]:
    """A plugin that asks while they load gets those that came before it."""
    global _started
    if not _started:
        _started = True
        folder = settings.current().plugins_folder
        for path in _files_in(str(folder)):
            attempt(path, functools.partial(_load_file, Path(path), folder))
        for point in entry_points().select(group="airflow.plugins"):
            if not point.value.startswith(_LINEAGE) or dag_defaults.mentions_lineage():
                attempt(point.value, point.load)
        for name, plugin in list(_defined.items()):
            attempt(name, plugin().on_load)
    return list(_defined.values())


def _files_in(folder: str) -> list[str]:
    """A run has the plugins of its snapshot, and none that has been added since."""
    listed = overlay.copy_of(folder) if overlay.tree() else folder
    if listed is None:
        return []
    return sorted(folder + path.removeprefix(listed) for path in discovery.candidates(listed))


def attempt(source: str, load: Any) -> None:
    try:
        load()
    except Exception as error:  # one broken plugin must not stop the DAGs that do not use it
        failures[source] = error


def _load_file(path: Path, folder: Path) -> None:
    source = overlay.read_module(str(path))
    if path.suffix != ".py" or b"AirflowPlugin" not in source:
        return  # a helper module, which loads when something imports it
    parts = path.relative_to(folder).with_suffix("").parts
    name = ".".join(parts).removesuffix(".__init__")
    try:
        found = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        found = None
    if found is not None and found.origin == str(path):
        importlib.import_module(name)  # under the name that DAG files import it by
    else:
        module = types.ModuleType("_".join(("plugin", *parts)))
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))


def listener_hooks() -> list[str]:
    """The hooks that any listener has."""
    if not any(plugin.listeners for plugin in registered()) and _LISTENERS not in sys.modules:
        return []
    hooks: list[str] = importlib.import_module(_LISTENERS).implemented()
    return hooks


def macros() -> dict[str, types.SimpleNamespace]:
    """Templates call these as `macros.PLUGIN.FUNCTION`."""
    return {
        str(plugin.name): types.SimpleNamespace(**{f.__name__: f for f in plugin.macros})
        for plugin in registered()
        if plugin.macros
    }


def integrate_macros_plugins() -> None:
    """The scripts of `@task.kubernetes` and `@task.docker` call it. Macros load on first need."""


@functools.cache
def links(operator_class: type) -> tuple[list[Any], list[Any]]:
    """The links for every operator, and those for this class."""
    plugins = registered()
    return (
        [link for plugin in plugins for link in plugin.global_operator_extra_links],
        [
            link
            for plugin in plugins
            for link in plugin.operator_extra_links
            if operator_class in link.operators
        ],
    )
