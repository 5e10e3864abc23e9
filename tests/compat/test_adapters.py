"""Airflow's utilities, and providers' classes under their old names and arguments."""

import copy
import json
import os
import pickle
import subprocess
import sys
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from flowctl import compat
from flowctl.authoring.runtime import serde

compat.install()

from airflow import DAG, AirflowException  # noqa: E402
from airflow.exceptions import AirflowTaskTimeout  # noqa: E402
from airflow.sdk import BaseOperator, Connection, ObjectStoragePath, task  # noqa: E402
from airflow.utils import helpers, module_loading  # noqa: E402


def test_helpers():
    nested = {"a": None, "b": {"c": None, "d": 0}, "e": [None, "", 1]}
    assert helpers.prune_dict(nested) == {"b": {"d": 0}, "e": ["", 1]}
    assert helpers.prune_dict(nested, "truthy") == {"e": [1]}
    assert helpers.merge_dicts({"a": {"x": 1}, "b": [1]}, {"a": {"y": 2}, "b": [2]}) == {
        "a": {"x": 1, "y": 2},
        "b": [2],
    }
    assert list(helpers.chunks([1, 2, 3], 2)) == [[1, 2], [3]]
    assert helpers.exactly_one(0, "x", None) and not helpers.exactly_one(1, 1)
    assert helpers.convert_camel_to_snake("LocalTaskJob") == "local_task_job"


@pytest.mark.parametrize("path", ["nodots", "json.nothing", "no_such_module.x"])
def test_import_string_raises_only_import_errors(path):
    with pytest.raises(ImportError):
        module_loading.import_string(path)


def test_states_and_run_types():
    from airflow.utils.state import DagRunState, State
    from airflow.utils.types import DagRunType

    assert State.SUCCESS == DagRunState.SUCCESS == "success"
    assert None in State.unfinished and State.SKIPPED in State.finished
    assert DagRunType.from_run_id("dataset_triggered__x") is DagRunType.DATASET_TRIGGERED
    assert DagRunType.from_run_id("mine") is DagRunType.MANUAL


def test_timeout_interrupts_a_block():
    from airflow.utils.timeout import timeout

    with pytest.raises(AirflowTaskTimeout, match="too slow"), timeout(0.01, "too slow"):
        time.sleep(60)


def test_patch_environ_puts_things_back(monkeypatch):
    from airflow.utils.process_utils import patch_environ

    monkeypatch.setenv("KEPT", "old")
    with patch_environ({"KEPT": "new", "ADDED": "x"}):
        assert (os.environ["KEPT"], os.environ["ADDED"]) == ("new", "x")
    assert os.environ["KEPT"] == "old" and "ADDED" not in os.environ


def test_xcom_json_round_trips():
    from airflow.utils.json import XComDecoder, XComEncoder

    value = {"when": datetime(2024, 1, 1, tzinfo=UTC), "pair": (1, 2)}
    assert json.loads(json.dumps(value, cls=XComEncoder), cls=XComDecoder) == value


def test_old_sql_arguments_are_translated_from_default_args_too():
    from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
    from airflow.providers.postgres.operators.postgres import PostgresOperator

    with DAG("old", default_args={"postgres_conn_id": "shared"}):
        shared = PostgresOperator(task_id="a", sql="x", runtime_parameters={"search_path": "a, b"})
        own = PostgresOperator(task_id="b", sql="x", postgres_conn_id="own")
    with DAG("bare"):
        bare = PostgresOperator(task_id="c", sql="x")
        mapped = PostgresOperator.partial(task_id="d", postgres_conn_id="own").expand(sql=["x"])
    assert isinstance(own, SQLExecuteQueryOperator) and own.task_type == "PostgresOperator"
    assert (shared.conn_id, own.conn_id, bare.conn_id) == ("shared", "own", "postgres_default")
    assert shared.hook_params == {"options": r"-c search_path=a,\ b"}
    assert mapped.unmap({"ti": SimpleNamespace(map_index=0)}).conn_id == "own"
    assert copy.deepcopy(own).conn_id == "own"


def test_other_old_arguments_are_translated():
    from airflow.contrib.operators.ssh_operator import SSHOperator
    from airflow.hooks.postgres_hook import PostgresHook
    from airflow.providers.amazon.aws.sensors.s3_prefix import S3PrefixSensor

    assert SSHOperator(task_id="a", command="x", timeout=99).cmd_timeout == 99
    assert SSHOperator(task_id="a", default_args={"timeout": 99}).cmd_timeout != 99
    assert PostgresHook("mine", schema="shop").database == "shop"
    sensor = S3PrefixSensor(task_id="b", bucket_name="b", prefix="in/day")
    assert (sensor.bucket_key, sensor.wildcard_match) == (["in/day/*"], True)


