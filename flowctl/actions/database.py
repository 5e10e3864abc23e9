"""Opening the database, and bringing its schema up to date."""

from __future__ import annotations

from flowctl.models.database import Database, configured
from flowctl.models.schema import migration
from flowctl.models.schema.migration import open_database, revision

__all__ = ["configured", "is_current", "migrate", "open_database", "revision"]


def is_current(db: Database) -> bool:
    return revision(db) == migration.REVISIONS[-1]


def migrate(db: Database) -> None:
    if not is_current(db):
        migration.migrate(db)
