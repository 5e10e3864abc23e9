"""What the installed provider packages say about themselves."""

from __future__ import annotations

import functools
import pkgutil
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from flowctl.authoring.exceptions import AirflowException
from flowctl.spec.providers import how_to_install

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

# Used when no provider claims the type.
BUILT_IN_HOOKS = {
    "fs": "flowctl.operators.files.FSHook",
    "http": "flowctl.operators.http.HttpHook",
    "https": "flowctl.operators.http.HttpHook",
    "mysql": "flowctl.operators.sql.SqlHook",
    "postgres": "flowctl.operators.sql.SqlHook",
    "sqlite": "flowctl.operators.sql.SqlHook",
}

hooks_imported: list[str] = []  # the modules that `hook_class` had to load, for a host to keep

# Connection types and decorators that are not named after their provider.
_OWNERS = {
    "amazon": ("aws", "athena", "emr", "redshift", "chime"),
    "apache-hdfs": ("webhdfs",),
    "apache-hive": ("hive_cli", "hive_metastore", "hiveserver2"),
    "apache-kafka": ("kafka",),
    "apache-spark": ("pyspark", "spark", "spark_connect", "spark_jdbc", "spark_sql"),
    "cncf-kubernetes": ("kubernetes", "kubernetes_cmd"),
    "common-sql": ("sql",),
    "google": ("gcpbigquery", "gcpcloudsql", "google_cloud_platform"),
    "microsoft-azure": ("adls", "azure", "wasb"),
    "microsoft-mssql": ("mssql",),
    "microsoft-winrm": ("winrm",),
    "slack": ("slackwebhook",),
    "snowflake": ("snowpark",),
}
DECORATORS = frozenset({"docker", "kubernetes", "kubernetes_cmd", "pyspark", "snowpark", "sql"})


class Provider(NamedTuple):
    version: str
    data: dict[str, Any]


def find_packages() -> list[tuple[str, str, EntryPoint]]:
    """Each one's name, version and entry point. It runs none of their code."""
    return _packages_on(tuple(sys.path))


@functools.cache
def _packages_on(_path: tuple[str, ...]) -> list[tuple[str, str, EntryPoint]]:
    from importlib.metadata import entry_points

    points = entry_points(group="apache_airflow_provider")
    found = [(point.dist.name, point.dist.version, point) for point in points if point.dist]
    # flowctl is the standard provider, even where that wheel is installed.
    return [each for each in found if not each[0].endswith("providers-standard")]


@functools.cache
def _described() -> tuple[dict[str, Provider], dict[str, Exception]]:
    found, failed = {}, {}
    for name, version, point in find_packages():
        try:
            found[name] = Provider(version, dict(point.load()()))
        except Exception as error:  # one must not stop the DAGs that use the others
            failed[name] = error
    return found, failed


def installed() -> dict[str, Provider]:
    """Each provider, by the name of its package."""
    return _described()[0]


def failures() -> list[str]:
    """A sentence for each provider that cannot say what it has."""
    return [
        f"The provider {package} did not load: {type(error).__name__}: {error}."
        for package, error in _described()[1].items()
    ]


def declared(section: str) -> Iterator[tuple[str, Any]]:
    """Each item that any provider lists under `section`, with the provider's package name."""
    for package, provider in installed().items():
        for item in provider.data.get(section) or ():
            yield package, item


def owner(name: str) -> str:
    """The provider that is likely to supply a connection type or a decorator."""
    return next((provider for provider, names in _OWNERS.items() if name in names), name)


def hook_class(conn_type: str | None) -> tuple[Any, str]:
    """The hook of a connection type, and the name of its argument for the connection's id."""
    loaded = len(sys.modules)
    paths = BUILT_IN_HOOKS | {
        item["connection-type"]: item["hook-class-name"] for _, item in declared("connection-types")
    }
    if not conn_type:
        raise AirflowException("The connection has no type, so it has no hook.")
    if conn_type not in paths:
        raise AirflowException(
            f"No installed provider has a hook for connections of type {conn_type!r}. "
            + " ".join([how_to_install(owner(conn_type)), *failures()])
        )
    hook = pkgutil.resolve_name(paths[conn_type])
    if len(sys.modules) > loaded:
        hooks_imported.extend(list(sys.modules)[loaded:])
    return hook, hook.conn_name_attr


def task_decorator(name: str) -> Callable[..., Any] | None:
    """`@task.NAME`. Raises ImportError for one of Apache's whose provider is not installed."""
    for _, item in declared("task-decorators"):
        if item["name"] == name:
            found: Callable[..., Any] = pkgutil.resolve_name(item["class-name"])
            return found
    if name in DECORATORS:
        advice = " ".join([how_to_install(owner(name)), *failures()])
        raise ImportError(f"@task.{name} comes with a provider. {advice}")
    return None
