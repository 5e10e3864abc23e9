"""The first schema, as it was released. It never changes: add a revision instead."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from flowctl.config import settings
from flowctl.models.columns import NAMING, Blob, Key, Moment, Name, Prose

revision = "0001"
down_revision = None

metadata = sa.MetaData(naming_convention=NAMING)


def upgrade() -> None:
    """MySQL commits each table and index, so a run that was killed may have done any part."""
    conn = op.get_bind()
    for table in metadata.sorted_tables:
        table.create(conn, checkfirst=True)
        for index in table.indexes:
            index.create(conn, checkfirst=True)
    leader, pool = metadata.tables["leader"], metadata.tables["pool"]
    if conn.scalar(sa.select(leader.c.id)) is None:
        conn.execute(
            leader.insert().values(id=1, term=0, backfills_only=False, renewed=0, expires=0)
        )
    if conn.scalar(sa.select(pool.c.name)) is None:
        slots = settings.current().integer("core", "default_pool_task_slot_count")
        row = {"name": "default_pool", "description": "Default pool", "include_deferred": False}
        conn.execute(pool.insert().values(slots=slots, **row))


def _table(name: str, *parts: Any, **options: Any) -> None:
    sa.Table(
        name, metadata, *parts, mysql_charset="utf8mb4", mysql_collate="utf8mb4_bin", **options
    )


def _numbered(name: str, *parts: Any) -> None:
    _table(name, sa.Column("id", Key, primary_key=True), *parts, sqlite_autoincrement=True)


def _of(owner: str) -> sa.ForeignKey:
    return sa.ForeignKey(f"{owner}.id", ondelete="CASCADE")


_table(
    "dag_file",
    sa.Column("path", Name(760), primary_key=True),
    sa.Column("airflow_version", sa.Integer, nullable=False),
    sa.Column("version_reason", Prose, nullable=False),
    sa.Column("error", Prose),
    sa.Column("traceback", Prose),
    sa.Column("warnings", Prose, nullable=False),
    sa.Column("footprint", Prose, nullable=False),
    sa.Column("parsed_at", Moment, nullable=False),
    sa.Column("parse_seconds", sa.Double, nullable=False),
)
_table(
    "dag_source",
    sa.Column("digest", Name(64), primary_key=True),
    sa.Column("text", Prose, nullable=False),
)
_numbered(
    "dag",
    sa.Column("dag_id", Name(250), nullable=False, unique=True),
    sa.Column("path", Name(760), nullable=False, index=True),
    sa.Column("version_pk", Key),
    sa.Column("is_paused", sa.Boolean, nullable=False),
    sa.Column("is_stale", sa.Boolean, nullable=False),
    sa.Column("display_name", Prose),
    sa.Column("description", Prose),
    sa.Column("owners", Prose, nullable=False),
    sa.Column("schedule", Prose, nullable=False),
    sa.Column("last_tick", Prose),
    sa.Column("next_logical_date", Moment),
    sa.Column("next_interval_end", Moment),
    sa.Column("next_run_after", Moment),
    sa.Column("error", Prose),
    sa.Column("pause_reason", Prose),
)
_table(
    "dag_tag",
    sa.Column("dag_pk", Key, _of("dag"), primary_key=True),
    sa.Column("name", Name(250), primary_key=True, index=True),
)
_numbered(
    "dag_version",
    sa.Column("dag_pk", Key, _of("dag"), nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("shape", Name(64), nullable=False),
    sa.Column("digest", Name(64), nullable=False),
    sa.Column("spec", Prose, nullable=False),
    sa.Column("source_digest", Name(64), nullable=False),
    sa.Column("created_at", Moment, nullable=False),
    sa.UniqueConstraint("dag_pk", "number"),
)
_numbered(
    "backfill",
    sa.Column("dag_pk", Key, _of("dag"), nullable=False, index=True),
    sa.Column("from_date", Moment, nullable=False),
    sa.Column("to_date", Moment, nullable=False),
    sa.Column("reprocess", Name(32), nullable=False),
    sa.Column("backwards", sa.Boolean, nullable=False),
    sa.Column("max_active_runs", sa.Integer, nullable=False),
    sa.Column("only_tasks", Prose),
    sa.Column("conf", Prose, nullable=False),
    sa.Column("is_paused", sa.Boolean, nullable=False),
    sa.Column("created_by", Name(250)),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("cancelled_at", Moment),
    sa.Column("completed_at", Moment),
)
_numbered(
    "dag_run",
    sa.Column("dag_pk", Key, _of("dag"), nullable=False),
    sa.Column("version_pk", Key, nullable=False),
    sa.Column("run_id", Name(250), nullable=False),
    sa.Column("run_type", Name(32), nullable=False),
    sa.Column("state", Name(32), nullable=False),
    sa.Column("reason", Prose),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("clear_number", sa.Integer, nullable=False),
    sa.Column("logical_date", Moment, index=True),
    sa.Column("data_interval_start", Moment),
    sa.Column("data_interval_end", Moment),
    sa.Column("run_after", Moment, nullable=False, index=True),
    sa.Column("sort_date", Moment, nullable=False),
    sa.Column("conf", Prose, nullable=False),
    sa.Column("note", Prose),
    sa.Column("triggered_by", Name(32)),
    sa.Column("triggering_user_name", Name(250)),
    sa.Column("backfill_pk", Key, index=True),
    sa.Column("backfill_order", sa.Integer),
    sa.Column("only_tasks", Prose),
    sa.Column("queued_at", Moment, nullable=False),
    sa.Column("start_date", Moment),
    sa.Column("end_date", Moment),
    sa.Column("updated_at", Moment, nullable=False),
    sa.CheckConstraint("state IN ('queued', 'running') OR end_date IS NOT NULL", name="ended"),
    sa.UniqueConstraint("dag_pk", "logical_date"),
    sa.UniqueConstraint("dag_pk", "run_id"),
    sa.Index(None, "dag_pk", "end_date"),
    sa.Index(None, "dag_pk", "sort_date"),
    sa.Index(None, "state", "id"),
)
_numbered(
    "task_instance",
    sa.Column("run_pk", Key, _of("dag_run"), nullable=False),
    sa.Column("dag_pk", Key, nullable=False),
    sa.Column("task_id", Name(250), nullable=False),
    sa.Column("map_index", sa.Integer, nullable=False),
    sa.Column("map_label", Prose),
    sa.Column("state", Name(32)),
    sa.Column("reason", Prose),
    sa.Column("try_number", sa.Integer, nullable=False),
    sa.Column("max_tries", sa.Integer, nullable=False),
    sa.Column("attempt_pk", Key, nullable=False),
    sa.Column("pool", Name(250), nullable=False),
    sa.Column("pool_slots", sa.Integer, nullable=False),
    sa.Column("queue", Name(250), nullable=False),
    sa.Column("operator", Name(250), nullable=False),
    sa.Column("ready_at", Moment),
    sa.Column("start_date", Moment, index=True),
    sa.Column("end_date", Moment, index=True),
    sa.Column("wake_at", Moment),
    sa.Column("resume", Prose),
    sa.Column("skips", Prose),
    sa.Column("store", Prose),
    sa.Column("sla_missed", sa.Boolean, nullable=False),
    sa.Column("note", Prose),
    sa.Column("updated_at", Moment, nullable=False, index=True),
    sa.CheckConstraint(
        "state NOT IN ('success', 'failed', 'skipped', 'upstream_failed') OR end_date IS NOT NULL",
        name="ended",
    ),
    sa.UniqueConstraint("run_pk", "task_id", "map_index"),
    sa.Index(None, "dag_pk", "id"),
    sa.Index(None, "state", "id"),
)
_table(
    "attempt",
    sa.Column("id", Key, primary_key=True, autoincrement=False),
    sa.Column("ti_pk", Key, _of("task_instance"), nullable=False, index=True),
    sa.Column("try_number", sa.Integer, nullable=False),
    sa.Column("is_live", sa.Boolean, nullable=False, index=True),
    sa.Column("holds_slot", sa.Boolean, nullable=False),
    sa.Column("runner_id", Name(32)),
    sa.Column("stop", Prose),
    sa.Column("state", Name(32)),
    sa.Column("reason", Prose),
    sa.Column("waited_for", Prose),
    sa.Column("ready_at", Moment, nullable=False),
    sa.Column("queued_at", Moment, nullable=False),
    sa.Column("started_at", Moment),
    sa.Column("ended_at", Moment),
    sa.Column("hostname", Name(250)),
    sa.Column("pid", sa.Integer),
    sa.Column("cpu_seconds", sa.Double),
    sa.Column("peak_memory", sa.BigInteger),
    sa.Column("rendered", Prose),
    sa.Column("links", Prose),
)
_table(
    "xcom",
    sa.Column("ti_pk", Key, _of("task_instance"), primary_key=True),
    sa.Column("key", Name(512), primary_key=True),
    sa.Column("value", Prose, nullable=False),
    sa.Column("length", sa.Integer),
    sa.Column("created_at", Moment, nullable=False),
)
_numbered(
    "log_chunk",
    sa.Column("ti_pk", Key, _of("task_instance"), nullable=False),
    sa.Column("try_number", sa.Integer, nullable=False),
    sa.Column("token", Name(64), nullable=False, unique=True),
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("data", Blob, nullable=False),
    sa.Index(None, "ti_pk", "try_number"),
)
_numbered(
    "callback",
    sa.Column("run_pk", Key, _of("dag_run"), nullable=False, index=True),
    sa.Column("ti_pk", Key),
    sa.Column("attempt_pk", Key),
    sa.Column("try_number", sa.Integer),
    sa.Column("event", Name(32), nullable=False),
    sa.Column("mail_to", Prose),
    sa.Column("reason", Prose, nullable=False),
    sa.Column("due_at", Moment, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("runner_id", Name(32)),
)
_table(
    "pool",
    sa.Column("name", Name(250), primary_key=True),
    sa.Column("slots", sa.Integer, nullable=False),
    sa.Column("description", Prose),
    sa.Column("include_deferred", sa.Boolean, nullable=False),
)
_table(
    "variable",
    sa.Column("key", Name(250), primary_key=True),
    sa.Column("value", Prose, nullable=False),
    sa.Column("description", Prose),
)
_table(
    "connection",
    sa.Column("conn_id", Name(250), primary_key=True),
    sa.Column("conn_type", Prose),
    sa.Column("description", Prose),
    sa.Column("host", Prose),
    sa.Column("login", Prose),
    sa.Column("password", Prose),
    sa.Column("schema", Prose),
    sa.Column("port", sa.Integer),
    sa.Column("extra", Prose),
)
_numbered(
    "asset",
    sa.Column("name", Prose, nullable=False),
    sa.Column("uri", Prose, nullable=False),
    sa.Column("identity", Name(64), nullable=False, unique=True),
    sa.Column("name_digest", Name(64), nullable=False, index=True),
    sa.Column("uri_digest", Name(64), nullable=False, index=True),
    sa.Column("is_alias", sa.Boolean, nullable=False),
    sa.Column("group", Prose, nullable=False),
    sa.Column("extra", Prose, nullable=False),
    sa.Column("created_at", Moment, nullable=False),
)
_table(
    "asset_use",
    sa.Column("dag_pk", Key, _of("dag"), primary_key=True),
    sa.Column("asset_pk", Key, _of("asset"), primary_key=True, index=True),
    sa.Column("role", Name(32), primary_key=True),
    sa.Column("task_id", Name(250), primary_key=True),
)
_numbered(
    "asset_event",
    sa.Column("asset_pk", Key, _of("asset"), nullable=False, index=True),
    sa.Column("extra", Prose, nullable=False),
    sa.Column("aliases", Prose, nullable=False),
    sa.Column("source_dag_id", Name(250)),
    sa.Column("source_run_id", Name(250)),
    sa.Column("source_task_id", Name(250)),
    sa.Column("source_map_index", sa.Integer, nullable=False),
    sa.Column("created_at", Moment, nullable=False),
)
_table(
    "asset_alias_event",
    sa.Column("asset_pk", Key, _of("asset"), primary_key=True),
    sa.Column("event_pk", Key, _of("asset_event"), primary_key=True, index=True),
)
_table(
    "asset_delivery",
    sa.Column("dag_pk", Key, _of("dag"), primary_key=True),
    sa.Column("event_pk", Key, _of("asset_event"), primary_key=True, index=True),
    sa.Column("run_pk", Key, _of("dag_run"), index=True),
)
_numbered(
    "inbox",
    sa.Column("kind", Name(32), nullable=False),
    sa.Column("ref", Key, nullable=False),
)
_table(
    "leader",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("term", sa.Integer, nullable=False),
    sa.Column("holder", Name(32)),
    sa.Column("backfills_only", sa.Boolean, nullable=False),
    sa.Column("hostname", Name(250)),
    sa.Column("pid", sa.Integer),
    sa.Column("renewed", sa.Double, nullable=False),
    sa.Column("expires", sa.Double, nullable=False),
)
_table(
    "runner",
    sa.Column("id", Name(32), primary_key=True),
    sa.Column("hostname", Name(250), nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("queues", Prose),
    sa.Column("concurrency", sa.Integer),
    sa.Column("started_at", Moment, nullable=False),
    sa.Column("renewed", sa.Double, nullable=False),
)
_numbered(
    "audit",
    sa.Column("created_at", Moment, nullable=False, index=True),
    sa.Column("actor", Name(250), nullable=False),
    sa.Column("via", Name(32), nullable=False),
    sa.Column("event", Name(64), nullable=False),
    sa.Column("dag_id", Name(250), index=True),
    sa.Column("run_id", Name(250)),
    sa.Column("task_id", Name(250)),
    sa.Column("detail", Prose),
)
_numbered(
    "account",
    sa.Column("username", Name(250), nullable=False),
    sa.Column("login", Name(250), nullable=False, unique=True),
    sa.Column("role", Name(32), nullable=False),
    sa.Column("password_hash", Prose, nullable=False),
    sa.Column("first_name", Name(250)),
    sa.Column("last_name", Name(250)),
    sa.Column("email", Name(250)),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("last_login", Moment),
)
_numbered(
    "credential",
    sa.Column("account_pk", Key, _of("account"), nullable=False, index=True),
    sa.Column("digest", Name(64), nullable=False, unique=True),
    sa.Column("kind", Name(32), nullable=False),
    sa.Column("name", Name(250)),
    sa.Column("created_at", Moment, nullable=False),
    sa.Column("expires_at", Moment, index=True),
)
_numbered(
    "login_failure",
    sa.Column("login_digest", Name(64), nullable=False),
    sa.Column("address", Name(250), nullable=False),
    sa.Column("created_at", Moment, nullable=False, index=True),
)