def test_a_connection_finds_its_providers_hook(monkeypatch):
    from airflow.providers_manager import ProvidersManager

    monkeypatch.setenv("FLOWCTL_CONN_SHOP", "postgres://me@127.0.0.1/shop")
    hook = Connection.get("shop").get_hook()
    assert (type(hook).__name__, hook.get_conn_id()) == ("PostgresHook", "shop")
    assert type(hook.dialect).__name__ == "PostgresDialect"
    assert ProvidersManager().hooks["aws"].package_name == "apache-airflow-providers-amazon"
    with pytest.raises(AirflowException, match="providers install apache-hive"):
        Connection("h", conn_type="hive_cli").get_hook()


def test_providers_add_task_decorators():
    with DAG("decorated"):
        made = task.sql(conn_id="shop", task_id="query")(lambda: "SELECT 1")()
    assert made.operator.operator_name == "@task.sql"
    with pytest.raises(ImportError, match="providers install apache-spark"):
        task.pyspark()


def test_the_script_for_a_container_runs_the_function(tmp_path):
    from airflow.providers.common.compat.standard.utils import write_python_script

    source = "def add(a: Missing, b):\n    return {'sum': a + b}\n"
    names = {"pickling_library": "pickle", "python_callable": "add"}
    write_python_script({**names, "python_callable_source": source}, str(tmp_path / "script.py"))
    (tmp_path / "in").write_bytes(pickle.dumps({"args": [1], "kwargs": {"b": 2}}))
    subprocess.run([sys.executable, "script.py", "in", "out"], cwd=tmp_path, check=True)
    assert pickle.loads((tmp_path / "out").read_bytes()) == {"sum": 3}


@pytest.mark.parametrize(
    ("status", "steps"),
    [("running", ["poll"]), ("done", ["result"]), ("lost", ["submit", "poll", "result"])],
)
def test_a_retry_rejoins_the_remote_job(status, steps):
    from airflow.sdk import ResumableJobMixin

    class Store(dict):
        set = dict.__setitem__

    taken = []

    class Job(ResumableJobMixin, BaseOperator):
        submit_job = staticmethod(lambda _: taken.append("submit") or "new")
        get_job_status = staticmethod(lambda *_: status)
        is_job_active = staticmethod("running".__eq__)
        is_job_succeeded = staticmethod("done".__eq__)
        poll_until_complete = staticmethod(lambda *_: taken.append("poll"))
        get_job_result = staticmethod(lambda *_: taken.append("result"))

    store = Store(remote_job_id="old")
    Job(task_id="job").execute_resumable({"task_state_store": store})
    assert (taken, store["remote_job_id"]) == (steps, "new" if status == "lost" else "old")


def test_hooks_report_lineage():
    from airflow.providers.common.compat.lineage.hook import get_hook_lineage_collector

    collector = type(get_hook_lineage_collector())()
    for _ in range(2):
        collector.add_input_asset(None, scheme="s3", asset_kwargs={"bucket": "b", "key": "k"})
    [read] = collector.collected_assets.inputs
    assert (read.asset.uri, read.count) == ("s3://b/k", 2)


def test_object_paths_need_no_connection_until_used():
    path = ObjectStoragePath("s3://undefined@bucket/in") / "a.csv"
    assert (path.conn_id, path.bucket, path.key) == ("undefined", "bucket", "in/a.csv")
    assert str(path.with_suffix(".json")) == "s3://undefined@bucket/in/a.json"
    assert str(path.parent.parent / "x") == "s3://undefined@bucket/x"
    assert serde.loads(serde.dumps(path)) == copy.deepcopy(path) == path
    assert path != ObjectStoragePath("s3://other@bucket/in/a.csv")


def test_object_paths_copy_and_move_between_stores(tmp_path):
    source = ObjectStoragePath(f"file://{tmp_path}") / "in"
    (source / "deep").mkdir(parents=True)
    (source / "deep" / "a.txt").write_text("é")
    memory = ObjectStoragePath(f"memory://{tmp_path.name}/copy")
    source.copy(memory, recursive=True)
    (memory / "deep" / "a.txt").move(ObjectStoragePath(tmp_path / "out.txt"))
    assert (tmp_path / "out.txt").read_text() == "é"
    assert not (memory / "deep" / "a.txt").exists()
    assert [each.name for each in source.rglob("*.txt")] == ["a.txt"]
    for target in (source, source / "deep"):
        with pytest.raises(OSError, match="itself"):
            source.move(target, recursive=True)
    with pytest.raises(OSError, match="itself"):
        (source / "deep" / "a.txt").move(source / "deep")
    assert (source / "deep" / "a.txt").size() == 2


def test_an_old_bigquery_query_becomes_a_job():
    from flowctl.compat.translations import REPLACED

    table = "shop:sales.day_{{ macros.ds_add(ds, 1) }}"
    given = {"sql": "q.sql", "use_legacy_sql": False, "destination_dataset_table": table}
    REPLACED["BigQueryOperator"].rewrite(given)
    assert given.keys() == {"configuration"}
    assert given["configuration"]["query"] == {
        "query": "q.sql",
        "useLegacySql": False,
        "destinationTable": {
            "projectId": "shop",
            "datasetId": "sales",
            "tableId": "day_{{ macros.ds_add(ds, 1) }}",
        },
    }
