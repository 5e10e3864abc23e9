"""Reads from a piece of bytecode what it imports, and which names and attributes it looks up."""

from __future__ import annotations

import dis
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

_GLOBAL_LOADS = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS")
_LOCAL_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
_NAMESPACES = ("globals", "locals", "vars")
_WITH_ARGUMENT = range(dis.HAVE_ARGUMENT, 256)


class Variable(NamedTuple):
    name: str
    is_global: bool


class Import(NamedTuple):
    """`from ..a import b` is `Import("..a", ("b",))`, and `import a.b` is `Import("a", ())`."""

    module: str
    attributes: tuple[str, ...]


class Reference(NamedTuple):
    """`a.b.c`. With no `variable`, they are attributes of the result of an expression."""

    variable: Variable | None
    attributes: tuple[str, ...]
    line: int
    is_only_filled: bool = False  # as in `globals()[key] = dag` and `globals().update(...)`

    def __str__(self) -> str:
        return ".".join((self.variable.name if self.variable else "", *self.attributes))


@dataclass
class Scan:
    references: list[Reference] = field(default_factory=list)
    imports: list[tuple[Variable, Import]] = field(default_factory=list)
    star_imports: list[str] = field(default_factory=list)


class _Step(NamedTuple):
    operation: str
    argument: Any
    line: int
    offset: int


def scan(code: CodeType) -> Scan:
    """What one piece of code names. Functions and classes inside it are pieces of their own."""
    found, steps = Scan(), list(_steps(code))
    position = 0
    while position < len(steps):
        step, end = steps[position], position + 1
        if step.operation == "IMPORT_NAME":
            _add_imports(found, steps, position, is_module=code.co_name == "<module>")
        elif step.operation.startswith(_GLOBAL_LOADS + _LOCAL_LOADS + _ATTRIBUTE_LOADS):
            while _continues(steps[end]):
                end += 1
            names = [each.argument for each in steps[position:end]]
            variable = None
            if step.operation not in _ATTRIBUTE_LOADS:
                variable = Variable(names.pop(0), step.operation in _GLOBAL_LOADS)
            filled = step.argument in _NAMESPACES and _is_only_filled(code, steps, end)
            found.references.append(Reference(variable, tuple(names), step.line, filled))
        position = end
    return found


def _steps(code: CodeType) -> Iterator[_Step]:
    """Its instructions, without what differs between versions of Python and says nothing."""
    is_target = False
    for each in dis.get_instructions(code):
        is_target |= each.is_jump_target
        if each.opname in ("EXTENDED_ARG", "PUSH_NULL", "PRECALL", "LOAD_FAST_AND_CLEAR"):
            continue
        line = (each.positions and each.positions.lineno) or code.co_firstlineno
        if is_target:
            yield _Step("JOIN", None, line, each.offset)
            is_target = False
        if each.opname.count("_FAST") == 2:  # two in one, as STORE_FAST_LOAD_FAST
            for verb, name in zip(re.findall("LOAD|STORE", each.opname), each.argval, strict=True):
                yield _Step(f"{verb}_FAST", name, line, each.offset)
        else:
            yield _Step(each.opname, each.argval, line, each.offset)


def _continues(step: _Step) -> bool:
    return step.operation in ("LOAD_ATTR", "LOAD_METHOD")


def _add_imports(found: Scan, steps: list[_Step], position: int, is_module: bool) -> None:
    level, taken, name = (step.argument for step in steps[position - 2 : position + 1])
    module = "." * level + name if taken else name.partition(".")[0]
    if taken == ("*",):
        found.star_imports.append(module)
        return
    attributes: list[str] = []
    left = len(taken) if taken else 1
    while left:
        position += 1
        step = steps[position]
        if step.operation == "IMPORT_FROM":
            attributes.append(step.argument)
        elif step.operation.startswith("STORE_"):
            variable = Variable(step.argument, step.operation in ("STORE_NAME", "STORE_GLOBAL"))
            found.imports.append((variable, Import(module, tuple(attributes))))
            if step.operation == "STORE_NAME" and not is_module:  # it becomes a class's member
                found.references.append(Reference(variable, (), step.line))
            attributes, left = [], left - 1


def _is_only_filled(code: CodeType, steps: list[_Step], position: int) -> bool:
    """Whether the steps from here call what was just loaded, and only put items in the result."""
    call = steps[position]
    if (call.operation, call.argument) != ("CALL", 0):
        return False
    if _continues(steps[position + 1]):
        return bool(steps[position + 1].argument == "update")
    above = 0  # how many values lie on top of the result
    for at in range(call.offset + 2, len(code.co_code), 2):
        operation, argument = code.co_code[at : at + 2]
        if dis.opname[operation] == "STORE_SUBSCR":
            return above == 1
        if dis.opname[operation] != "CACHE":
            above += dis.stack_effect(operation, argument if operation in _WITH_ARGUMENT else None)
            if above < 1 and dis.opname[operation] != "EXTENDED_ARG":
                break
    return False
