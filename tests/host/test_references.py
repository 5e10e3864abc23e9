"""What is read from bytecode agrees with the source, on whichever Python runs the tests."""

import ast
import importlib.util
from pathlib import Path
from types import CodeType

import pytest

from flowctl.host.watching.references import Import, scan


def pieces(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from pieces(constant)


def scanned(source):
    return scan(compile(source, "dag.py", "exec"))


@pytest.mark.parametrize("module", ["argparse", "tarfile", "logging.config", "shutil"])
def test_no_attribute_that_real_code_reads_is_missed(module):
    source = Path(importlib.util.find_spec(module).origin).read_bytes()
    scans = [scan(code) for code in pieces(compile(source, module, "exec"))]
    found = {name for each in scans for one in each.references for name in one.attributes}
    nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute))
    written = {node.attr for node in nodes if isinstance(node.ctx, ast.Load)}
    assert {name for name in written if not name.startswith("__")} <= found


def test_each_form_of_import_is_traced():
    found = scanned("import a.b\nimport a.b.c as d\nfrom ..e import f as g, h\nfrom i import *")
    assert {variable.name: source for variable, source in found.imports} == {
        "a": Import("a", ()),
        "d": Import("a", ("b", "c")),
        "g": Import("..e", ("f",)),
        "h": Import("..e", ("h",)),
    }
    assert found.star_imports == ["i"]


@pytest.mark.parametrize(
    ("source", "only_filled"),
    [
        ("globals()[name] = dag", True),
        ("globals()[f'{a}_{b.c(1)}'] = make(a)", True),
        ("globals().update(dags)", True),
        ("globals()['os']", False),
        ("globals().get('os')", False),
        ("globals()['os'][name] = dag", False),
        ("dags[name] = globals()", False),
        ("dags[name] = globals", False),
    ],
)
def test_filling_the_globals_is_told_from_reading_them(source, only_filled):
    [found] = [each for each in scanned(source).references if str(each) == "globals"]
    assert found.is_only_filled is only_filled
