"""The Store as the bearer of a worker's token may use it.

A message only names an attempt or a runner. All else that can be read from the database is read
from there, and replaces what the message says. What a runner would repeat until it works is not
refused: for what is not the bearer's, it does nothing, and replies as for what is gone.
"""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from flowctl.config import settings
from flowctl.models.async_database import OneConnection
from flowctl.models.columns import now
from flowctl.models.store import claims
from flowctl.models.store.sql_store import SqlStore
from flowctl.models.transitions import services
from flowctl.models.transitions.code import snapshots
from flowctl.models.transitions.teams import ownership
from flowctl.models.transitions.worker_tokens import Bearer
from flowctl.rules import file_waits, worker_results
from flowctl.rules.setting_secrets import platform_secrets
from flowctl.spec import store as m
from flowctl.spec.code import Manifest
from flowctl.spec.dag import MAX_ID_LENGTH
from flowctl.spec.errors import Conflict, Invalid
from flowctl.spec.jobs import AttemptJob, Resume
from flowctl.spec.progress import Ended, News
from flowctl.spec.records import RunInfo, TaskInfo

C = TypeVar("C", bound=m.Change)

_RUNNER_ID = re.compile("[0-9a-f]{16}")  # the scheduler looks for a file of this name
_CALLBACK_MARGIN = 60  # seconds, for its turn among its run's


class _Claimed(NamedTuple):
    job: AttemptJob
    runner_id: str
    is_live: bool
    is_current: bool


def _not_held() -> Conflict:
    return Conflict("This attempt has ended, or is not one that this worker's token has claimed.")


