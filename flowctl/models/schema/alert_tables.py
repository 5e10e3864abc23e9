"""The schema of alert rules, and of what they have found and sent."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.columns import Key, Moment, Name, Prose
from flowctl.models.schema.parts import Id, Word, numbered, owner, required

alert_rule = numbered(
    "alert_rule",
    required("name", Id, unique=True),
    required("address", Prose),  # sealed
    required("scheme", Word),  # all of the address that is ever shown
    required("events", Prose),  # a JSON list
    required("terms", Prose),  # spec.alerts.Terms, as JSON
    sa.Column("silenced_until", Moment),
    # Whose rights it has, or none for all. If that account is deleted, it has no rights.
    sa.Column("account_pk", Key),
    required("created_by", Id),
    required("created_at", Moment),
)

# Its words are made as it is sent, from the alerts that its rule may see by then.
alert_message = numbered(
    "alert_message",
    owner("rule_pk", "alert_rule", index=True),
    required("event", Word),  # or "digest"
    required("cause", Name(32)),  # a digest
    required("created_at", Moment, index=True),
    sa.Column("outbox_pk", Key, index=True),  # it is owed for as long as that row exists
    sa.Column("outcome", Word),  # "sent", "silenced", "withheld" or "refused"
    sa.Column("ended_at", Moment),
    required("tries", sa.Integer, default=0),
    sa.Column("error", Prose),  # of the latest failure
)

# One thing that one rule has found.
alert = numbered(
    "alert",
    owner("rule_pk", "alert_rule"),
    required("event", Word),
    sa.Column("key", Name(32)),  # a digest, dropped once the same thing would be news again
    sa.Column("open_as", Word),  # a spec.alerts.Trouble, until that has been put right
    sa.Column("dag_id", Id),
    required("details", Prose),  # spec.alerts.Details, as JSON
    required("occurred_at", Moment),
    required("found_at", Moment, index=True),
    sa.Column("message_pk", Key, index=True),  # none while it waits for one; 0 if it gets none
    sa.UniqueConstraint("rule_pk", "key"),
    sa.Index(None, "open_as", "dag_id"),
)
