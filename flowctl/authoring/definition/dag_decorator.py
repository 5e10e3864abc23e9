"""`@dag`: a function that builds a DAG."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from flowctl.authoring import scope, sites
from flowctl.authoring.definition import validation
from flowctl.authoring.definition.dag import DAG
from flowctl.authoring.definition.xcom_arg import PlainXComArg


def dag(dag_id: str | Callable[..., Any] | None = None, *args: Any, **options: Any) -> Any:
    """Calling the function makes the DAG. Its arguments become params."""
    site = sites.caller()

    def decorate(function: Callable[..., Any]) -> Callable[..., DAG]:
        name = dag_id if isinstance(dag_id, str) and dag_id.strip() else function.__name__

        @functools.wraps(function)
        def make(*values: Any, **named: Any) -> DAG:
            if scope.reading is not None:
                scope.reading.uncalled.pop(make, None)
            with validation.blame(site):
                made = DAG(name, *args, **options)
            made.defined_at = site
            made.doc_md = made.doc_md or inspect.getdoc(function)
            with made:
                returned = _call_with_params(made, function, values, named)
            if isinstance(returned, PlainXComArg):
                made.add_result(returned)
            return made

        if scope.reading is not None:
            scope.reading.uncalled[make] = site
        return make

    return decorate(dag_id) if callable(dag_id) else decorate


def _call_with_params(
    made: DAG, function: Callable[..., Any], values: tuple[Any, ...], named: dict[str, Any]
) -> Any:
    signature = inspect.signature(function)
    bound = signature.bind(*values, **named)
    bound.apply_defaults()
    for name, value in bound.arguments.items():
        parameter = signature.parameters[name]
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            bound.arguments[name] = made.param(name, value)
    return function(*bound.args, **bound.kwargs)
