"""Requests share a read only if it began after they arrived."""

import time

from flowctl.models.queries import runs, tasks
from flowctl.models.queries.reader import Reader
from flowctl.spec.scope import ALL_DAGS, NO_DAGS
from flowctl.www.drawing import tallies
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


def test_a_poll_that_has_seen_its_run_end_takes_no_count_from_before(bench):
    bench.define("a")
    run_id = bench.trigger().run_id
    reader = Reader(bench.db, ALL_DAGS, time.monotonic())
    assert tallies.by_task(reader, runs.get(reader, "d", run_id)) == {"a": (("running", 1),)}
    bench.end("a")
    assert tallies.by_task(reader, runs.get(reader, "d", run_id)) == {"a": (("success", 1),)}
