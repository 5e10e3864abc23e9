"""A variable as an entry of a file."""

from __future__ import annotations

import json
import math
from contextlib import suppress
from typing import Any

from flowctl.actions.resources.transfer.env_files import Remarked
from flowctl.actions.resources.variables import Variable


def _is_wrapper(value: Any) -> bool:
    """Airflow 3 exports a description this way. Any other object is a value in its own right."""
    return isinstance(value, dict) and value.keys() == {"value", "description"}


def from_file(key: str, value: Any) -> Variable:
    description = None
    if isinstance(value, Remarked):
        value, description = value.text, value.fields.get("description")
    elif _is_wrapper(value):
        value, description = value["value"], value["description"]
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return Variable(key, text, None if description is None else str(description))


def for_env(variable: Variable) -> str | Remarked:
    if variable.description:
        return Remarked(variable.value, {"description": variable.description})
    return variable.value


def for_file(variable: Variable) -> Any:
    """JSON is written out as such where reading it back gives the same text."""
    value: Any = variable.value
    with suppress(ValueError, RecursionError):
        decoded = json.loads(value, parse_float=_plain_float, parse_constant=_plain_float)
        if not isinstance(decoded, str) and json.dumps(decoded, ensure_ascii=False) == value:
            value = decoded
    if variable.description or (isinstance(value, dict) and "value" in value):
        return {"value": value, "description": variable.description}
    return value


def _plain_float(text: str) -> float:
    if not math.isfinite(number := float(text)) or "e" in text:
        raise ValueError("YAML spells it another way")
    return number
