"""The schema of assets, their events and partitions, and the runs that those start."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.columns import Key, Moment, Name, Prose
from flowctl.models.schema.parts import (
    Id,
    Word,
    index_if_set,
    index_where,
    numbered,
    owner,
    required,
    table,
)

asset = numbered(
    "asset",
    required("name", Prose),
    required("uri", Prose),
    required("identity", Name(64), unique=True),  # a digest: names and URIs outgrow MySQL's keys
    required("name_digest", Name(64), index=True),
    required("uri_digest", Name(64), index=True),
    required("is_alias", sa.Boolean),
    required("group", Prose),
    required("extra", Prose),
    required("created_at", Moment),
)

asset_use = table(
    "asset_use",
    owner("dag_pk", "dag", primary_key=True),
    owner("asset_pk", "asset", primary_key=True, index=True),
    sa.Column("role", Word, primary_key=True),  # "schedule", "inlet" or "outlet"
    sa.Column("task_id", Id, primary_key=True),  # empty for "schedule"
    sa.Column("access", Prose),  # spec.dag.AssetAccess, as JSON
)

asset_event = numbered(
    "asset_event",
    owner("asset_pk", "asset", index=True),
    required("extra", Prose),
    sa.Column("secret_spans", Prose),  # where `extra` holds secrets: see Masker.spans
    required("aliases", Prose),  # a JSON list of names
    sa.Column("source_dag_id", Id),
    sa.Column("source_run_id", Id),
    sa.Column("source_task_id", Id),
    required("source_map_index", sa.Integer, default=-1),
    required("created_at", Moment),
    sa.Column("partition_key", Id),
    sa.Column("partition_date", Moment),  # that of the run that sent it, if it has that key
    index_if_set("asset_event", "asset_pk", "partition_key"),
)

# The latest update of each key. It outlives its event.
asset_partition = table(
    "asset_partition",
    owner("asset_pk", "asset", primary_key=True),
    sa.Column("key", Id, primary_key=True),
    required("updated_at", Moment),
    required("event_pk", Key),
)

asset_alias_event = table(
    "asset_alias_event",
    owner("asset_pk", "asset", primary_key=True),  # the alias
    owner("event_pk", "asset_event", primary_key=True, index=True),
)

# An event on its way to a DAG that is scheduled on it. It has a run once it has started one.
asset_delivery = table(
    "asset_delivery",
    owner("dag_pk", "dag", primary_key=True),
    owner("event_pk", "asset_event", primary_key=True, index=True),
    sa.Column("run_pk", Key, sa.ForeignKey("dag_run.id", ondelete="CASCADE"), index=True),
    # Its run's. It is empty until the scheduler has mapped it, and for a DAG without partitions.
    sa.Column("partition_key", Id, primary_key=True, server_default=""),
    # From its event, so that an index can say whether any event of an asset or an alias waits.
    sa.Column("asset_pk", Key),
    sa.Column("alias_pk", Key),  # 0 if it came through several
    *(
        index_where("run_pk IS NULL", f"ix_asset_delivery_{by}", "dag_pk", by, "run_pk", "event_pk")
        for by in ("partition_key", "asset_pk", "alias_pk")
    ),
)

# A key of a DAG for which events have come, and no run has been made yet.
partition_wait = numbered(
    "partition_wait",
    owner("dag_pk", "dag"),
    required("key", Id),
    required("state", Word),  # a spec.partitions.WaitState
    sa.Column("reason", Prose),  # the schedule's assets in words, with what each lacks
    required("received", Prose),  # a JSON list of spec.partitions.Received
    sa.Column("partition_date", Moment),  # once it is ready
    required("rules", Name(64)),  # a digest of the schedule that mapped its events
    required("since", Moment),
    sa.UniqueConstraint("dag_pk", "key"),
    sa.Index(None, "dag_pk", "state", "id"),
)
