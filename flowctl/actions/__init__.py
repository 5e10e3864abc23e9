"""What a person can do, written once for the commands, the pages and the API.

An action takes the database and an `Actor`, finds what is named within the actor's scope, commits
its entry in the audit log together with the change, and returns records. Its preview takes the
same. What only looks, such as `why`, takes a `Reader`.
"""

from flowctl.models.database import Database
from flowctl.models.transitions.audit import Actor

__all__ = ["Actor", "Database"]
