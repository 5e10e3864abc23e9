"""Run by `flowctl db migrate`, which supplies the connection and holds the transaction."""

from alembic import context

from flowctl.models.schema.migration import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
