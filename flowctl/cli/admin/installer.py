"""Installs Apache's provider packages into flowctl's environment, with no Airflow."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import invalidate_caches, metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from flowctl.spec.errors import Conflict, Invalid, NotFound
from flowctl.spec.providers import WHEEL_PREFIX

# What flowctl stands in for.
_AIRFLOW = (
    "apache-airflow",
    "apache-airflow-core",
    "apache-airflow-task-sdk",
    f"{WHEEL_PREFIX}standard",
)
# Airflow brings these, so providers import them without saying so.
_ASSUMED = (
    "aiohttp",
    "attrs",
    "deprecated",
    "httpx",
    "pydantic",
    "python-slugify",
    "tabulate",
    "tenacity",
    f"{WHEEL_PREFIX}common-compat",
)
# Without its extra, none of the amazon provider's deferrable operators work.
_USUAL_EXTRAS = {f"{WHEEL_PREFIX}amazon": {"aiobotocore"}}


@dataclass(frozen=True)
class _Compiled:
    """Packages with no wheels, which build only against a system library."""

    packages: tuple[str, ...]
    programs: tuple[str, ...]  # any of these shows that the library is there
    providers: tuple[str, ...]
    without: str


_COMPILED = (
    _Compiled(
        ("mysqlclient",),
        ("mariadb_config", "mysql_config"),
        ("mysql",),
        "PyMySQL is used in place of mysqlclient, which needs libmariadb-dev to build.",
    ),
    _Compiled(
        ("gssapi", "krb5"),
        ("krb5-config",),
        ("apache-hdfs", "apache-spark", "microsoft-winrm"),
        "Kerberos logins will not work: their packages need libkrb5-dev to build.",
    ),
)


@dataclass(frozen=True)
class Provider:
    name: str
    version: str
    package: str


def installed() -> list[Provider]:
    invalidate_caches()
    points = metadata.entry_points(group="apache_airflow_provider")
    versions = {str(canonicalize_name(p.dist.name)): p.dist.version for p in points if p.dist}
    return [
        Provider(package.removeprefix(WHEEL_PREFIX), version, package)
        for package, version in sorted(versions.items())
        if package not in _AIRFLOW
    ]


def requirement(text: str) -> Requirement:
    """`postgres`, `apache.spark`, `amazon[s3fs]==9.1` or a package's whole name."""
    try:
        wanted = Requirement(text.strip())
    except InvalidRequirement:
        wanted = None
    if not wanted or wanted.url or wanted.marker:
        raise Invalid(f"{text!r} is not a provider's name, such as postgres or amazon==9.1.0.")
    name = canonicalize_name(wanted.name)
    if name in _AIRFLOW[:-1]:
        raise Invalid(f"{name} is Airflow itself, which flowctl stands in for.")
    wanted.name = WHEEL_PREFIX + re.sub(r"^(apache-)?airflow-providers-", "", name)
    wanted.extras |= _USUAL_EXTRAS.get(wanted.name, set())
    return wanted


def install(names: Sequence[str]) -> list[str]:
    """Install the newest release of each, unless it names another. Returns things worth saying.

    Either all are installed or nothing changes.
    """
    wanted = list(map(requirement, names))
    notes = []
    if any(each.name in _AIRFLOW for each in wanted):
        notes.append("The standard provider is built in.")
    wanted = [each for each in wanted if each.name not in _AIRFLOW]
    if not wanted:
        return notes
    left_out = [each for each in _COMPILED if not any(map(shutil.which, each.programs))]
    excluded = [*_AIRFLOW, *(package for each in left_out for package in each.packages)]
    asked = {each.name.removeprefix(WHEEL_PREFIX) for each in wanted}
    kept = {each.name: _no_older(each) for each in installed() if each.name not in asked}
    _install([*_pinned(wanted), *kept.values(), *_ASSUMED, *_own_requirements()], excluded)

    notes += [each.without for each in left_out if asked.intersection(each.providers)]
    brought = [each for each in installed() if each.name not in asked and each.name not in kept]
    return [*notes, *_behind(brought)]


def _no_older(provider: Provider) -> str:
    extras = ",".join(_USUAL_EXTRAS.get(provider.package, ()))
    return f"{provider.package}[{extras}]>={provider.version}"


def _pinned(wanted: list[Requirement]) -> list[str]:
    """Left to choose, the resolver would settle a conflict by going back years."""
    newest = _newest(each.name for each in wanted if not each.specifier)
    return [str(each) if each.specifier else f"{each}=={newest[each.name]}" for each in wanted]


def _behind(brought: list[Provider]) -> Iterator[str]:
    newest = _newest(each.package for each in brought)
    for each in brought:
        if Version(each.version) < Version(newest[each.package]):
            yield (
                f"{each.name} came along at {each.version}, since its newest release, "
                f"{newest[each.package]}, does not fit with the other packages."
            )


def _own_requirements() -> list[str]:
    """Resolved together with the providers, so that no provider can move one out of range."""
    needed = map(Requirement, metadata.requires("flowctl") or ())
    return [str(each) for each in needed if not each.marker or each.marker.evaluate({"extra": ""})]


def _newest(packages: Iterable[str]) -> dict[str, str]:
    if not (asked := "\n".join(packages)):
        return {}
    done = _uv("compile", "--no-deps", "--no-header", "--no-annotate", "-", given=asked)
    if done.returncode:
        raise NotFound(
            "Could not find the provider. Apache's names are like postgres, amazon and "
            f"apache-spark.\n{done.stderr.strip()}"
        )
    return dict(line.split("==") for line in done.stdout.split())


def _install(requirements: list[str], excluded: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        excludes = Path(folder, "excludes.txt")
        excludes.write_text("\n".join(excluded))
        done = _uv("install", "--compile-bytecode", "--excludes", str(excludes), *requirements)
    if done.returncode and "No solution found" in done.stderr:
        raise Conflict(
            "Nothing was installed: that release does not fit with flowctl and the providers "
            f"already here. To choose another, write NAME==VERSION.\n{done.stderr.strip()}"
        )
    if done.returncode:
        raise Invalid(f"The installation failed.\n{done.stderr.strip()}")


def _uv(command: str, *arguments: str, given: str = "") -> subprocess.CompletedProcess[str]:
    from uv import find_uv_bin

    options = ("--quiet", "--color=never", "--python", sys.executable)
    line = [find_uv_bin(), "pip", command, *options, *arguments]
    return subprocess.run(line, input=given, capture_output=True, text=True, check=False)
