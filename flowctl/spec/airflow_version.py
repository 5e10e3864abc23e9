"""Which Airflow a DAG follows, as data."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from msgspec import Struct

# 2 or 3, meaning the newest release of that line, or a release such as "1.10", "2.5" or "2.8.0".
AirflowVersion = int | str

# Where a choice came from. "set" is by a command, an upgrade or a statement that is gone.
# "shown" is by evidence that agrees, and "assumed" for want of it.
Basis = Literal["stated", "set", "shown", "assumed"]

_NEWEST = 999


def release(version: AirflowVersion) -> tuple[int, int, int]:
    """For comparing versions. A part that is left out counts as the newest."""
    major, minor, patch, *_ = (*map(int, str(version).split(".")), _NEWEST, _NEWEST)
    return major, minor, patch


def major(version: AirflowVersion) -> int:
    return release(version)[0]


class Choice(Struct, frozen=True, omit_defaults=True):
    """The version that a DAG file follows. It is stored with each of the file's DAGs."""

    version: AirflowVersion
    reason: str
    is_settled: bool = False  # only a statement or a command may change it
    basis: Basis = "set"


class Handover(Struct, frozen=True):
    """How a DAG was scheduled until its version was switched, for the runs begun or owed then."""

    until: datetime
    data_intervals: bool
    catchup: bool
