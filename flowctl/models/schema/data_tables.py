"""The schema of links between DAGs, and of requests to bring assets up to date."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.columns import Key, Moment, Prose
from flowctl.models.schema.parts import Id, Word, numbered, owner, required, table

dag_link = table(
    "dag_link",
    owner("dag_pk", "dag", primary_key=True),
    sa.Column("role", Word, primary_key=True),  # "trigger" or "sensor"
    sa.Column("other", Id, primary_key=True),  # the id of a DAG, which need not exist
)

materialization = numbered(
    "materialization",
    owner("asset_pk", "asset", index=True),
    required("upstream", sa.Boolean),
    required("downstream", sa.Boolean),
    sa.Column("first_key", Id),
    sa.Column("last_key", Id),
    required("state", Word, index=True),  # a spec.materializing.State
    required("step_count", sa.Integer),  # a step goes with its DAG
    required("created_by", Id),
    required("via", Word),
    required("created_at", Moment),
    sa.Column("ended_at", Moment),
)

# One run that a materialization needs.
materialization_step = numbered(
    "materialization_step",
    owner("materialization_pk", "materialization"),
    required("number", sa.Integer),  # those that it waits for have lower ones
    owner("dag_pk", "dag", index=True),
    sa.Column("partition_key", Id),
    required("needs", Prose),  # spec.materializing.Needs, as JSON
    required(
        "awaited", sa.Integer
    ),  # how many of the steps that make its inputs are yet to succeed
    required("state", Word),  # a spec.materializing.StepState
    sa.Column("reason", Prose),  # why it waits or has stopped; it names no other DAG
    sa.Column("taken_run_pk", Key),  # the run that does its work, whoever started it
    sa.UniqueConstraint("materialization_pk", "number"),
    sa.Index("ix_step_turn", "materialization_pk", "state", "awaited", "dag_pk", "number"),
)
