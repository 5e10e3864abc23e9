"""The schema for workers that reach the database through the web server."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.columns import Moment, Name, Prose
from flowctl.models.schema.parts import Id, Team, numbered, required, table
from flowctl.models.schema.team_tables import team

worker_token = numbered(
    "worker_token",
    required("digest", Name(64), unique=True),  # the secret itself is never stored
    required("name", Id),
    sa.Column("queues", Prose),  # a JSON list; with none, it may take from any
    sa.Column("team_name", Team, sa.ForeignKey(team.c.name, ondelete="CASCADE")),  # or for any
    required("created_at", Moment),
    sa.Column("expires_at", Moment),
)

# Signs the tokens that are good for one attempt.
signing_key = table(
    "signing_key",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),  # always 1
    required("value", Prose),  # sealed
)

# The latest span in which some web server was up with no break, on the database's clock.
web_uptime = table(
    "web_uptime",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),  # always 1
    required("since", sa.Double),
    required("renewed", sa.Double),
)
