"""The schema of who may do what."""

from __future__ import annotations

import sqlalchemy as sa

from flowctl.models.columns import Name
from flowctl.models.schema import account_tables  # noqa: F401 (its tables are named here)
from flowctl.models.schema.parts import Id, Word, numbered, owner, required, table

# A built-in role has a row too, but its grants are in spec.rights.
role = numbered(
    "role",
    required("name", Id),
    required("folded", Id, unique=True),  # the name, case folded
)

account_role = table(
    "account_role",
    owner("account_pk", "account", primary_key=True),
    owner("role_pk", "role", primary_key=True, index=True),
)

role_grant = table(
    "role_grant",
    owner("role_pk", "role", primary_key=True),
    sa.Column("resource", Word, primary_key=True),
    sa.Column("name", Name(500), primary_key=True),
    sa.Column("action", Word, primary_key=True),
    sa.Index(None, "resource", "name"),
)

# A DAG's `access_control`. The role may be made later.
dag_grant = table(
    "dag_grant",
    owner("dag_pk", "dag", primary_key=True),
    sa.Column("role", Id, primary_key=True, index=True),  # its name, case folded
    sa.Column("resource", Word, primary_key=True),
    sa.Column("action", Word, primary_key=True),
)

# What the two tables above come to, so that a person's DAGs are one look-up however many
# grants there are. Only transitions.rights writes it.
dag_right = table(
    "dag_right",
    owner("dag_pk", "dag", primary_key=True),
    sa.Column("word", Word, primary_key=True),  # a spec.rights.Right's
    owner("role_pk", "role", primary_key=True),
    sa.Index(None, "role_pk", "word", "dag_pk"),
)

# A new random word with each change to grants or to `dag_right`. What was read of them before may
# be used for as long as it stays.
rights_edition = table(
    "rights_edition",
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),  # always 1
    required("word", Word),
)
