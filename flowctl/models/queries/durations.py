"""The length of a span of time, as a column that a list can be filtered and ordered by."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement

from flowctl.models.columns import MYSQL


class Seconds(FunctionElement[float]):
    """From one moment to another."""

    type = sa.Double()
    inherit_cache = True


_SECONDS = {
    "sqlite": "round((julianday({1}) - julianday({0})) * 86400.0, 3)",
    "postgresql": "date_part('epoch', {1} - {0})",
    **dict.fromkeys(MYSQL, "(timestampdiff(microsecond, {0}, {1}) / 1e6)"),
}


@compiles(Seconds)
def _seconds(element: Seconds, compiler: Any, **options: Any) -> str:
    moments = (compiler.process(clause, **options) for clause in element.clauses)
    return _SECONDS[compiler.dialect.name].format(*moments)
