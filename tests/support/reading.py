"""Reading as someone who may see everything."""

from flowctl.models.queries.reader import Reader
from flowctl.spec.scope import ALL_DAGS


def unlimited(source):
    """`source` is a database or a connection."""
    return Reader(source, ALL_DAGS)
