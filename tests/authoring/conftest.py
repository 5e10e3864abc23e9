"""Reads DAG files in the test's own process, and leaves no trace of them there."""

import sys
import textwrap

import pytest

from flowctl.authoring import plugins, scope
from flowctl.host.files import loading, parsing
from flowctl.spec.jobs import ParseJob

HEADER = """\
from datetime import datetime, timedelta
from flowctl import *
from flowctl.operators.bash import BashOperator
from flowctl.operators.empty import EmptyOperator
def E(name, **kwargs): return EmptyOperator(task_id=name, **kwargs)
"""


class Files:
    def __init__(self, home):
        self.home = home

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode()
        path.write_bytes(content)
        return path

    def parse(self, text, name="a.py", **options):
        self.write(f"dags/{name}", text)
        return parsing.parse(ParseJob(name, **options))

    def brief(self, text, **options):
        """Parses a file whose first line imports the usual names, so that `text` starts at 2."""
        self.write("dags/usual.py", HEADER)
        body = textwrap.dedent(text).lstrip("\n")
        return self.parse(f"from usual import *\n{body}", **options)

    def spec(self, text):
        parsed = self.brief(text)
        assert parsed.error is None, parsed.traceback
        return parsed.dags[0]

    def edges(self, text):
        downstream = self.spec(text).downstream
        return {f"{up}>{down}" for up, downs in downstream.items() for down in downs}

    def dag(self, text, version=3):
        dag_id = self.spec(text).dag_id
        return loading.load(self.home / "dags/a.py", version).dags[dag_id]


@pytest.fixture
def files(home, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(plugins, "_defined", {})
    monkeypatch.setattr(plugins, "_started", False)
    monkeypatch.setattr(plugins, "failures", {})
    with scope.keeping_dialect():
        yield Files(home)
    plugins.links.cache_clear()
    for name, module in list(sys.modules.items()):
        if str(home.parent) in repr(getattr(module, "__spec__", "")):
            del sys.modules[name]
