"""How the arguments of providers' classes have changed since Airflow 1.10."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, NamedTuple

Arguments = dict[str, Any]


class Translation(NamedTuple):
    renamed: Mapping[str, str] = {}
    defaults: Mapping[str, Any] = {}  # under today's names
    # Old arguments that need more than a new name. `rewrite` removes them.
    rewritten: tuple[str, ...] = ()
    rewrite: Callable[[Arguments], None] | None = None


def _sql(old_name: str, default: str, *for_hook: str) -> Translation:
    """The operators of single databases all became SQLExecuteQueryOperator."""

    def rewrite(given: Arguments) -> None:
        found = {name: given.pop(name) for name in for_hook if name in given}
        if settings := given.pop("runtime_parameters", None):
            found["options"] = " ".join(
                f"-c {name}=" + str(value).replace("\\", "\\\\").replace(" ", "\\ ")
                for name, value in settings.items()
            )
        if found:
            given["hook_params"] = found | (given.get("hook_params") or {})

    rewritten = (*for_hook, "runtime_parameters")
    return Translation({old_name: "conn_id"}, {"conn_id": default}, rewritten, rewrite)


def _prefix_to_key(given: Arguments) -> None:
    prefix, delimiter = given.pop("prefix"), given.pop("delimiter", "/")
    keys = [each.removesuffix(delimiter) + f"{delimiter}*" for each in _listed(prefix)]
    given.update(bucket_key=keys, wildcard_match=True)


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) else list(value)


def _docker(given: Arguments) -> None:
    if isinstance(given.get("auto_remove"), bool):
        given["auto_remove"] = "success" if given["auto_remove"] else "never"
    for volume in given.pop("volumes", None) or ():
        source, target, *mode = volume.split(":")
        kind = "bind" if "/" in source else "volume"
        mount = import_module("docker.types").Mount(target, source, kind, read_only=mode == ["ro"])
        given["mounts"] = [*(given.get("mounts") or ()), mount]


def _pod(given: Arguments) -> None:
    if (deletes := given.pop("is_delete_operator_pod", None)) is not None:
        given["on_finish_action"] = "delete_pod" if deletes else "keep_pod"
    if not given.get("container_resources") and (resources := given.pop("resources", None)):
        given["container_resources"] = (
            pod_resources(resources) if isinstance(resources, dict) else resources
        )


def pod_resources(old: Arguments) -> Any:
    """From {"limit_memory": ...}, or from {"limits": {"memory": ...}}."""
    bounds = {}
    for kind in ("request", "limit"):
        amounts = dict(old.get(f"{kind}s", ()))
        for name, amount in old.items():
            if name.startswith(f"{kind}_"):
                what = name.removeprefix(f"{kind}_").replace("_", "-")
                amounts["nvidia.com/gpu" if what == "gpu" else what] = amount
        bounds[f"{kind}s"] = {what: str(amount) for what, amount in amounts.items() if amount}
    return import_module("kubernetes.client").V1ResourceRequirements(**bounds)


_QUERY_OPTIONS = {
    "sql": "query",
    "bql": "query",
    "use_legacy_sql": "useLegacySql",
    "write_disposition": "writeDisposition",
    "create_disposition": "createDisposition",
    "allow_large_results": "allowLargeResults",
    "flatten_results": "flattenResults",
    "maximum_bytes_billed": "maximumBytesBilled",
    "schema_update_options": "schemaUpdateOptions",
    "query_params": "queryParameters",
    "priority": "priority",
    "time_partitioning": "timePartitioning",
    "encryption_configuration": "destinationEncryptionConfiguration",
}
_OWN_PROJECT = "{{ task.project_id or conn.get(task.gcp_conn_id).get_hook().project_id }}"
_QUERY_OTHERS = ("destination_dataset_table", "cluster_fields", "labels")


def _query_job(given: Arguments) -> None:
    query = {new: given.pop(old) for old, new in _QUERY_OPTIONS.items() if old in given}
    query.setdefault("useLegacySql", True)
    if not isinstance(query.get("query", ""), str):
        query["query"] = ";\n".join(query["query"])
    if table := given.pop("destination_dataset_table", None):
        # A dot or a colon inside {{ ... }} is not a separator.
        parts = re.findall(r"(?:{{.*?}}|[^.:])+", table)
        keys = ("tableId", "datasetId", "projectId")
        named = dict(zip(keys, reversed(parts), strict=False))
        query["destinationTable"] = {"projectId": _OWN_PROJECT} | named
    if fields := given.pop("cluster_fields", None):
        query["clustering"] = {"fields": fields}
    given["configuration"] = {"query": query, "labels": given.pop("labels", None) or {}}


_TABLE_OPTIONS = {
    "time_partitioning": "timePartitioning",
    "labels": "labels",
    "view": "view",
    "materialized_view": "materializedView",
    "encryption_configuration": "encryptionConfiguration",
}


def _new_table(given: Arguments) -> None:
    table = {new: given.pop(old) for old, new in _TABLE_OPTIONS.items() if old in given}
    if fields := given.pop("schema_fields", None):
        table["schema"] = {"fields": fields}
    if fields := given.pop("cluster_fields", None):
        table["clustering"] = {"fields": fields}
    if "exists_ok" in given:
        given["if_exists"] = "ignore" if given.pop("exists_ok") else "log"
    table = given["table_resource"] = given.get("table_resource") or table
    for old, new in (
        ("datasetId", "dataset_id"),
        ("tableId", "table_id"),
        ("projectId", "project_id"),
    ):
        if value := table.get("tableReference", {}).get(old):
            given.setdefault(new, value)


_GOOGLE_CONNECTIONS = {
    "google_cloud_storage_conn_id": "gcp_conn_id",
    "bigquery_conn_id": "gcp_conn_id",
}
_QUERY = Translation(
    _GOOGLE_CONNECTIONS, rewritten=(*_QUERY_OPTIONS, *_QUERY_OTHERS), rewrite=_query_job
)
_TABLE = Translation(
    {"bigquery_conn_id": "gcp_conn_id"},
    rewritten=(*_TABLE_OPTIONS, "schema_fields", "cluster_fields", "exists_ok"),
    rewrite=_new_table,
)

# Classes that gave way to one of another shape, by their old names.
REPLACED = {
    "PostgresOperator": _sql("postgres_conn_id", "postgres_default"),
    "MySqlOperator": _sql("mysql_conn_id", "mysql_default"),
    "SqliteOperator": _sql("sqlite_conn_id", "sqlite_default"),
    "MsSqlOperator": _sql("mssql_conn_id", "mssql_default"),
    "OracleOperator": _sql("oracle_conn_id", "oracle_default"),
    "JdbcOperator": _sql("jdbc_conn_id", "jdbc_default"),
    "VerticaOperator": _sql("vertica_conn_id", "vertica_default"),
    "TrinoOperator": _sql("trino_conn_id", "trino_default"),
    "RedshiftSQLOperator": _sql("redshift_conn_id", "redshift_default"),
    "SnowflakeOperator": _sql(
        "snowflake_conn_id",
        "snowflake_default",
        *("warehouse", "database", "role", "schema", "authenticator", "session_parameters"),
    ),
    "PrestoCheckOperator": _sql("presto_conn_id", "presto_default"),
    "PrestoValueCheckOperator": _sql("presto_conn_id", "presto_default"),
    "PrestoIntervalCheckOperator": _sql("presto_conn_id", "presto_default"),
    "S3PrefixSensor": Translation(rewritten=("prefix", "delimiter"), rewrite=_prefix_to_key),
    "BigQueryOperator": _QUERY,
    "BigQueryExecuteQueryOperator": _QUERY,
    "BigQueryCreateEmptyTableOperator": _TABLE,
    "BigQueryCreateExternalTableOperator": _TABLE,
}

# Classes that live on and have dropped arguments, by today's names.
_CHANGED = {
    "PostgresHook": Translation({"schema": "database"}),
    "SSHHook": Translation({"timeout": "conn_timeout"}),
    "SSHOperator": Translation({"timeout": "cmd_timeout"}),
    "SFTPHook": Translation({"ftp_conn_id": "ssh_conn_id"}),
    "SlackWebhookOperator": Translation({"http_conn_id": "slack_webhook_conn_id"}),
    "SlackWebhookHook": Translation({"http_conn_id": "slack_webhook_conn_id"}),
    "S3Hook": Translation({"s3_conn_id": "aws_conn_id"}),
    "S3KeySensor": Translation({"s3_conn_id": "aws_conn_id"}),
    "BatchOperator": Translation({"overrides": "container_overrides"}),
    "AthenaOperator": Translation({"max_tries": "max_polling_attempts"}),
    "CopyFromExternalStageToSnowflakeOperator": Translation({"s3_keys": "files"}),
    "GKEDeleteClusterOperator": Translation({"name": "cluster_name"}),
    "DockerOperator": Translation(rewritten=("volumes",), rewrite=_docker),
    "KubernetesPodOperator": Translation(
        {"node_selectors": "node_selector", "xcom_push": "do_xcom_push"},
        rewritten=("is_delete_operator_pod", "resources"),
        rewrite=_pod,
    ),
}


def changes_of(name: str) -> Translation | None:
    if re.search("(GCS|BigQuery).*(Operator|Sensor|Hook)$", name):
        return Translation(_GOOGLE_CONNECTIONS)
    return _CHANGED.get(name)
