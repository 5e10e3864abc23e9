"""A worker stores a plain success and the end of its log in one commit, and loses neither."""

import asyncio
from contextlib import closing
from types import SimpleNamespace

import pytest

from flowctl.logs.writer import LogWriter
from flowctl.models.async_database import AsyncDatabase
from flowctl.models.schema.tables import attempt, log_chunk
from flowctl.models.store.sql_store import SqlStore
from flowctl.runner import results
from flowctl.runner.reporter import Reporter
from flowctl.spec.errors import DatabaseFault
from flowctl.spec.jobs import Result
from flowctl.spec.progress import Details, Succeeded
from flowctl.spec.states import TaskState


class Watched(SqlStore):
    """It can fail a `finish`, before or after its commit."""

    def __init__(self, db, fails=None):
        super().__init__(db)
        self.fails, self.chunks = fails, 0

    async def append_log(self, message):
        self.chunks += 1
        await super().append_log(message)

    async def finish(self, message):
        recorded = None if self.fails == "before" else await super().finish(message)
        if self.fails:
            raise DatabaseFault("no")
        return recorded


def conclude(bench, job, *, fails=None, later=b""):
    """Whether it was stored, how many chunks went by themselves, and the stored log."""

    async def main():
        with closing(AsyncDatabase(bench.db)) as db:
            store, success = Watched(db, fails), Result(TaskState.SUCCESS)
            context = SimpleNamespace(
                store=store, reporter=Reporter(store), runner_id="r", on_alerts_due=lambda: None
            )
            log = LogWriter(job.ti, store)
            await log.open()
            log.write(b"one\n")
            stored = await results.store_plain(
                context, Succeeded(job, success, Details(), False), log
            )
            log.write(later)
            await log.close()
            return stored, store.chunks

    outcome = asyncio.run(main())
    rows = bench.rows(log_chunk.select().order_by(log_chunk.c.id))
    return *outcome, b"".join(row.data for row in rows)


@pytest.fixture
def job(bench, monkeypatch):
    monkeypatch.setattr("flowctl.logs.writer._CHUNK_EVERY", 60)
    bench.define("a", "b", edges="a>b")
    bench.trigger()
    yield bench.running.popitem()[1]
    bench.settle()


def test_they_share_a_commit(bench, job):
    assert conclude(bench, job) == (True, 0, b"one\n")
    bench.settle()
    assert bench.states() == {"a": "success", "b": "running"}


@pytest.mark.parametrize("fails", ["before", "after"])
def test_if_that_fails_the_log_is_still_stored_once_and_in_order(bench, job, fails):
    assert conclude(bench, job, fails=fails, later=b"two\n") == (False, 2, b"one\ntwo\n")


def test_a_cleared_attempt_ends_and_keeps_its_log_but_not_its_success(bench, job):
    bench.clear(bench.runs()[0], "a")
    assert conclude(bench, job) == (True, 0, b"one\n")
    bench.settle()
    assert bench.states() == {"a": "running", "b": None}
    assert bench.rows(attempt.select().where(attempt.c.id == job.attempt_id))[0].state == "failed"
