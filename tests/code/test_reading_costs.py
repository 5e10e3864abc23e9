"""Reading a small file does nothing that grows with its folder or with what is installed."""

import pytest

from flowctl.code import oneshot

LISTING = """
import os, sys
listed = []
sys.addaudithook(lambda event, args: event == "os.listdir" and listed.append(args[0]))
sys.path_importer_cache.pop(os.path.dirname(__file__), None)
try:
    import absent
except ImportError:
    for_absent = listed.count(os.path.dirname(__file__))
import helper, package, bare.inner
from airflow.sdk import DAG
dag = DAG("d", description=str((for_absent, helper.N, package.N, bare.inner.N)))
"""
PLUGINS = """
import sys
from airflow.sdk import DAG
from flowctl.authoring import plugins
plugins.registered()
dag = DAG("d", description=str("airflow.providers.openlineage.conf" in sys.modules))
"""


def description(site, source):
    path = site.write_dag("d", source)
    with site.inside():
        parsed = oneshot.parse_files([path])[path]
    return parsed.error or parsed.dags[0].description


def test_the_dags_folder_is_not_listed_to_find_that_a_module_is_absent(site):
    for number, name in enumerate(["helper.py", "package/__init__.py", "bare/inner.py"], 1):
        site.write(f"dags/{name}", f"N = {number}")
    assert description(site, LISTING) == "(0, 1, 2, 3)"


@pytest.mark.parametrize(
    ("variables", "is_loaded"),
    [
        ({}, False),
        ({"AIRFLOW__OPENLINEAGE__NAMESPACE": "ours"}, True),
        ({"AIRFLOW__OPENLINEAGE__NAMESPACE_CMD": "echo ours"}, True),
        ({"OPENLINEAGE_DISABLED": "true"}, True),
    ],
)
def test_openlineage_is_asked_whether_it_is_on_only_if_it_has_a_setting(site, variables, is_loaded):
    site.env |= variables
    assert description(site, PLUGINS) == str(is_loaded)
