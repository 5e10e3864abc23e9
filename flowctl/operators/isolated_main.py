"""Calls a task's function in another interpreter, which may be Python 3.7 and lack flowctl.

It is copied into a private folder that holds `call.json` and `arguments`, and run from there. It
leaves `result` or `error` behind.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import sys
import traceback
import types
from datetime import datetime
from pathlib import Path
from typing import Any


def revive_date(text: str) -> datetime:
    """pendulum's dates travel as text, since this side may have another version of it or none."""
    moment = datetime.fromisoformat(text)
    if importlib.util.find_spec("pendulum") is None:
        return moment
    return importlib.import_module("pendulum").instance(moment)  # type: ignore[no-any-return]


def answer_for_airflow() -> None:
    if importlib.util.find_spec("flowctl") and not importlib.util.find_spec("airflow"):
        importlib.import_module("flowctl.compat").install()


def run(folder: Path) -> None:
    call = json.loads((folder / "call.json").read_text(encoding="utf-8"))
    sys.path += call["path"]
    if call["expect_airflow"]:
        answer_for_airflow()
    # A class that the function defines is pickled by the name of its module.
    module = sys.modules[call["module"]] = types.ModuleType(call["module"])
    vars(module).update(sys=sys, os=sys.modules["os"], virtualenv_string_args=call["string_args"])
    # It inherits this file's postponed annotations, which may name things it never imports.
    exec(compile(call["source"], call["file"], "exec"), vars(module))

    serializer: Any = importlib.import_module(call["serializer"])
    reader = type(
        "Reader",
        (getattr(serializer, "Unpickler", importlib.import_module("pickle").Unpickler),),
        {"persistent_load": staticmethod(revive_date)},
    )
    with (folder / "arguments").open("rb") as file:
        args, kwargs = reader(file).load()
    result = getattr(module, call["name"])(*args, **kwargs)
    if isinstance(result, types.CoroutineType):
        result = importlib.import_module("asyncio").run(result)
    (folder / "result").write_bytes(serializer.dumps(result, call["protocol"]))


if __name__ == "__main__":
    here = Path(__file__).parent
    try:
        run(here)
    except Exception as error:
        summary = traceback.format_exception_only(type(error), error)[-1].strip()
        (here / "error").write_text(summary, encoding="utf-8", errors="replace")
        raise
