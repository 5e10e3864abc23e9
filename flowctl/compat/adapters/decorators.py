"""`airflow.utils.decorators`."""

from __future__ import annotations

import ast

_TASK_ROLES = ("setup", "teardown", "task.skip_if", "task.run_if")


def remove_task_decorator(python_source: str, task_decorator_name: str) -> str:
    """A task function's source, without the decorators that make it a task."""
    tree = ast.parse(python_source)
    unwanted = (task_decorator_name.removeprefix("@"), *_TASK_ROLES)
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.decorator_list = [
                decorator
                for decorator in node.decorator_list
                if ast.unparse(decorator).partition("(")[0] not in unwanted
            ]
    return ast.unparse(tree) + "\n"
