"""PostgreSQL statements that take their rows as one JSON text, `$1`, and name each row `v`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from flowctl.models.columns import Moment, storable
from flowctl.models.driver_errors import STALE_WORDS

Types = Mapping[str, sa.types.TypeEngine[Any]]

_JSON = msgspec.json.Encoder(enc_hook=datetime.isoformat)  # the hook is for its subclasses


def encode(rows: Sequence[Mapping[str, Any]]) -> str:
    with suppress(UnicodeEncodeError):
        if "\\u0000" not in (text := _JSON.encode(rows).decode()):
            return text
    mended = [{k: storable(v) if isinstance(v, str) else v for k, v in r.items()} for r in rows]
    return _JSON.encode(mended).decode()


def source(types: Types, dialect: sa.Dialect) -> str:
    columns = (
        f'"{name}" {"timestamptz" if isinstance(kind, Moment) else kind.compile(dialect)}'
        for name, kind in types.items()
    )
    return f"json_to_recordset($1) AS v({', '.join(columns)})"


def values(types: Types) -> dict[str, str]:
    return {
        name: f'v."{name}"' + (" AT TIME ZONE 'UTC'" if isinstance(kind, Moment) else "")
        for name, kind in types.items()
    }


def as_one_row(value: str) -> str:
    """It is true, but the planner then expects one row, and so looks each up by its key."""
    return f"{value} + 0 = {value}"


def counted(statement: str) -> str:
    """It fails unless `statement` gives `$2` rows. Only an error keeps a commit from following."""
    failure = f"CAST('{STALE_WORDS}' || count(*) AS int)"
    return f"WITH matched AS ({statement}) SELECT {failure} FROM matched HAVING count(*) <> $2"
