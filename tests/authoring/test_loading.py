"""Files as people save them, archives, the cache, plugins, policies and DagBag."""

import os
import zipfile

import pytest

from flowctl import DagBag
from flowctl.authoring import plugins
from flowctl.host.files import parsing
from flowctl.spec.jobs import ParseJob

PLAIN = "from flowctl import DAG\ndag = DAG('{}', description='naïve')\n"


def ids(parsed):
    assert parsed.error is None, parsed.traceback
    return [dag.dag_id for dag in parsed.dags]


def test_bom_crlf_and_declared_encodings(files):
    text = PLAIN.format("d")
    clean = files.parse(text).dags
    assert files.parse(text.replace("\n", "\r\n").encode("utf-8-sig")).dags == clean
    latin = files.parse(f"# coding: latin-1\n{text}".encode("latin-1"))
    assert latin.dags[0].description == "naïve"
    assert "Save it as UTF-8" in files.parse(text.encode("utf-16")).error


def test_which_dags_are_found(files):
    parsed = files.brief("""
        def factory():
            with DAG("opened"): pass
            with DAG("unregistered", auto_register=False): pass
            DAG("dropped")
        factory()
        globals()["made"] = DAG("global")
        @dag
        def decorated(size: int = 3): "Its doc."
        decorated()
    """)
    assert ids(parsed) == ["opened", "decorated", "global"]
    assert (parsed.dags[1].doc_md, parsed.dags[1].params["size"].default) == ("Its doc.", "3")


def test_an_edit_in_the_same_instant_never_runs_stale_code(files):
    for name in ("one", "two"):
        path = files.write("dags/a.py", PLAIN.format(name))
        os.utime(path, ns=(1, 1))
        assert ids(parsing.parse(ParseJob("a.py"))) == [name]


def test_the_cache_is_in_the_home_folder_and_may_be_damaged_or_unwritable(files):
    text = "with DAG('d'): pass"
    assert ids(files.brief(text)) == ["d"]
    assert not list(files.home.rglob("__pycache__"))
    entries = [path for path in (files.home / "cache").rglob("*") if path.is_file()]
    assert len(entries) == 2  # the file and its helper
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-9])
    assert ids(files.brief(text)) == ["d"]
    (files.home / "cache").rename(files.home / "old")
    files.write("cache", "not a folder")
    assert ids(files.brief(text)) == ["d"]


def test_a_zip_archive_holds_dags_and_their_packages(files):
    with zipfile.ZipFile(files.home / "dags/pack.zip", "w") as archive:
        archive.writestr("packed/__init__.py", "NAME = 'zipped'")
        archive.writestr("main.py", "from flowctl import DAG\nimport packed\nd = DAG(packed.NAME)")
    assert ids(parsing.parse(ParseJob("pack.zip"))) == ["zipped"]
    assert "not a zip file" in files.parse("text", name="bad.zip").error


def test_plugins(files):
    files.write("plugins/broken.py", "from airflow.plugins_manager import AirflowPlugin\n1 / 0")
    files.write("plugins/heavy_helper.py", "raise SystemExit('nothing imports this')")
    files.write(
        "plugins/house.py",
        """
        from airflow.models import BaseOperator, BaseOperatorLink
        from airflow.plugins_manager import AirflowPlugin
        class HouseOperator(BaseOperator): pass
        class Docs(BaseOperatorLink):
            name, operators = "Docs", [HouseOperator]
            def get_link(self, operator, *, ti_key): return "https://example.com"
        def double(n): return 2 * n
        class House(AirflowPlugin):
            name = "house"
            operators, macros, operator_extra_links = [HouseOperator], [double], [Docs()]
            flask_blueprints = [object()]
        """,
    )
    text = """
        from airflow import DAG
        from airflow.operators import HouseOperator
        import house
        assert house.HouseOperator is HouseOperator
        with DAG("d"): HouseOperator(task_id="h")
    """
    parsed = files.parse(text, check=True)
    assert parsed.dags[0].tasks[0].link_names == ["Docs"]
    assert plugins.macros()["house"].double(4) == 8
    broken, unused = parsed.warnings
    assert "flask_blueprints" in unused
    assert "plugins/broken.py:2: ZeroDivisionError" in broken


def test_an_installed_package_may_bring_a_plugin_and_a_policy(files, monkeypatch, request):
    files.write("site/house-1.dist-info/METADATA", "Name: house\nVersion: 1\n")
    points = "[airflow.plugins]\nhouse = house:House\n[airflow.policy]\n_ = house\n"
    files.write("site/house-1.dist-info/entry_points.txt", points)
    files.write(
        "site/house.py",
        """
        from airflow.plugins_manager import AirflowPlugin
        from airflow.policies import hookimpl
        class House(AirflowPlugin):
            name, macros = "house", [abs]
        @hookimpl
        def task_policy(task): task.owner = "house"
        """,
    )
    monkeypatch.syspath_prepend(files.home / "site")
    plugins.entry_points.cache_clear()
    request.addfinalizer(plugins.entry_points.cache_clear)
    assert files.spec("with DAG('d'): E('a')").owners == ["house"]
    assert plugins.macros()["house"].abs(-1) == 1


def test_cluster_policies_change_refuse_and_skip(files):
    files.write(
        "config/airflow_local_settings.py",
        """
        from airflow.exceptions import AirflowClusterPolicySkipDag, AirflowClusterPolicyViolation
        def dag_policy(dag):
            if dag.dag_id == "hidden": raise AirflowClusterPolicySkipDag
            if not dag.tags: raise AirflowClusterPolicyViolation("Tag it.")
        def task_policy(task): task.pool = "capped"
        """,
    )
    parsed = files.brief("""
        with DAG("hidden"): pass
        with DAG("untagged"): pass
        with DAG("good", tags=["x"]): E("a")
    """)
    assert parsed.error.startswith("dags/a.py:3: ") and parsed.error.endswith("Tag it.")
    assert [(dag.dag_id, dag.tasks[0].pool) for dag in parsed.dags] == [("good", "capped")]


@pytest.mark.parametrize("old_arguments", [{}, {"read_dags_from_db": False, "safe_mode": True}])
def test_dagbag(files, old_arguments):
    folder = files.write("elsewhere/a.py", PLAIN.format("a")).parent
    files.write("elsewhere/b.py", PLAIN.format("a"))
    files.write("elsewhere/c.py", "# airflow dag\nimport nowhere")
    files.write("elsewhere/ignored.py", PLAIN.format("ignored"))
    files.write("elsewhere/.airflowignore", "ignored.py")
    bag = DagBag(folder, include_examples=False, **old_arguments)
    assert bag.dag_ids == ["a"]
    assert bag.get_dag("a").fileloc == str(folder / "a.py")
    assert "also defined in" in bag.import_errors[str(folder / "b.py")]
    assert "c.py:2: ModuleNotFoundError" in bag.import_errors[str(folder / "c.py")]
