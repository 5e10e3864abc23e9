"""Judges the objects that the user's code gets from libraries."""

from __future__ import annotations

import builtins
import datetime
import enum
import functools
import types
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from flowctl.host.watching import harmless
from flowctl.host.watching.harmless import Listing

PLAIN = frozenset((dict, list, str, set, tuple, frozenset, bytes, int, float, bytearray))

_UNBOUND = types.MethodDescriptorType | types.WrapperDescriptorType
_COMPILED_MEMBER = _UNBOUND | types.ClassMethodDescriptorType | BuiltinFunctionType
_IMMUTABLE = 1 << 8  # a flag that no class written in Python has
_CACHED = type(functools.cache(int))
# A compiled class that does not name its module claims to be a built-in too.
_REAL_BUILTINS = frozenset(
    each
    for each in (*vars(builtins).values(), *vars(types).values())
    if isinstance(each, type) and each.__module__ == "builtins"
)
# Members of classes whose instances are at hand, which the list leaves out, such as `now`.
_UNLISTED_MEMBERS = frozenset(
    name
    for kind in (datetime.date, datetime.datetime, types.FrameType)
    for name in vars(kind)
    if not harmless.COMPILED.has(kind.__module__, f"{kind.__name__}.{name}")
)


def is_harmless_attribute(name: str) -> bool:
    """Whether it may be read from any harmless object."""
    if name.startswith("__") and name.endswith("__"):
        return name in harmless.SPECIAL_ATTRIBUTES
    return name not in _UNLISTED_MEMBERS


def is_listed(function: Any, listing: Listing) -> bool:
    """Whether the listing has this compiled function, or bound compiled method."""
    owner, name = function.__self__, function.__name__
    if isinstance(owner, ModuleType):
        return listing.has(function.__module__ or owner.__name__, name)
    if owner is None:  # a function written in Rust, or a static method such as `str.maketrans`
        module = function.__module__ or ("builtins" if "." in function.__qualname__ else "")
        return listing.has(module, function.__qualname__)
    bases = (*(owner.__mro__ if isinstance(owner, type) else ()), *type(owner).__mro__)
    for base in bases:  # `super()` reaches it past any that override it in Python
        if isinstance(vars(base).get(name), _COMPILED_MEMBER):
            return _has_method(base, name, listing)
    return False


def _has_method(kind: type, name: str, listing: Listing) -> bool:
    if name.startswith("__"):
        return listing.has_class(kind.__module__, kind.__name__)
    return listing.has(kind.__module__, f"{kind.__name__}.{name}")


def is_harmless(value: Any, seen: set[int] | None = None) -> bool:
    """Whether whatever is done with it is either harmless or seen by the profile hook.

    A module is neither, since any of its members could be taken from it unseen.
    """
    seen = set() if seen is None else seen
    if id(value) in seen:
        return True
    seen.add(id(value))
    kind = type(value)
    if (parts := _parts(value)) is not None:
        return all(is_harmless(part, seen) for part in parts)
    if kind is BuiltinFunctionType:
        return is_listed(value, harmless.COMPILED)
    if issubclass(kind, _UNBOUND):
        return _has_method(value.__objclass__, value.__name__, harmless.COMPILED)
    if issubclass(kind, type):
        return all(_is_harmless_class(each, seen) for each in (*value.__mro__, *kind.__mro__))
    known = _is_listed_class(kind) or _is_transparent(kind) or issubclass(kind, enum.Enum)
    return known and is_harmless(kind, seen)


def _parts(value: Any) -> list[Any] | None:
    """What a container or a wrapper holds. None for anything else."""
    kind = type(value)
    if kind is FunctionType:  # it is watched if it runs
        return []
    if kind is dict:
        return list(value.values())
    if kind in (list, tuple, set, frozenset):
        return list(value)
    if kind is MethodType:
        return [value.__func__, value.__self__]
    if kind is functools.partial:
        return [value.func, *value.args, *value.keywords.values()]
    if kind in (staticmethod, _CACHED):
        return [value.__wrapped__]
    return None


def _is_harmless_class(kind: type, seen: set[int]) -> bool:
    if _is_listed_class(kind) or _is_transparent(kind):
        return True
    # A compiled class shows itself by its constructor and methods.
    return all(is_harmless(each, seen) for each in vars(kind).values() if callable(each))


def _is_listed_class(kind: type) -> bool:
    if kind.__module__ == "builtins":
        if kind not in _REAL_BUILTINS:
            return False
        if issubclass(kind, BaseException):
            return True
    return harmless.COMPILED.has_class(kind.__module__, kind.__name__)


def _is_transparent(kind: type) -> bool:
    in_python = not kind.__flags__ & _IMMUTABLE
    return in_python and harmless.TRANSPARENT.has_class(kind.__module__, kind.__qualname__)
