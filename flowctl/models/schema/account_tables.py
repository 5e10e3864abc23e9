"""The schema of who may log in."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.columns import Moment, Name, Prose
from flowctl.models.schema.parts import Id, Word, numbered, owner, required

account = numbered(
    "account",
    required("username", Id),
    required("login", Id, unique=True),  # the username, case folded
    required("password_hash", Prose),
    sa.Column("first_name", Id),
    sa.Column("last_name", Id),
    sa.Column("email", Id),
    required("created_at", Moment),
    sa.Column("last_login", Moment),
)

# A browser's session or an API token. Deleting the row ends it.
credential = numbered(
    "credential",
    owner("account_pk", "account", index=True),
    required("digest", Name(64), unique=True),  # the secret itself is never stored
    required("kind", Word),
    sa.Column("name", Id),
    required("created_at", Moment),
    sa.Column("expires_at", Moment, index=True),
    # A JSON list of the keys of the roles that limit a token. One that is deleted gives nothing.
    sa.Column("only_roles", Prose),
)

# Recent wrong passwords, here so that every web server process counts the same ones.
login_failure = numbered(
    "login_failure",
    required("login_digest", Name(64)),  # people type passwords into the wrong field
    required("address", Id),
    required("created_at", Moment, index=True),
)
