"""What a person can do, written once for the commands, the pages and the API.

An action that changes anything takes the database and an `Actor`, and commits its entry in the
audit log together with the change.
"""

from flowctl.models.transitions.audit import Actor

__all__ = ["Actor"]
