"""Requests share a read only if it began after they arrived."""

import time

from flowctl.models.queries import tasks
from flowctl.models.queries.reader import Reader
from flowctl.spec.scope import ALL_DAGS, NO_DAGS
from tests.support.statements import statements


def test_those_that_waited_share_a_read_and_a_later_one_sees_what_changed(bench):
    bench.define("a")
    run, other = bench.trigger(run_id="one"), bench.trigger(run_id="other")
    bench.end("a", "failed", run=other)
    arrived = time.monotonic()

    def counts(moment, scope=ALL_DAGS, pk=run.id):
        return tasks.state_counts(Reader(bench.db, scope, moment), pk)

    with statements(bench.db) as seen:
        assert counts(arrived) == counts(arrived) == [("a", "running", 1)]
    assert len(seen) == 1
    assert counts(arrived, NO_DAGS) == []
    assert counts(arrived, pk=other.id) == [("a", "failed", 1)]
    bench.end("a")
    assert counts(None) == counts(time.monotonic()) == [("a", "success", 1)]
