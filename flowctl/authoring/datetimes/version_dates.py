"""Gives a date the behaviour that it has under a file's Airflow version."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from flowctl.rules.dialects.versions import Dialect


def dated(moment: datetime | None, dialect: Dialect) -> Any:
    """`moment`, in the release of pendulum that came with that Airflow."""
    if moment is None or dialect.pendulum == 3:
        return moment
    from flowctl.authoring.datetimes import old_pendulum

    return old_pendulum.as_in(dialect.pendulum, moment)