class CheckedStore(m.Store):
    """For one request. No operation suspends."""

    def __init__(
        self,
        db: OneConnection,
        bearer: Bearer,
        remove_logs: Callable[[list[RunInfo | TaskInfo]], Awaitable[None]] | None = None,
    ) -> None:
        self._db, self._bearer, self._sql = db, bearer, SqlStore(db, remove_logs)
        self.claims = claims.Claims(db.conn, bearer.id)

    def _claimed(self, named: AttemptJob | None) -> _Claimed | None:
        row = named and self.claims.find(named.attempt_id)
        if not (named and row and (job := self.claims.job(named.attempt_id))):
            return None
        # Only the runner knows which clears had been when it began, and only it suffers a lie.
        job.run.clear_number = min(job.run.clear_number, named.run.clear_number)
        return _Claimed(job, row.runner_id, row.is_live, row.is_current)

    def _live(self, named: AttemptJob | None) -> AttemptJob | None:
        claimed = self._claimed(named)
        return claimed.job if claimed and claimed.is_live else None

    def _live_change(self, change: C) -> C | None:
        job = self._live(change.job)
        return replace(change, job=job, via_inbox=True) if job else None

    def _check_queues(self, queues: list[str]) -> None:
        allowed = self._bearer.queues
        if allowed is not None and (others := [each for each in queues if each not in allowed]):
            raise Conflict(f"This worker's token is not for queue `{others[0]}`.")

    def _check_team(self, attempt_pk: int) -> None:
        """By its code, as its requests will be: a DAG that was handed over has another's runs."""
        if not (team := self._bearer.team):
            return
        job = self.claims.job(attempt_pk)
        if ownership.of_path(self._db.conn, job.file.path if job else None) != team:
            raise Conflict(f"This worker's token is only for the tasks of team `{team}`.")

    async def register(self, message: m.Registration) -> None:
        is_own = self.claims.owns_runner(message.runner_id)
        if is_own is False or not _RUNNER_ID.fullmatch(message.runner_id):
            raise Invalid("A runner's id must be 16 hex digits that no other has.")
        self._check_queues(message.queues or [])
        if self._bearer.attempt_id is not None:
            wanted = claims.live_attempt(self._db.conn, self._bearer.attempt_id)
            if not wanted or wanted.runner_id:
                return
            message = replace(message, queues=None, concurrency=1)
        if message.concurrency < 1:  # as only a scheduler's are
            raise Invalid("A worker must have a slot.")
        with self._db.transaction():
            await self._sql.register(replace(message, hostname=message.hostname[:MAX_ID_LENGTH]))
            self.claims.add_runner(message.runner_id)

    async def renew(self, message: m.RunnerId) -> m.Renewed:
        is_own = self.claims.owns_runner(message.id)
        return m.Renewed(bool(is_own and (await self._sql.renew(message)).is_known))

    async def unregister(self, message: m.RunnerId) -> None:
        if self.claims.owns_runner(message.id):
            await self._sql.unregister(message)

    async def claim(self, message: m.Claim) -> m.Claimed:
        if self._bearer.attempt_id not in (None, message.attempt_id):
            raise Conflict("This token is for another attempt.")
        wanted = claims.live_attempt(self._db.conn, message.attempt_id)
        is_free = wanted and wanted.runner_id in (None, message.runner_id)
        if not self.claims.owns_runner(message.runner_id):
            # With the token of an attempt that is taken, it was never registered.
            return m.Claimed(is_known=self._bearer.attempt_id is not None and not is_free)
        if not (wanted and is_free):
            return m.Claimed((await self.renew(m.RunnerId(message.runner_id))).is_known)
        self._check_queues([wanted.queue])
        self._check_team(message.attempt_id)
        with self._db.transaction():
            hostname = message.hostname[:MAX_ID_LENGTH]
            claimed = await self._sql.claim(replace(message, hostname=hostname))
            if claimed.launch:
                self.claims.add(message.attempt_id)
        return claimed

    async def held(self, message: m.RunnerId) -> m.Held:
        if self.claims.owns_runner(message.id):
            return await self._sql.held(message)
        return m.Held({}, set())

    async def open_resume(self, message: m.Sealed) -> Resume:
        row = claims.live_attempt(self._db.conn, message.attempt_id)
        if not (row and row.bearer == self._bearer.id and row.resume):
            raise _not_held()
        resume = await self._sql.open_resume(m.Sealed(row.resume))
        # An older flowctl carried its own along.
        return replace(resume, secrets=sorted(set(resume.secrets) - platform_secrets()))

    async def variables_changed(self, message: m.VariableDigests) -> bool:
        job = self._live(message.job)
        return await self._sql.variables_changed(replace(message, job=job)) if job else True

    async def answer(self, message: m.Ask) -> m.Reply:
        claimed = self._claimed(message.job)
        if not (claimed and claimed.is_current):
            raise _not_held()
        fenced = claimed.is_live or message.fenced
        job = claimed.job
        return await self._sql.answer(m.Ask(message.request, job, fenced, job.file.path))

    async def keep_secrets(self, message: m.Secrets) -> None:
        if message.task and self.claims.runs_task(message.task):
            await self._sql.keep_secrets(message)

    async def fetch_manifest(self, message: m.SnapshotId) -> Manifest:
        if message.digest not in self.claims.snapshots():
            raise _not_held()
        return await self._sql.fetch_manifest(message)

    async def fetch_files(self, message: m.Digests) -> m.Contents:
        if message.snapshot not in self.claims.snapshots():
            raise _not_held()
        files = snapshots.manifest(self._db.conn, message.snapshot).files
        if not set(message.digests) <= set(files.values()):
            raise Conflict("These are not files of the attempt's snapshot.")
        return await self._sql.fetch_files(message)

    async def report(self, message: m.Report) -> None:
        if job := self._live(message.job):
            await self._sql.report(replace(message, job=job))

    async def append_log(self, message: m.LogChunk) -> None:
        self._check_log(message)
        await self._sql.append_log(message)

    def _check_log(self, message: m.LogChunk) -> None:
        # A log's last lines may follow its attempt's end.
        since = now() - timedelta(seconds=services.lease_seconds("runner_lease"))
        if not self.claims.ran_try(message.ti_pk, message.try_number, since):
            raise _not_held()

    async def pause(self, message: m.Pause) -> m.Recorded:
        if not (pause := self._live_change(message)):
            return m.Recorded(News())
        if pause.most_waiting is not None:
            pause.most_waiting = settings.current().integer("core", "parallelism") or None
        return await self._sql.pause(pause)

    async def finish(self, message: m.Finish) -> m.Recorded:
        if not (claimed := self._claimed(message.job)):
            return m.Recorded(News(ended=[Ended(message.job.attempt_id, 0, 0, None)]))
        job, result = claimed.job, message.result
        worker_results.check(result)
        if message.log:
            self._check_log(message.log)
        finish = replace(message, job=job, runner_id=claimed.runner_id, via_inbox=True)
        with self._db.transaction():
            recorded = await self._sql.finish(finish)
            if claimed.is_live and result.goes_on:
                limit = settings.current().seconds("core", "callback_timeout") + _CALLBACK_MARGIN
                self.claims.allow_callback(job.attempt_id, now() + timedelta(seconds=limit))
        return recorded

    async def fire(self, message: m.Fire) -> m.Recorded:
        raise Conflict("Only a scheduler runs triggers.")

    async def postpone(self, message: m.Postponement) -> bool:
        if not (job := self._live(message.job)):
            return True
        most = min(file_waits.limit(), message.most)
        return await self._sql.postpone(replace(message, job=job, most=most))

    async def give_back(self, message: m.AttemptIds) -> None:
        own = [pk for pk in message.ids if (row := self.claims.find(pk)) and row.is_live]
        await self._sql.give_back(m.AttemptIds(own))

    async def touch(self, message: m.Change) -> None:
        if change := self._live_change(message):
            await self._sql.touch(change)

    async def may_call_back(self, message: m.InlineCallback) -> bool:
        return not self.claims.find(message.attempt_id) or await self._sql.may_call_back(message)

    async def end_callback(self, message: m.InlineCallback) -> None:
        if row := self.claims.find(message.attempt_id):
            with self._db.transaction():
                await self._sql.end_callback(replace(message, runner_id=row.runner_id))
                self.claims.allow_callback(message.attempt_id, None)
