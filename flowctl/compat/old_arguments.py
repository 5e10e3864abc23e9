"""Lets a provider's class, reached by an old name, take the arguments that went with that name."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Translation:
    renamed: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)  # under today's names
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
    if "is_delete_operator_pod" in given:
        deletes = given.pop("is_delete_operator_pod")
        given["on_finish_action"] = "delete_pod" if deletes else "keep_pod"
    resources = given.pop("resources", None)
    if isinstance(resources, dict):
        amounts: dict[str, Any] = {kind: dict(resources.get(kind, ())) for kind in _BOUNDS.values()}
        for name, amount in resources.items():
            bound, _, what = name.partition("_")  # such as limit_memory
            if bound in _BOUNDS:
                amounts[_BOUNDS[bound]][what.replace("gpu", "nvidia.com/gpu").replace("_", "-")] = (
                    amount
                )
        resources = import_module("kubernetes.client").V1ResourceRequirements(**amounts)
    if resources:
        given["container_resources"] = resources


_BOUNDS = {"request": "requests", "limit": "limits"}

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
        query["destinationTable"] = dict(zip(keys, reversed(parts), strict=False))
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


_TABLE = Translation(
    {"bigquery_conn_id": "gcp_conn_id"},
    rewritten=(*_TABLE_OPTIONS, "schema_fields", "cluster_fields", "exists_ok"),
    rewrite=_new_table,
)
_GCS = {"google_cloud_storage_conn_id": "gcp_conn_id", "bigquery_conn_id": "gcp_conn_id"}
_QUERY = Translation(_GCS, rewritten=(*_QUERY_OPTIONS, *_QUERY_OTHERS), rewrite=_query_job)
_POD = Translation(
    {"node_selectors": "node_selector", "xcom_push": "do_xcom_push"},
    rewritten=("is_delete_operator_pod", "resources"),
    rewrite=_pod,
)

# By the old name of the class.
_TRANSLATIONS = {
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
    "PostgresHook": Translation({"schema": "database"}),
    "SSHHook": Translation({"timeout": "conn_timeout"}),
    "SSHOperator": Translation({"timeout": "cmd_timeout"}),
    "SFTPHook": Translation({"ftp_conn_id": "ssh_conn_id"}),
    "SimpleHttpOperator": Translation({"xcom_push": "do_xcom_push"}),
    "SlackWebhookOperator": Translation({"http_conn_id": "slack_webhook_conn_id"}),
    "SlackWebhookHook": Translation({"http_conn_id": "slack_webhook_conn_id"}),
    "S3PrefixSensor": Translation(rewritten=("prefix", "delimiter"), rewrite=_prefix_to_key),
    "S3ToSnowflakeOperator": Translation({"s3_keys": "files"}),
    "AWSBatchOperator": Translation({"overrides": "container_overrides"}),
    "AwsBatchOperator": Translation({"overrides": "container_overrides"}),
    "AWSAthenaOperator": Translation({"max_tries": "max_polling_attempts"}),
    "DockerOperator": Translation(rewritten=("volumes", "auto_remove"), rewrite=_docker),
    "KubernetesPodOperator": _POD,
    "GKEPodOperator": _POD,
    "BigQueryOperator": _QUERY,
    "BigQueryExecuteQueryOperator": _QUERY,
    "BigQueryCreateEmptyTableOperator": _TABLE,
    "BigQueryCreateExternalTableOperator": _TABLE,
    "BigQueryHook": Translation(_GCS),
    "BigQueryCheckOperator": Translation(_GCS),
    "BigQueryValueCheckOperator": Translation(_GCS),
    "BigQueryIntervalCheckOperator": Translation(_GCS),
    "BigQueryGetDataOperator": Translation(_GCS),
    "BigQueryToBigQueryOperator": Translation(_GCS),
}


@functools.cache
def accepted(old_name: str, today: Any) -> Any:
    """`today` itself, or a subclass of it that also takes the old arguments."""
    translation = _TRANSLATIONS.get(old_name)
    if not translation and old_name != getattr(today, "__name__", old_name):
        translation = Translation(_GCS) if ".google." in today.__module__ else None
    if not translation:
        return today

    def __init__(self: Any, *args: Any, **given: Any) -> None:
        for old, new in translation.renamed.items():
            if old in given:
                given[new] = given.pop(old)
        for name, default in translation.defaults.items():
            given.setdefault(name, given.get("default_args", {}).get(name, default))
        if translation.rewrite:
            translation.rewrite(given)
        today.__init__(self, *args, **given)

    # An operator gets from `default_args` what its signature names.
    kinds = inspect.Parameter
    old_names = dict.fromkeys([*translation.renamed, *translation.rewritten])
    vars(__init__)["__signature__"] = inspect.Signature(
        [
            kinds("self", kinds.POSITIONAL_OR_KEYWORD),
            kinds("args", kinds.VAR_POSITIONAL),
            *(kinds(name, kinds.KEYWORD_ONLY, default=None) for name in old_names),
            kinds("given", kinds.VAR_KEYWORD),
        ]
    )
    return type(today)(old_name, (today,), {"__init__": __init__, "__module__": today.__module__})
