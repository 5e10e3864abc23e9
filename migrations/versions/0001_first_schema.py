"""The first schema."""

import contextlib

from alembic import op

from flowctl.models import schema, tables

revision = "0001"
down_revision = None


def upgrade() -> None:
    with contextlib.suppress(ImportError):
        import flowctl.models.account_tables  # noqa: F401
    tables.metadata.create_all(op.get_bind())
    schema.add_first_rows(op.get_bind())
