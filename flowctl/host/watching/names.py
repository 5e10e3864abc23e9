"""Finds the first unknown thing that the user's code names.

The profile hook misses a compiled function that another one calls, a compiled class's constructor,
and all of Cython's functions. But code must name such a thing before it can hand it to anything,
and its only names for what it did not make itself are its imports and the built-ins.
"""

from __future__ import annotations

import builtins
import sys
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.util import resolve_name
from types import CodeType, ModuleType
from typing import Any

from flowctl.host import libraries
from flowctl.host.watching import references, values
from flowctl.host.watching.references import Import, Reference, Variable

Namespace = dict[str, Any]


@dataclass
class _Imports:
    """Those of one module. A name keeps every import of it, even once it is reused or deleted."""

    named: dict[Variable, list[Import]] = field(default_factory=lambda: defaultdict(list))
    starred: list[str] = field(default_factory=list)
    is_complete: bool = False  # the module's own top level was seen


def first_unknown(ran: Iterable[tuple[CodeType, Namespace]]) -> tuple[str, Reference] | None:
    """The first unknown name and its file. `ran` is the user's code that ran, with its globals."""
    resolver = _Resolver()
    scans = [(code, namespace, resolver.add(code, namespace)) for code, namespace in ran]
    judged = set()
    for code, namespace, found in scans:
        for reference in found:
            key = id(namespace), reference.variable, reference.attributes, reference.is_only_filled
            if key not in judged and not resolver.is_harmless(namespace, reference):
                return code.co_filename, reference
            judged.add(key)
    return None


class _Resolver:
    """Traces names through the imports of the user's modules to the objects behind them."""

    def __init__(self) -> None:
        self._imports: dict[int, _Imports] = defaultdict(_Imports)
        self._following: set[tuple[int, Variable]] = set()  # modules may import from each other

    def add(self, code: CodeType, namespace: Namespace) -> list[Reference]:
        found, imports = references.scan(code), self._imports[id(namespace)]
        for variable, source in found.imports:
            imports.named[variable].append(source)
        imports.starred += found.star_imports
        imports.is_complete |= code.co_name == "<module>"
        return found.references

    def is_harmless(self, namespace: Namespace, reference: Reference) -> bool:
        variable, attributes = reference.variable, reference.attributes
        found = self._bound_to(namespace, variable) if variable else []
        if variable and _is_builtin(namespace, variable) and not reference.is_only_filled:
            found.append(vars(builtins)[variable.name])
        return self._are_harmless(found, attributes)

    def _are_harmless(self, found: list[Any], attributes: tuple[str, ...]) -> bool:
        """Judge the attributes of all that a name may be. Nothing is `found` for the user's own."""
        modules = [each for each in found if _is_module(each)]
        others = [each for each in found if not _is_module(each)]
        if not all(map(values.is_harmless, others)):
            return False
        if (others or not modules) and not all(map(values.is_harmless_attribute, attributes)):
            return False
        if modules and not attributes:
            return False
        return all(
            self._are_harmless(self._members(module, attributes[0]), attributes[1:])
            for module in modules
        )

    def _bound_to(self, namespace: Namespace, variable: Variable) -> list[Any]:
        """Whatever from elsewhere the variable has stood for."""
        if (key := (id(namespace), variable)) in self._following:
            return []
        self._following.add(key)
        imports = self._imports[id(namespace)]
        sources = list(imports.named.get(variable, ()))
        if variable.is_global:
            sources += [Import(module, (variable.name,)) for module in imports.starred]
        found = [value for source in sources for value in self._imported(namespace, source)]
        if variable.is_global and variable.name in namespace:
            value = namespace[variable.name]
            # Python itself binds a package's submodules, and the built-ins.
            if _is_module(value) or value is vars(builtins) or not imports.is_complete:
                found.append(value)
        self._following.remove(key)
        return list({id(value): value for value in found}.values())

    def _imported(self, namespace: Namespace, source: Import) -> list[Any]:
        try:
            found = [sys.modules[resolve_name(source.module, namespace.get("__package__"))]]
        except (ImportError, KeyError):  # the statement failed, or was not reached
            return []
        for name in source.attributes:
            found = [
                member
                for each in found  # any object can put itself in `sys.modules`
                for member in (self._members(each, name) if _is_module(each) else [each])
            ]
        return found

    def _members(self, module: ModuleType, name: str) -> list[Any]:
        """What `module.name` may be. The module itself stands for anything."""
        if hasattr(ModuleType, name) and name not in vars(module):  # such as `__dict__`
            return [module]
        filename, was_seen = (
            vars(module).get("__file__"),
            self._imports[id(vars(module))].is_complete,
        )
        if filename and not (was_seen or libraries.is_library(filename)):
            return [module]  # it is compiled, say, so even its constants may come from anywhere
        found = self._bound_to(vars(module), Variable(name, is_global=True))
        submodule = sys.modules.get(f"{vars(module).get('__name__')}.{name}")
        return found or ([submodule] if submodule else [])


def _is_builtin(namespace: Namespace, variable: Variable) -> bool:
    return variable.is_global and variable.name not in namespace and variable.name in vars(builtins)


def _is_module(value: object) -> bool:
    return issubclass(type(value), ModuleType)  # `isinstance` would wake a lazy proxy
