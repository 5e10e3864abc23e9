"""Adds the outbox and new guards, lets two runs share a date, and makes MySQL count end spaces.

MySQL commits each statement, so each step first looks whether it is still to do.
"""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

from flowctl.models.columns import MYSQL, NAMING, Key, Moment, Name, Prose

revision = "0002"
down_revision = "0001"

metadata = sa.MetaData(naming_convention=NAMING)
_dag_run = sa.Table("dag_run", sa.MetaData(), sa.Column("id", Key, primary_key=True))

_NEW_COLUMNS: dict[str, dict[str, Any]] = {
    "asset_event": {"secret_spans": Prose},
    "attempt": {"kept_xcoms": Prose},
    "backfill": {"tally": Prose},
    "dag": {"version_choice": Prose},
    "dag_run": {"stop": Name(32), "stop_reason": Prose, "secret_spans": Prose},
    "leader": {"dags_folder": Prose},
    "task_instance": {
        "item": Prose,
        "cleared_in": sa.Integer,
        "postponed_since": Moment,
        "is_cut_short": sa.Boolean,
    },
    "xcom": {"secret_spans": Prose},
}


def _table(name: str, *parts: Any, **options: Any) -> None:
    sa.Table(
        name, metadata, *parts, mysql_charset="utf8mb4", mysql_collate="utf8mb4_bin", **options
    )


