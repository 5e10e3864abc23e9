"""The schema for asset watchers."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.columns import Moment, Name, Prose
from flowctl.models.schema.parts import Word, numbered, owner, required, table

# A watcher that a DAG's current version declares.
asset_watcher = numbered(
    "asset_watcher",
    owner("dag_pk", "dag", index=True),
    owner("asset_pk", "asset", index=True),
    required("watch_key", Name(64)),  # a digest of its trigger and of its owner
    required("spec", Prose),  # spec.dag.WatcherSpec, as JSON
    required("is_awaited", sa.Boolean),  # an unpaused DAG would get its events, when last looked at
    required("created_at", Moment),
)

# A trigger that a runner holds, for all the watchers that have it.
watch = table(
    "watch",
    sa.Column("key", Name(64), primary_key=True),
    required("runner_id", Word),  # the only one that may store its events
    sa.Column("token", Word),  # of its latest output, so that storing that again does nothing
    required("is_running", sa.Boolean),
    sa.Column("error", Prose),
    required("failures", sa.Integer),  # in a row
    required("since", Moment),  # when it began to run, or to fail
)
