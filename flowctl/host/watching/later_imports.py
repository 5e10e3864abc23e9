"""Finds the user's modules that tasks will import, which running a top level does not show."""

from __future__ import annotations

import dis
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path
from types import CodeType

from flowctl.config import settings
from flowctl.host import bytecode, libraries

_IMPORT_NAME = dis.opmap["IMPORT_NAME"]
_BY_NAME = frozenset(("import_module", "__import__", "import_string"))
_ENVIRONMENT = frozenset(("environ", "putenv", "load_dotenv"))
_ALWAYS_LOADED = sys.stdlib_module_names | {"airflow", "jinja2", "pendulum"}
_DOTTED = re.compile(r"[^\W\d]\w*(\.\w+)*")


def follow(loaded: Iterable[str], note: Callable[[str], None]) -> None:
    """Tells `note` of each file that they may import, in turn, and before it reads that file."""
    folders = [each for each in sys.path if isinstance(each, str) and _is_users(each)]
    pending = dict.fromkeys(loaded, False)  # with whether its top level has yet to run
    seen = set(pending)
    while pending:
        path, is_new = pending.popitem()
        for name, level, is_certain in _imports(path, is_new):
            here = str(Path(path).parents[min(max(level - 1, 0), len(Path(path).parents) - 1)])
            for place in _places(name, [here] if level else [*folders, here]):
                if place not in seen and (is_certain or os.path.exists(place)):
                    seen.add(place)
                    note(place)
                    pending[place] = True


def sets_variable_first(top_levels: Iterable[CodeType]) -> bool:
    """Whether a function turns to the environment, and then imports a library that may read it."""
    pending = [code for top in top_levels for code in _inner(top)]
    while pending:
        pending += _inner(code := pending.pop())
        if _ENVIRONMENT.intersection(code.co_names) and _IMPORT_NAME in code.co_code[::2]:
            steps = dropwhile(
                lambda step: step.opcode not in dis.hasname or step.argval not in _ENVIRONMENT,
                dis.get_instructions(code),
            )
            names = (step.argval.partition(".")[0] for step in steps if step.opcode == _IMPORT_NAME)
            if any(map(libraries.is_well_known, set(names) - _ALWAYS_LOADED)):
                return True
    return False


def _is_users(folder: str) -> bool:
    inside = os.path.join(os.path.abspath(folder), "x")
    return not (libraries.is_installed(inside) or libraries.is_library(inside)) and os.path.isdir(
        folder
    )


def _imports(path: str, with_top_level: bool) -> Iterator[tuple[str, int, bool]]:
    """Each dotted name, the count of its leading dots, and whether it is certainly imported."""
    pending: list[CodeType] = []
    with suppress(OSError, SyntaxError, ValueError):  # a task that imports it will say so
        top = bytecode.compiled(path, Path(path).read_bytes())
        pending = [top] if with_top_level else _inner(top)
    while pending:
        code = pending.pop()
        pending += _inner(code)
        if _BY_NAME.intersection(code.co_names):
            texts = (each for each in code.co_consts if isinstance(each, str))
            yield from ((text, 0, False) for text in texts if _DOTTED.fullmatch(text))
        if _IMPORT_NAME in code.co_code[::2]:
            steps = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
            for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
                if step.opcode == _IMPORT_NAME:
                    for member in "", *(members.argval or ()):
                        yield f"{step.argval}.{member}".strip(".*"), level.argval, True


def _inner(code: CodeType) -> list[CodeType]:
    return [each for each in code.co_consts if isinstance(each, CodeType)]


def _places(name: str, folders: list[str]) -> Iterator[str]:
    """The files that importing it would run. If there is none, where it might yet be put."""
    first, *rest = name.split(".")
    if not first or (len(folders) > 1 and first in sys.stdlib_module_names):
        return
    for folder in folders:
        place = os.path.join(os.path.abspath(folder), first)
        if os.path.isdir(place) or os.path.isfile(f"{place}.py"):
            for part in "", *rest:
                place = os.path.join(place, part).rstrip(os.sep)
                found = filter(os.path.isfile, (f"{place}/__init__.py", f"{place}.py"))
                yield from list(found)[:1]
                if not os.path.isdir(place):
                    break
            return
    if not libraries.is_well_known(first):
        yield f"{settings.current().dags_folder}/{first}.py"
