"""Turns the configured address into one that flowctl can use, or says why it cannot."""

from __future__ import annotations

import os
import re
from pathlib import Path

import sqlalchemy as sa

from flowctl.spec.errors import Invalid

# For each database, the driver that flowctl uses, and the others whose addresses mean the same.
_DRIVERS = {
    "sqlite": ("pysqlite",),
    "postgresql": ("psycopg2", "psycopg"),
    "mysql": ("pymysql", "mysqldb"),
}
_OTHER_NAMES = {"postgres": "postgresql", "mariadb": "mysql"}
_MOUNTS = Path("/proc/self/mounts")
_NETWORK_FILE_SYSTEM = re.compile(
    r"nfs4?|cifs|smb3|smbfs|afs|ceph|lustre|gpfs|beegfs|gfs2|ocfs2|davfs"
    r"|(fuse\.)?glusterfs|fuse\.(sshfs|s3fs|gcsfuse|rclone|ceph-fuse|juicefs|blobfuse2?)"
)


def parse(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise Invalid(
            "[database] sql_alchemy_conn is not a database URL such as postgresql://user@host/name."
        ) from None
    name, _, driver = url.drivername.partition("+")
    kind = _OTHER_NAMES.get(name, name)
    if kind not in _DRIVERS:
        raise Invalid(f"flowctl runs on SQLite, PostgreSQL or MySQL, not {url.drivername!r}.")
    if driver and driver not in _DRIVERS[kind]:
        raise Invalid(
            f"flowctl cannot use the driver {driver!r}. "
            f"Begin [database] sql_alchemy_conn with {name}:// instead."
        )
    if kind != "sqlite":
        return url.set(drivername=f"{kind}+{_DRIVERS[kind][0]}")
    if not url.database or url.database == ":memory:":
        raise Invalid("A SQLite database must be a file: several processes share it.")
    path = os.path.abspath(os.path.expanduser(url.database))
    if _NETWORK_FILE_SYSTEM.fullmatch(system := _file_system_of(path)):
        raise Invalid(
            f"The SQLite database {path} is on a network file system ({system}), where SQLite's "
            "locks and write-ahead log are unsafe and can corrupt it. Point [database] "
            "sql_alchemy_conn at a file on a local disk, or at PostgreSQL or MySQL."
        )
    return url.set(drivername=kind, database=path)


def _file_system_of(path: str) -> str:
    """Its type, where the system lists its mounts."""
    if not _MOUNTS.exists():
        return ""
    types = {}
    for line in os.fsdecode(_MOUNTS.read_bytes()).rstrip("\n").split("\n"):
        _, escaped, system, *_ = line.split(" ")
        types[re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), escaped)] = system
    real = Path(os.path.realpath(path))
    return next((types[str(place)] for place in (real, *real.parents) if str(place) in types), "")
