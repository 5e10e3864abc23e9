"""The schema of teams. DAGs, pools, Variables and connections have a `team_name` of their own."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.columns import Prose
from flowctl.models.schema.parts import Id, Team, required, table

team = table("team", sa.Column("name", Team, primary_key=True))

# As the scheduler's settings have it. It stays when its source goes, for runs that outlive that.
team_source = table(
    "team_source",
    sa.Column("source", Id, primary_key=True),  # as in stored paths
    required("owner", Prose),  # spec.teams.Owner, as JSON
)

team_queue = table(
    "team_queue", sa.Column("queue", Id, primary_key=True), required("team_name", Team)
)

# A role whose rights on DAGs the team's code has.
team_role = table(
    "team_role",
    sa.Column("team_name", Team, primary_key=True),
    sa.Column("role", Id, primary_key=True),
)
