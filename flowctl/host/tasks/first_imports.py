"""Finds the libraries that tasks import before they do anything else.

A fork that has imported those is what each such task would begin by becoming. An import that comes
later is left alone, since the code before it may have set a variable that the library reads.
"""

from __future__ import annotations

import dis
import functools
import inspect
import sys
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from flowctl.authoring import policies
from flowctl.host import libraries
from flowctl.host.tasks import impersonation, open_files, shutdown
from flowctl.spec.hosting import FirstImports

if TYPE_CHECKING:
    from flowctl.authoring.definition.dag import DAG

# They call the function in the task's own process, with no code of their own before it.
_PLAIN = frozenset(
    """
    operators.python.PythonOperator operators.python.BranchPythonOperator
    operators.python.ShortCircuitOperator operators.python.PythonSensor
    operators.decorators._PythonDecoratedOperator operators.decorators.DecoratedSensorOperator
    operators.decorators._BranchPythonDecoratedOperator
    operators.decorators._ShortCircuitDecoratedOperator
    """.split()  # noqa: SIM905
)
_RUN_NO_CODE = frozenset(
    """
    COPY_FREE_VARS EXTENDED_ARG IMPORT_FROM IMPORT_NAME LOAD_CONST LOAD_SMALL_INT MAKE_CELL NOP
    POP_TOP RESUME RETURN_GENERATOR STORE_DEREF STORE_FAST SWAP
    """.split()  # noqa: SIM905
)


def of_tasks(dags: Iterable[DAG]) -> list[FirstImports]:
    """Only those that several attempts would share."""
    tasks: dict[tuple[str, ...], list[Any]] = defaultdict(list)
    for dag in dags:
        for task in dag.tasks:
            if modules := _of_task(task):
                tasks[modules].append(task)
    if policies.in_force and policies.in_force.has_context_vars:
        return []
    return [
        FirstImports(modules, {(task.dag_id, task.task_id) for task in alike})
        for modules, alike in tasks.items()
        if len(alike) > 1 or alike[0].get_needs_expansion()
    ]


def load(modules: Iterable[str]) -> bool:
    """Import them. False if forks would then differ from a task that did so for itself.

    Exit handlers stay, so each fork calls them. A file or a temporary folder cannot be shared.
    """
    known, finalizers, files = len(sys.modules), shutdown.finalizers(), len(open_files.find())
    try:
        for name in modules:
            module, *members = name.split(":")
            __import__(module, fromlist=members)
    except Exception:  # each task meets the error itself
        return False
    fresh = (getattr(each, "__dict__", {}) for each in list(sys.modules.values())[known:])
    paths = filter(None, (each.get("__file__") for each in fresh))
    return (
        all(libraries.is_library(path) or libraries.is_installed(path) for path in paths)
        and threading.active_count() == 1
        and shutdown.finalizers() <= finalizers
        and len(open_files.find()) <= files
    )


def _of_task(task: Any) -> tuple[str, ...]:
    kind = task.operator_class
    if f"{kind.__module__}.{kind.__name__}".removeprefix("flowctl.") not in _PLAIN:
        return ()
    function = getattr(task, "python_callable", None)
    if type(function) is not FunctionType or not (modules := _of_code(function.__code__)):
        return ()
    comes_earlier = task._pre_execute_hook or task.on_execute_callback
    comes_earlier = comes_earlier or task.dag.user_defined_macros or task.dag.user_defined_filters
    return () if comes_earlier or impersonation.user_of(task) else modules


@functools.cache
def _of_code(code: CodeType) -> tuple[str, ...]:
    names = ["asyncio"] if code.co_flags & inspect.CO_COROUTINE else []
    for name, members in _opening_imports(code):
        if not all(map(libraries.may_preload, [name, *(f"{name}.{each}" for each in members)])):
            break
        known = getattr(sys.modules.get(name), "__dict__", ())
        names += name, *(f"{name}:{member}" for member in members if member not in known)
    return tuple(name for name in dict.fromkeys(names) if name not in sys.modules)


def _opening_imports(code: CodeType) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each module, with the names that are taken from it."""
    constants = []
    for step in dis.get_instructions(code) if dis.opmap["IMPORT_NAME"] in code.co_code[::2] else ():
        if step.opname not in _RUN_NO_CODE:
            return
        if step.opname.startswith("LOAD_"):
            constants.append(step.argval)
        elif step.opname == "IMPORT_NAME":
            level, members = constants[-2:]
            if level:
                return
            yield step.argval, members or ()