_table(
    "outbox",
    sa.Column("id", Key, primary_key=True),
    sa.Column("run_pk", Key, sa.ForeignKey(_dag_run.c.id, ondelete="CASCADE"), nullable=False),
    sa.Column("consumer", Name(32), nullable=False),
    sa.Column("kind", Name(32), nullable=False),
    sa.Column("cause", Prose, nullable=False),
    sa.Column("occurred_at", Moment, nullable=False),
    sa.Column("ti_pk", Key),
    sa.Column("try_number", sa.Integer),
    sa.Column("attempt_pk", Key, index=True),
    sa.Column("recipients", Prose, nullable=False),
    sa.Column("due_at", Moment, nullable=False),
    sa.Column("runner_id", Name(32)),
    sa.Column("is_inline", sa.Boolean, nullable=False),
    sa.Column("keeps_place", sa.Boolean, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("error", Prose),
    sa.Index(None, "run_pk", "consumer", "keeps_place", "id"),
    sqlite_autoincrement=True,
)
_table(
    "receipt",
    sa.Column("token", Name(32), primary_key=True),
    sa.Column("run_pk", Key, sa.ForeignKey(_dag_run.c.id, ondelete="CASCADE"), index=True),
)
_table(
    "submission",
    sa.Column("token", Name(64), primary_key=True),
    sa.Column("contents", Name(64), nullable=False),
    sa.Column("outcome", Prose),
    sa.Column("created_at", Moment, nullable=False, index=True),
)
_table("deleted_dag", sa.Column("dag_id", Name(250), primary_key=True))
_table(
    "key_check",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("value", Prose, nullable=False),
    sa.Column("is_history_searched", sa.Boolean, nullable=False),
)
_table(
    "kept_secret",
    sa.Column("digest", Name(64), primary_key=True),
    sa.Column("value", Prose, nullable=False),
    sa.Column("is_found", sa.Boolean, nullable=False),
)


def upgrade() -> None:
    conn = op.get_bind()
    _share_dates(conn)
    for table in metadata.tables.values():
        table.create(conn, checkfirst=True)
        for index in table.indexes:
            index.create(conn, checkfirst=True)
    for name, columns in _NEW_COLUMNS.items():
        present = _columns(conn, name)
        for column, kind in columns.items():
            if column not in present:
                op.add_column(name, sa.Column(column, kind))
    _index_failures(conn)
    _fill_outbox(conn)
    _find_cut_short()
    _keep_airflow_versions(conn)
    if "airflow_version" in _columns(conn, "dag_file"):
        with op.batch_alter_table("dag_file") as batch:
            batch.drop_column("airflow_version")
    if conn.dialect.name in MYSQL:
        _compare_exactly(conn)


def _columns(conn: sa.Connection, table: str) -> set[str]:
    return {each["name"] for each in sa.inspect(conn).get_columns(table)}


def _index_failures(conn: sa.Connection) -> None:
    failed = sa.text("state = 'failed'")
    for table in "dag_run", "task_instance":
        name, columns = f"ix_{table}_failed", ["state", "end_date"]
        if not sa.inspect(conn).has_index(table, name):
            op.create_index(name, table, columns, sqlite_where=failed, postgresql_where=failed)


def _fill_outbox(conn: sa.Connection) -> None:
    """The callbacks and mails that are owed move there, in their order."""
    if not sa.inspect(conn).has_table("callback"):
        return
    if not conn.scalar(sa.text("SELECT count(*) FROM outbox")):
        op.execute("""
            INSERT INTO outbox (
                run_pk, consumer, kind, cause, occurred_at, ti_pk, try_number, attempt_pk,
                recipients, due_at, runner_id, is_inline, keeps_place, failures
            )
            SELECT
                run_pk, CASE WHEN mail_to IS NULL THEN 'callback' ELSE 'mail' END, event, reason,
                due_at, ti_pk, try_number, attempt_pk, coalesce(mail_to, '[]'), due_at, runner_id,
                false, true, failures
            FROM callback ORDER BY id
        """)
    op.drop_table("callback")


def _find_cut_short() -> None:
    """A stop gave its tasks the reason that it gave their run."""
    op.execute("""
        UPDATE task_instance SET is_cut_short = true
        WHERE state = 'skipped' AND (
            reason LIKE 'task % failed, and the DAG has fail_fast'
            OR reason = (
                SELECT dag_run.reason FROM dag_run
                WHERE dag_run.id = task_instance.run_pk AND dag_run.state = 'failed'
            )
        )
    """)


def _keep_airflow_versions(conn: sa.Connection) -> None:
    """Each DAG goes on following the Airflow version that it was given."""
    newest = sa.text("SELECT spec FROM dag_version WHERE id = :id")
    store = sa.text("UPDATE dag SET version_choice = :choice WHERE id = :id")
    for pk, version_pk in conn.execute(sa.text("SELECT id, version_pk FROM dag")).all():
        spec = json.loads(conn.execute(newest, {"id": version_pk}).scalar_one())
        choice = {
            "version": spec.get("airflow_version", 3),
            "reason": "it had this version before flowctl was upgraded",
            "is_settled": True,
        }
        conn.execute(store, {"id": pk, "choice": json.dumps(choice)})


def _share_dates(conn: sa.Connection) -> None:
    old, new = "uq_dag_run_dag_pk_logical_date", "uq_dag_run_period"
    present = {each["name"] for each in sa.inspect(conn).get_unique_constraints("dag_run")}
    if old not in present:
        return
    # SQLite copies the table, which would forget the ids of runs that have been deleted.
    sequence = "sqlite_sequence WHERE name = 'dag_run'"
    last_id = conn.dialect.name == "sqlite" and conn.scalar(sa.text(f"SELECT seq FROM {sequence}"))
    with op.batch_alter_table("dag_run", table_kwargs={"sqlite_autoincrement": True}) as batch:
        if new not in present:
            columns = ["dag_pk", "logical_date", "data_interval_start", "data_interval_end"]
            batch.create_unique_constraint(new, columns)
        batch.drop_constraint(old, type_="unique")
    if last_id:
        op.execute(f"DELETE FROM {sequence}")
        op.execute(f"INSERT INTO sqlite_sequence VALUES ('dag_run', {int(last_id)})")


def _compare_exactly(conn: sa.Connection) -> None:
    """Under utf8mb4_bin, "total " equals "total"."""
    collation = "utf8mb4_nopad_bin" if conn.dialect.is_mariadb else "utf8mb4_0900_bin"
    padded = sa.text("""
        SELECT table_name FROM information_schema.tables
        WHERE table_schema = database() AND table_collation = 'utf8mb4_bin'
    """)
    for name in sorted(_TABLES.union(metadata.tables).intersection(conn.scalars(padded))):
        op.execute(f"ALTER TABLE `{name}` CONVERT TO CHARACTER SET utf8mb4 COLLATE {collation}")


# The database may hold others' tables too.
_TABLES = {
    *("account", "asset", "asset_event", "asset_use", "attempt", "audit", "backfill"),
    *("connection", "credential", "dag", "dag_file", "dag_run", "dag_source", "dag_tag"),
    *("dag_version", "inbox", "leader", "log_chunk", "login_failure", "pool", "runner"),
    *("asset_alias_event", "asset_delivery", "task_instance", "variable", "xcom"),
}
