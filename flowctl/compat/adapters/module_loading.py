"""Finding objects by their dotted paths."""

from __future__ import annotations

import functools
import importlib
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any


def import_string(dotted_path: str) -> Any:
    module, _, name = dotted_path.rpartition(".")
    if not module:
        raise ImportError(f"{dotted_path!r} is not a dotted path, such as 'package.module.Name'.")
    try:
        return getattr(__import__(module, fromlist=[name]), name)
    except AttributeError:
        raise ImportError(f"Module {module!r} has no {name!r}.") from None


def qualname(o: Any, use_qualname: bool = False, exclude_module: bool = False) -> str:
    if isinstance(o, functools.partial):
        o = o.func
    named = o if callable(o) and hasattr(o, "__name__") else type(o)
    name: str = named.__qualname__ if use_qualname or named is not o else named.__name__
    return name if exclude_module else f"{named.__module__}.{name}"


def iter_namespace(ns: ModuleType) -> Iterator[pkgutil.ModuleInfo]:
    return pkgutil.iter_modules(ns.__path__, f"{ns.__name__}.")


def is_valid_dotpath(path: object) -> bool:
    return isinstance(path, str) and all(part.isidentifier() for part in path.split("."))


def _moved(module: str, paths: Mapping[str, str], name: str) -> Any:
    if name in paths:
        return import_string(paths[name])
    if "*" in paths and not name.startswith("__"):
        return getattr(importlib.import_module(paths["*"]), name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def add_deprecated_classes(
    module_imports: Mapping[str, Mapping[str, str]], package: str, *_: Any, **__: Any
) -> None:
    """A provider's way to keep the modules that it has renamed importable."""
    for short_name, paths in module_imports.items():
        name = package if short_name == package else f"{package}.{short_name}"
        module = sys.modules.setdefault(name, ModuleType(name))
        vars(module)["__getattr__"] = functools.partial(_moved, name, paths)
