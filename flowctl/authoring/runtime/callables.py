"""Calling a user's function with the parts of the context that it asks for."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from flowctl.authoring.scope import current_dialect

Function = Callable[..., Any]


class _Parameters(NamedTuple):
    positional: tuple[str, ...]
    named: tuple[str, ...]
    takes_any_keyword: bool


def _parameters(func: Function) -> _Parameters:
    if type(func) is FunctionType and not func.__dict__:  # far cheaper than a signature
        code = func.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        takes_any = bool(code.co_flags & inspect.CO_VARKEYWORDS)
        return _Parameters(names[: code.co_argcount], names[code.co_posonlyargcount :], takes_any)
    try:
        found = inspect.signature(func).parameters.values()
    except ValueError:  # some built-ins, such as print, publish none
        return _Parameters((), (), False)
    return _Parameters(
        tuple(p.name for p in found if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)),
        tuple(p.name for p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)),
        any(p.kind is p.VAR_KEYWORD for p in found),
    )


def determine_kwargs(
    func: Function, args: Collection[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """Those of `kwargs` that `func` takes, once `args` have filled its first parameters."""
    parameters = _parameters(func)
    filled = parameters.positional[: len(args)]
    for name in filled:
        if name in kwargs and not current_dialect().positional_may_shadow_context:
            raise ValueError(
                f"The parameter {name!r} is given by position, but the context has a value of "
                "that name. Rename the parameter, or pass it by keyword."
            )
    names = kwargs if parameters.takes_any_keyword else parameters.named
    return {name: kwargs[name] for name in names if name in kwargs and name not in filled}


class KeywordParameters:
    """Airflow's object form of `determine_kwargs`."""

    def __init__(self, kwargs: Mapping[str, Any]) -> None:
        self._kwargs = kwargs

    @classmethod
    def determine(
        cls, func: Function, args: Collection[Any], kwargs: Mapping[str, Any]
    ) -> KeywordParameters:
        return cls(determine_kwargs(func, args, kwargs))

    def unpacking(self) -> Mapping[str, Any]:
        return self._kwargs


def make_kwargs_callable(func: Function) -> Function:
    """`func`, but ignoring the keywords that it does not take."""

    def lenient(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **determine_kwargs(func, args, kwargs))

    return lenient
