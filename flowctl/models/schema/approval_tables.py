"""The schema of questions to people, and of runs' deadlines."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.columns import Key, Moment, Prose
from flowctl.models.schema.parts import Id, Word, numbered, owner, required

# One question. It is open while its task awaits input, with `attempt_pk` as its current attempt.
approval = numbered(
    "approval",
    owner("ti_pk", "task_instance", index=True),
    required("try_number", sa.Integer),
    required("attempt_pk", Key),  # the one that asked
    required("subject", Prose),
    sa.Column("body", Prose),
    sa.Column("assigned_users", Prose),  # a JSON list, if there are any
    required("form", Prose),  # the rest of its spec.questions.Question, as JSON
    required("created_at", Moment),
    sa.Column("expires_at", Moment),
    required("timed_out", sa.Boolean, default=False),
    sa.Column("responded_at", Moment),
    sa.Column("responded_by_id", Id),
    sa.Column("responded_by_name", Id),
    sa.Column("chosen_options", Prose),  # a JSON list
    sa.Column("params_input", Prose),  # a JSON object
)

# What one of a DAG's DeadlineAlerts asks of one run.
deadline = numbered(
    "deadline",
    owner("run_pk", "dag_run", index=True),
    required("version_pk", Key),  # the version that has the alert
    required("place", sa.Integer),  # among that version's alerts
    required("alert", Prose),  # spec.dag.DeadlineSpec, as JSON
    sa.Column("name", Prose),
    required("state", Word),  # a spec.states.DeadlineState
    sa.Column("reference_time", Moment),  # none for a custom reference
    sa.Column("deadline_time", Moment),
    required("callback_type", Word),  # Airflow's words: "triggerer" is async, "executor" is not
    sa.Column("callback_state", Word),  # none until it is missed
    sa.Column("reason", Prose),  # why it has no time, or why its callback failed
    sa.Column("output", Prose),  # the end of what its callback wrote, masked
    required("created_at", Moment),
    required("updated_at", Moment),
    sa.Index(None, "state", "deadline_time"),
)
