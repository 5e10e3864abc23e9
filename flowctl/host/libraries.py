"""Which modules may stay loaded between attempts.

Any other module, such as a team's own package, may work out today's date as it is imported, so it
is treated as part of the DAG file.
"""

from __future__ import annotations

import gc
import importlib
import os
import sys
import sysconfig
import threading
from collections.abc import Iterable
from contextlib import suppress
from importlib import machinery

STANDARD = sysconfig.get_path("stdlib") + os.sep
_OWN = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INSTALLED = tuple(
    {path + os.sep for path in sys.path if path.endswith(("site-packages", "dist-packages"))}
)
_WELL_KNOWN = frozenset(
    """
    aiobotocore aiohttp airflow anyio asgiref asyncssh attr attrs azure bcrypt boto3 botocore bs4
    certifi cffi charset_normalizer click croniter cryptography databricks dateutil deprecated
    docker fsspec google googleapiclient grpc httplib2 httpx idna jinja2 jmespath jsonpath_ng
    jsonschema jsonschema_specifications jwt kubernetes kubernetes_asyncio lxml markupsafe
    methodtools more_itertools msgspec multidict nacl numpy openpyxl packaging pandas paramiko
    pathlib_abc pendulum proto psutil psycopg psycopg2 pyarrow pydantic pydantic_core pymysql pytz
    redis referencing requests rpds s3transfer scipy six sklearn slack_sdk slugify snowflake
    sqlalchemy sqlparse tabulate tenacity typing_extensions tzdata upath urllib3 wrapt yaml yarl
    httpcore openlineage openlineage_sql pluggy setproctitle cosmos
    """.split()  # noqa: SIM905
)
# Importing these does something, or does nothing useful in a host.
_NEVER = frozenset(("antigravity", "this", "readline", "tkinter", "turtle", "idlelib"))
# Importing it imports the users' own extractors.
_LINEAGE_PLUGIN = "airflow.providers.openlineage.plugins.openlineage"
# What each of a library's tasks goes on to import. dbt's adapters are left out: they are anyone's,
# and a database's driver may not survive a fork.
_FOR_ITS_TASKS = {
    "cosmos.operators.local": (
        "dbt.cli.main",
        "dbt.task.build",
        "openlineage.common.provider.dbt.local",
    )
}

preloaded: set[str] = set()  # the installed modules that this process has, and a lean host lacks


def is_library(filename: str) -> bool:
    for folder in _INSTALLED:
        if filename.startswith(folder):
            package = filename[len(folder) :].partition(os.sep)[0].partition(".")[0]
            return package in _WELL_KNOWN or filename.startswith(_OWN)
    ours = filename.startswith(_OWN) and not filename.startswith(_OWN + "_examples")
    return ours or filename.startswith((STANDARD, "<frozen "))


def is_well_known(module: str) -> bool:
    package = module.partition(".")[0]
    return package in _WELL_KNOWN or package in sys.stdlib_module_names


def may_preload(module: str) -> bool:
    is_excluded = module.partition(".")[0] in _NEVER or module == _LINEAGE_PLUGIN
    return is_well_known(module) and not (is_excluded or _is_shadowed(module))


def is_installed(filename: str) -> bool:
    return filename.startswith(_INSTALLED)


def install_folders() -> tuple[str, ...]:
    return _INSTALLED


def keepable(names: Iterable[str]) -> list[str]:
    kept = [
        name
        for name in names
        if name.partition(".")[0] not in _NEVER
        and name != _LINEAGE_PLUGIN
        and is_library(getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or "")
    ]
    return kept + [later for name in kept for later in _FOR_ITS_TASKS.get(name, ())]


def preload(names: Iterable[str]) -> bool:
    """Import the modules, and return whether this process can still be forked."""
    before = set(sys.modules)
    gc.disable()  # importing makes next to no garbage
    for name in names:
        with suppress(Exception):  # the file that needs it will show the error
            if name not in sys.modules and name != _LINEAGE_PLUGIN and not _is_shadowed(name):
                importlib.import_module(name)
    gc.freeze()
    gc.enable()
    for name in sys.modules.keys() - before:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
        if is_installed(file) and is_library(file) and not file.startswith(_OWN):
            preloaded.add(name)
    return threading.active_count() == 1


def _is_shadowed(module: str) -> bool:
    """Whether importing it would run the user's code."""
    name, folders = "", None
    for part in module.split("."):
        name = f"{name}.{part}".lstrip(".")
        if name in sys.modules:
            known = getattr(sys.modules[name], "__dict__", {})
            origin, folders = known.get("__file__"), known.get("__path__")
        elif found := machinery.PathFinder.find_spec(part, folders):
            origin, folders = found.origin, found.submodule_search_locations
        else:
            return False
        if origin:
            return not (is_library(origin) or is_installed(origin))
        # A namespace package may have folders both among the libraries and among the user's files.
        folders = list(getattr(folders, "_path", folders) or ())
    return False
