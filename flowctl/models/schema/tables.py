"""The schema. `id` is a row's own key, `x_pk` names a row of `x`, and `dag_id` is the author's."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.columns import Blob, Key, Moment, Name, Prose
from flowctl.models.schema.parts import (
    Id,
    Team,
    Word,
    failures_by_time,
    index_if_set,
    numbered,
    owner,
    required,
    table,
)
from flowctl.models.schema.parts import metadata as metadata

dag_file = table(
    "dag_file",
    sa.Column("path", Name(760), primary_key=True),  # as in config.discovery.stored_path
    required("version_reason", Prose),
    sa.Column("error", Prose),
    sa.Column("traceback", Prose),
    required("warnings", Prose),  # a JSON list
    required("footprint", Prose),
    required("parsed_at", Moment),
    required("parse_seconds", sa.Double),
)

# A file's content, compressed, and in parts so that each fits one packet of MySQL's.
code_blob = table(
    "code_blob",
    sa.Column("digest", Name(64), primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
    required("data", Blob),
)

# The code of a source at one moment. Its files are those whose span holds its id.
snapshot = numbered(
    "snapshot",
    required("source", Id),
    required("digest", Name(32), index=True),  # of all that it holds, and its name in runs
    required("folder", Prose),  # as in spec.code.Manifest
    sa.Column("commit", Name(64)),
    required("stamps", Name(32)),  # a digest of its files' stamps, which saves reading them
    required("created_at", Moment),
    sa.Index(None, "source", "id"),
)

# One row for as long as a file stays the same, so an edit costs the same in a folder of any size.
snapshot_file = numbered(
    "snapshot_file",
    required("source", Id),
    required("name", Name(760), index=True),
    required("digest", Name(64)),
    required("size", sa.BigInteger),
    required("since", Key),  # the first snapshot that has it
    sa.Column("until", Key),  # the first that no longer does
)

# Whoever stores or deletes code locks this row first.
code_lock = table("code_lock", sa.Column("id", sa.Integer, primary_key=True, autoincrement=False))

dag = numbered(
    "dag",
    required("dag_id", Id, unique=True),
    required("path", Name(760), index=True),
    sa.Column("version_pk", Key),  # that of new runs: the newest, unless it was rolled back
    sa.Column("rolled_back_from", Key),  # then this is the newest
    sa.Column("is_broken", sa.Boolean),  # its file raises, and the last good version goes on
    required("is_paused", sa.Boolean),
    required("is_stale", sa.Boolean),  # its file is gone or no longer defines it
    # From the newest spec, so that a list of DAGs reads no spec.
    sa.Column("display_name", Prose),
    sa.Column("description", Prose),
    required("owners", Prose),  # a JSON list
    required("schedule", Prose),  # spec.dag.Schedule, as JSON
    sa.Column("version_choice", Prose),  # spec.airflow_version.Choice, as JSON
    # The newest tick that was given a run. Deleting old runs therefore causes no catchup.
    sa.Column("last_tick", Prose),
    sa.Column("next_logical_date", Moment),
    sa.Column("next_interval_end", Moment),
    sa.Column("next_run_after", Moment),
    sa.Column("error", Prose),  # what went wrong while scheduling it
    sa.Column("pause_reason", Prose),  # set when the scheduler paused it
    sa.Column("team_name", Team),  # only this team's files may define it; with none, it is shared
)

# The ids of deleted DAGs that have not come back. One that does comes back paused.
deleted_dag = table(
    "deleted_dag",
    sa.Column("dag_id", Id, primary_key=True),
    sa.Column("team_name", Team),
)

dag_tag = table(
    "dag_tag",
    owner("dag_pk", "dag", primary_key=True),
    sa.Column("name", Id, primary_key=True, index=True),
)

# Most edits leave a spec as it was, so versions share it.
dag_spec = table(
    "dag_spec",
    sa.Column("digest", Name(64), primary_key=True),
    owner("dag_pk", "dag", index=True),
    required("spec", Prose),
)

dag_version = numbered(
    "dag_version",
    owner("dag_pk", "dag"),
    required("number", sa.Integer),
    required("shape", Name(64)),  # a digest of the graph, and of the code that it uses
    required("digest", Name(64)),  # of its spec, which is replaced while the shape stays the same
    required("source_digest", Name(64)),  # the blob of its DAG file's text
    # These three are unset in a version from before there were snapshots.
    sa.Column("path", Name(760)),
    sa.Column("snapshot_pk", Key),  # one in which its DAG file was read
    sa.Column("uses_digest", Name(64)),  # the blob that lists the files that it is known to use
    required("created_at", Moment),
    sa.UniqueConstraint("dag_pk", "number"),
)

backfill = numbered(
    "backfill",
    owner("dag_pk", "dag", index=True),
    required("from_date", Moment),
    required("to_date", Moment),
    required("reprocess", Word),  # "none", "failed" or "completed"
    required("backwards", sa.Boolean),
    required("max_active_runs", sa.Integer),
    sa.Column("only_tasks", Prose),  # a JSON list
    required("conf", Prose),
    required("is_paused", sa.Boolean),
    sa.Column("created_by", Id),
    required("created_at", Moment),
    sa.Column("cancelled_at", Moment),
    sa.Column("completed_at", Moment),  # the scheduler sets it when its last run ends
    sa.Column("tally", Prose),  # transitions.backfills.Tally, as JSON, once it has been settled
)

dag_run = numbered(
    "dag_run",
    owner("dag_pk", "dag"),
    required("version_pk", Key),
    sa.Column("snapshot", Name(32)),  # from when it starts; with none, each try takes the newest
    sa.Column("live_files", Prose),  # a JSON list of the snapshot's files that it wrote itself
    required("run_id", Id),
    required("run_type", Word),
    required("state", Word),
    sa.Column("reason", Prose),  # why it waits, or why it failed
    required("revision", sa.Integer, default=0),  # raised by each clear and mark
    required("clear_number", sa.Integer, default=0),
    # A spec.stops.Stop, if it was stopped with teardowns to run. It ends so once they have.
    sa.Column("stop", Word),
    sa.Column("stop_reason", Prose),
    sa.Column("logical_date", Moment, index=True),
    sa.Column("data_interval_start", Moment),
    sa.Column("data_interval_end", Moment),
    sa.Column("partition_key", Id),
    sa.Column("partition_date", Moment),
    required("run_after", Moment, index=True),
    required("sort_date", Moment),  # the logical date, or else run_after
    required("conf", Prose),
    sa.Column("secret_spans", Prose),  # where `conf` holds secrets: see Masker.spans
    sa.Column("note", Prose),
    sa.Column("triggered_by", Word),  # "timetable", "cli", "ui", "rest_api", "operator", ...
    sa.Column("triggering_user_name", Id),
    # A backfill's runs go ahead while their DAG is paused, in `backfill_order`.
    sa.Column("backfill_pk", Key, index=True),
    sa.Column("backfill_order", sa.Integer),
    sa.Column("only_tasks", Prose),  # a JSON list; the run has no instances of other tasks
    required("queued_at", Moment),
    sa.Column("start_date", Moment),
    sa.Column("end_date", Moment),
    required("updated_at", Moment),
    sa.UniqueConstraint("dag_pk", "run_id"),
    # A scheduled run may have the date of a manual one that covered another interval.
    sa.UniqueConstraint(
        "dag_pk",
        "logical_date",
        "data_interval_start",
        "data_interval_end",
        name="uq_dag_run_period",
    ),
    sa.Index(None, "dag_pk", "sort_date"),
    sa.Index(None, "dag_pk", "end_date"),
    index_if_set("dag_run", "dag_pk", "partition_key"),
    index_if_set("dag_run", "dag_pk", "partition_date"),
    failures_by_time("dag_run"),
    sa.Index(None, "state", "id"),
    sa.CheckConstraint("state IN ('queued', 'running') OR end_date IS NOT NULL", name="ended"),
)

task_instance = numbered(
    "task_instance",
    owner("run_pk", "dag_run"),
    required("dag_pk", Key),
    required("task_id", Id),
    required("map_index", sa.Integer, default=-1),  # also -1 until a mapped task is expanded
    required("iteration", sa.Integer, server_default="0"),  # from 1 in a loop
    # Iterations that come of a cleared gate get a higher number than any before them.
    required("trajectory", sa.Integer, server_default="1"),
    sa.Column("map_label", Prose),
    sa.Column("item", Prose),  # the rules.mapping.Item that it was made for, as JSON
    sa.Column("cleared_in", sa.Integer),  # its run's clear_number when it was last cleared
    sa.Column("is_cut_short", sa.Boolean),  # skipped only because its run was stopped
    sa.Column("state", Word),
    # Why it waits or failed. A wait for upstream tasks is derived instead: see rules.waiting.
    sa.Column("reason", Prose),
    required("try_number", sa.Integer, default=0),
    required("max_tries", sa.Integer),
    required("attempt_pk", Key, default=0),  # the only attempt that may write; 0 is none
    required("pool", Id),
    required("pool_slots", sa.Integer),
    required("queue", Id),
    sa.Column("placement", Prose),  # spec.dag.Placement of its latest try, as JSON
    required("operator", Id),
    sa.Column("ready_at", Moment),  # when it began to wait for a slot
    sa.Column("start_date", Moment, index=True),  # of the latest try
    sa.Column("end_date", Moment, index=True),
    sa.Column("wake_at", Moment),  # the next retry or poke, or a deferral's timeout
    sa.Column("postponed_since", Moment),  # when it began to wait for its DAG file to load
    sa.Column("resume", Prose),  # sealed; while it is set, the next attempt is the same try
    sa.Column("skips", Prose),  # a JSON list of the tasks that this one ruled out
    sa.Column("store", Prose),  # a JSON object that outlives a try
    required("sla_missed", sa.Boolean, default=False),
    sa.Column("note", Prose),
    required("updated_at", Moment, index=True),
    sa.UniqueConstraint("run_pk", "task_id", "map_index", "iteration"),
    sa.Index(None, "dag_pk", "id"),
    failures_by_time("task_instance"),
    sa.Index(None, "state", "id"),
    sa.CheckConstraint(
        "state NOT IN ('success', 'failed', 'skipped', 'upstream_failed') OR end_date IS NOT NULL",
        name="ended",
    ),
)

# One process. A try that defers or is rescheduled has several, and they share one log.
attempt = table(
    "attempt",
    sa.Column("id", Key, primary_key=True, autoincrement=False),  # the leader's term and a count
    owner("ti_pk", "task_instance", index=True),
    required("try_number", sa.Integer),
    # The code that it ran, which never changes. With no version, it is its run's.
    sa.Column("version_pk", Key),
    sa.Column("snapshot", Name(32)),
    required("is_live", sa.Boolean, index=True),
    required("holds_slot", sa.Boolean, default=True),
    sa.Column("executor", Id),  # its name in [core] executor
    sa.Column("runner_id", Word),  # none until a worker claims it
    sa.Column("bearer", Word),  # the token that claimed it over HTTP: see worker_tokens.Bearer
    sa.Column("callback_until", Moment),  # that token may act for its callback, after its end
    sa.Column("stop", Prose),  # set to tell the runner to stop it, and why
    sa.Column("state", Word),  # what it made of its task; none while it is live
    sa.Column("reason", Prose),
    sa.Column("waited_for", Prose),  # the limit that held it between ready_at and queued_at
    required("ready_at", Moment),
    required("queued_at", Moment),
    sa.Column("started_at", Moment),
    sa.Column("ended_at", Moment),
    sa.Column("hostname", Id),
    sa.Column("pid", sa.Integer),
    sa.Column("cpu_seconds", sa.Double),
    sa.Column("peak_memory", sa.BigInteger),  # bytes
    sa.Column("rendered", Prose),  # a JSON object of template fields, masked
    sa.Column("links", Prose),  # a JSON object of names and addresses
    sa.Column("kept_xcoms", Prose),  # what a clear took from a success: see transitions.kept_xcoms
)

xcom = table(
    "xcom",
    owner("ti_pk", "task_instance", primary_key=True),
    sa.Column("key", Name(512), primary_key=True),
    required("value", Prose),  # JSON
    sa.Column("length", sa.Integer),
    sa.Column("secret_spans", Prose),  # where `value` holds secrets: see Masker.spans
    required("created_at", Moment),
)

# A value that an XCom backend was given. It stays when its task goes, until it has been purged.
external_xcom = numbered(
    "external_xcom",
    sa.Column("ti_pk", Key, sa.ForeignKey("task_instance.id", ondelete="SET NULL"), index=True),
    required("try_number", sa.Integer),
    required("dag_id", Id),
    required("run_id", Id),
    required("task_id", Id),
    required("map_index", sa.Integer),
    required("key", Name(512)),
    required("backend", Prose),
    sa.Column("value", Prose),  # as in `xcom`, for as long as there is something to purge
    sa.Column("fingerprints", Prose),  # of a list that is expanded over: a JSON list
    sa.Column("secrets", Prose),  # those in the value: a sealed JSON list
)

# The logs of tries that ran on a worker, which may share no disk with the web server.
log_chunk = numbered(
    "log_chunk",
    owner("ti_pk", "task_instance"),
    required("try_number", sa.Integer),
    required("token", Name(64), unique=True),  # makes it safe to store again after a lost reply
    required("size", sa.Integer),
    required("data", Blob),
    sa.Index(None, "ti_pk", "try_number"),
)

# An event that one consumer has yet to get: see spec.events. The row is deleted once it has.
outbox = numbered(
    "outbox",
    sa.Column("run_pk", Key, sa.ForeignKey("dag_run.id", ondelete="CASCADE")),
    required("consumer", Word),
    required("kind", Word),
    required("cause", Prose),
    required("occurred_at", Moment),
    sa.Column("ti_pk", Key),
    sa.Column("try_number", sa.Integer),
    sa.Column("attempt_pk", Key, index=True),
    required("recipients", Prose),  # a JSON list of those who still lack it
    required("due_at", Moment),
    sa.Column("runner_id", Word),  # set while it is being delivered
    required("is_inline", sa.Boolean, default=False),  # by its attempt's own process
    required("keeps_place", sa.Boolean, default=True),  # the run's later events wait for it
    required("failures", sa.Integer, default=0),
    sa.Column("error", Prose),  # of the latest failure
    sa.Column("facts", Prose),  # JSON, for listeners
    sa.Index(None, "run_pk", "consumer", "keeps_place", "id"),
)

# A task's request that started or changed a run, so that a repeat of it does nothing.
receipt = table(
    "receipt",
    sa.Column("token", Word, primary_key=True),
    sa.Column("run_pk", Key, sa.ForeignKey("dag_run.id", ondelete="CASCADE"), index=True),
)

# A form that has made its change, so that a repeat gets the same answer and makes none.
submission = table(
    "submission",
    sa.Column("token", Name(64), primary_key=True),
    required("contents", Name(64)),
    sa.Column("outcome", Prose),
    required("created_at", Moment, index=True),
)

pool = table(
    "pool",
    sa.Column("name", Id, primary_key=True),
    required("slots", sa.Integer),  # -1 is no limit
    sa.Column("description", Prose),
    required("include_deferred", sa.Boolean, default=False),
    sa.Column("team_name", Team),
)

variable = table(
    "variable",
    sa.Column("key", Id, primary_key=True),
    required("value", Prose),  # sealed
    sa.Column("description", Prose),
    sa.Column("team_name", Team),
)

connection = table(
    "connection",
    sa.Column("conn_id", Id, primary_key=True),
    sa.Column("conn_type", Prose),
    sa.Column("description", Prose),
    sa.Column("host", Prose),
    sa.Column("login", Prose),
    sa.Column("password", Prose),  # sealed
    sa.Column("schema", Prose),
    sa.Column("port", sa.Integer),
    sa.Column("extra", Prose),  # sealed
    sa.Column("team_name", Team),
)

# Tells which key the database's secrets are encrypted with.
key_check = table(
    "key_check",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),  # always 1
    required("value", Prose),  # sealed
    # A scheduler has looked for its settings' secrets in what was stored before any were kept.
    required("is_history_searched", sa.Boolean, default=False),
)

# A secret that stored history may hold, kept so that it stays hidden once its source has changed.
kept_secret = table(
    "kept_secret",
    sa.Column("digest", Name(64), primary_key=True),  # keyed, so it cannot confirm a guess
    required("value", Prose),  # sealed
    required("is_found", sa.Boolean),  # a search of the history has found it
)

inbox = numbered("inbox", required("kind", Word), required("ref", Key))

leader = table(
    "leader",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),  # always 1
    required("term", sa.Integer),
    sa.Column("holder", Word),
    required("backfills_only", sa.Boolean),  # a backfill command, standing in for a scheduler
    sa.Column("dags_folder", Prose),  # so that a command can tell whether its own is the same
    sa.Column("hostname", Id),
    sa.Column("pid", sa.Integer),
    required("renewed", sa.Double),  # on the database's clock
    required("expires", sa.Double),
)

source = table(
    "source",
    sa.Column("name", Id, primary_key=True),
    required("digest", Word),
    required("location", Prose),
    required("hostname", Id),
    sa.Column("tracking_ref", Prose),
    sa.Column("subdir", Prose),
    sa.Column("commit", Name(64)),  # the one that its stored DAGs are from
    sa.Column("error", Prose),
    sa.Column("warning", Prose),
    sa.Column("checked_at", Moment),
    sa.Column("fetched_at", Moment),
)

runner = table(
    "runner",
    sa.Column("id", Word, primary_key=True),
    required("hostname", Id),
    required("pid", sa.Integer),
    sa.Column("queues", Prose),  # a JSON list; set for a worker
    sa.Column("concurrency", sa.Integer),
    sa.Column("bearer", Word),  # set if it reaches the database through the web server
    required("started_at", Moment),
    required("renewed", sa.Double),  # on the database's clock
)

audit = numbered(
    "audit",
    required("created_at", Moment, index=True),
    required("actor", Id),
    required("via", Word),
    required("event", Name(64)),
    sa.Column("dag_id", Id, index=True),
    sa.Column("run_id", Id),
    sa.Column("task_id", Id),
    sa.Column("detail", Prose),  # a JSON object, with no secret in it
)

# What an import from Airflow last brought, so that the next one can tell who has changed it since.
# It outlives the thing that it describes: what is deleted here does not come back.
imported = table(
    "imported",
    sa.Column("id", Name(32), primary_key=True),  # a digest of the thing's kind and name
    required("theirs", Name(32)),  # a digest of it in Airflow
    required("ours", Name(64)),  # what it became here: see transitions.imported.marks
    required("imported_at", Moment),
)
