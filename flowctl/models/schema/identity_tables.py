"""The schema of who an account is to a sign-on provider."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.columns import Moment, Name, Prose
from flowctl.models.schema.parts import numbered, owner, required

# An account that has one takes its roles from the provider's groups, and has no password.
identity = numbered(
    "identity",
    owner("account_pk", "account", unique=True),
    required("digest", Name(64), unique=True),  # of the two below, which are too long for a key
    required("issuer", Prose),
    required("subject", Prose),
    sa.Column("revoked_at", Moment),  # when a login last found no role
)
