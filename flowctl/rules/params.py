"""Checks a run's conf against the params of its DAG."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from flowctl.config import settings
from flowctl.spec.dag import ParamSpec
from flowctl.spec.errors import Invalid

if TYPE_CHECKING:
    from jsonschema import ValidationError

# Keywords that only shape the trigger form, and so can refuse no value.
_ANNOTATIONS = frozenset(
    {"title", "description", "description_md", "examples", "section", "values_display"}
)
_PLAIN_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_LONGEST_FAULT = 500


def validate(params: Mapping[str, ParamSpec], conf: Mapping[str, Any]) -> None:
    """Raise `Invalid`, naming the param, unless a run with this conf has a valid value for each."""
    given = values(params, conf)
    for name, param in params.items():
        if name not in given:
            raise Invalid(f"Param {name!r} has no default, so the run's conf must give it.", name)
        if problem := fault(given[name], json.loads(param.schema)):
            raise Invalid(f"Invalid value for param {name!r}: {problem}", name)


def values(params: Mapping[str, ParamSpec], conf: Mapping[str, Any]) -> dict[str, Any]:
    """The value that a run with this conf has for each param, if it has one."""
    if not settings.current().switch("core", "dag_run_conf_overrides_params"):
        conf = {}
    return {
        name: conf[name] if name in conf else json.loads(param.default or "null")
        for name, param in params.items()
        if name in conf or param.default is not None
    }


def fault(
    value: Any,
    schema: Mapping[str, Any],
    describe: Callable[[ValidationError], str] = lambda error: error.message,
) -> str | None:
    """Why the value does not fit the JSON Schema, or None if it does."""
    if _plainly_fits(value, schema):
        return None
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(dict(schema))
        # An empty registry keeps a `$ref` from being fetched over the network.
        checker = kind(schema, format_checker=jsonschema.FormatChecker(), registry=Registry())
        error = jsonschema.exceptions.best_match(checker.iter_errors(value))
    except jsonschema.SchemaError as bad:
        return f"its schema is not valid: {bad.message}"
    except Unresolvable as bad:
        return f"its schema refers to {bad.ref!r}, which is outside it"
    return None if error is None else describe(error)[:_LONGEST_FAULT]


def _plainly_fits(value: Any, schema: Mapping[str, Any]) -> bool:
    """Spares the common schemas the import of jsonschema, which a task would pay at each start."""
    for keyword, wanted in schema.items():
        if keyword == "type":
            names = wanted if isinstance(wanted, list) else [wanted]
            known = all(isinstance(name, str) and name in _PLAIN_TYPES for name in names)
            fits = known and any(type(value) in _PLAIN_TYPES[name] for name in names)
        elif keyword == "enum":
            fits = isinstance(value, str) and isinstance(wanted, list) and value in wanted
        elif keyword in ("minimum", "maximum"):
            fits = {type(value), type(wanted)} <= {int, float} and (
                value >= wanted if keyword == "minimum" else value <= wanted
            )
        else:
            fits = keyword in _ANNOTATIONS
        if not fits:
            return False
    return True
