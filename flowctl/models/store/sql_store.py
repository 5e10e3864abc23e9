"""The Store, as transitions on the database. `spec.store` says what each operation is for."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress

from flowctl.models.async_database import AsyncDatabase, BlockingDatabase, OneConnection
from flowctl.models.database import Conn
from flowctl.models.driver_errors import Stale
from flowctl.models.secrets import kept_secrets, xcom_secrets
from flowctl.models.store import answers
from flowctl.models.transitions import attempts, inbox, log_chunks, outbox, pokes, results, services
from flowctl.models.transitions.code import blobs, snapshots
from flowctl.models.transitions.teams import ownership
from flowctl.spec import requests
from flowctl.spec import store as m
from flowctl.spec.code import Manifest
from flowctl.spec.errors import Conflict
from flowctl.spec.footprint import Footprint
from flowctl.spec.jobs import Resume
from flowctl.spec.progress import Details, News, Succeeded
from flowctl.spec.records import RunInfo, TaskInfo


class SqlStore(m.Store):
    """Each operation that writes is in one transaction, which others may share."""

    def __init__(
        self,
        db: AsyncDatabase | BlockingDatabase | OneConnection,
        remove_logs: Callable[[list[RunInfo | TaskInfo]], Awaitable[None]] | None = None,
    ) -> None:
        """`remove_logs` is given the runs and task instances that a session has deleted."""
        self._db, self._remove_logs = db, remove_logs

    async def register(self, message: m.Registration) -> None:
        who = message.runner_id, message.pid, message.queues, message.concurrency, message.hostname
        await self._db.write(lambda conn: services.register(conn, *who))

    async def renew(self, message: m.RunnerId) -> m.Renewed:
        def renew(conn: Conn) -> m.Renewed:
            if not services.heartbeat(conn, message.id):
                return m.Renewed(is_known=False)
            return m.Renewed(True, services.schedulers(conn))

        return await self._db.write(renew)

    async def unregister(self, message: m.RunnerId) -> None:
        await self._db.write(lambda conn: services.unregister(conn, message.id))

    async def claim(self, message: m.Claim) -> m.Claimed:
        def claim(conn: Conn) -> m.Claimed:
            if not services.heartbeat(conn, message.runner_id):
                return m.Claimed(is_known=False)
            launch = attempts.claim(conn, message.attempt_id, message.runner_id, message.hostname)
            if launch and message.queues and launch.job.ti.queue not in message.queues:
                # The id is from another database, which numbered its attempts in the same way.
                raise Conflict(f"it belongs to queue `{launch.job.ti.queue}`")
            if launch:
                launch.owner = ownership.owner_of(conn, launch.job.file.path)
            return m.Claimed(True, launch)

        return await self._db.write(claim)

    async def held(self, message: m.RunnerId) -> m.Held:
        return await self._db.read(lambda conn: attempts.held(conn, message.id))

    async def open_resume(self, message: m.Sealed) -> Resume:
        return attempts.open_resume(message.resume)

    async def variables_changed(self, message: m.VariableDigests) -> bool:
        found = await self._db.read(lambda conn: answers.variables_seen(conn, message))
        return Footprint(variables=message.digests).variables_changed(found)

    async def answer(self, message: m.Ask) -> m.Reply:
        request = message.request
        if isinstance(request, requests.RunSql):
            return await self._db.read_apart(lambda conn: answers.run_sql(conn, request, message))
        if isinstance(request, requests.CommitRows):
            deleted = await self._db.write(lambda conn: answers.commit_rows(conn, request, message))
            if deleted and self._remove_logs:
                await self._remove_logs(deleted)
            return m.Reply()
        run = self._db.write if isinstance(request, requests.WRITES) else self._db.read
        return await run(lambda conn: answers.answer(conn, message))

    async def keep_secrets(self, message: m.Secrets) -> None:
        def keep(conn: Conn) -> None:
            if message.task and message.in_xcoms:
                xcom_secrets.mark(conn, message.task, frozenset(message.secrets))
            else:
                kept_secrets.keep_if_able(conn, message.secrets)

        await self._db.write(keep)

    async def fetch_manifest(self, message: m.SnapshotId) -> Manifest:
        return await self._db.read(lambda conn: snapshots.manifest(conn, message.digest))

    async def fetch_files(self, message: m.Digests) -> m.Contents:
        return m.Contents(await self._db.read(lambda conn: blobs.get_some(conn, message.digests)))

    async def report(self, message: m.Report) -> None:
        def report(conn: Conn) -> None:
            if isinstance(message.waiting_for, str | None):
                attempts.explain(conn, message.job, message.waiting_for)
            if message.details:
                attempts.annotate(conn, message.job.attempt_id, message.details)

        await self._db.write(report)

    async def append_log(self, message: m.LogChunk) -> None:
        await self._db.write(lambda conn: _add_log(conn, message))

    async def pause(self, message: m.Pause) -> m.Recorded:
        def pause(conn: Conn) -> m.Recorded:
            pk, most = message.job.attempt_id, message.most_waiting
            if most is not None and not pokes.has_room(conn, pk, most):
                return m.Recorded(News())
            pokes.pause(conn, message.job, message.reason, message.until)
            return m.Recorded(News(released=[pk]))

        return await self._record(message, pause)

    async def finish(self, message: m.Finish) -> m.Recorded:
        def finish(conn: Conn) -> m.Recorded:
            job, result, details = message.job, message.result, message.details
            ended, due = results.finish(
                conn, job, result, details=details, runner_id=message.runner_id
            )
            if message.log:
                _add_log(conn, message.log)
            return m.Recorded(News(ended=[ended]), due)

        def finish_if_current(conn: Conn) -> m.Recorded:
            assert message.log
            success = Succeeded(message.job, message.result, message.details or Details(), True)
            ended = results.finish_all(conn, [success])
            _add_log(conn, message.log)
            return m.Recorded(News(ended=ended), alerts_due=True)

        if message.log and isinstance(self._db, AsyncDatabase):  # which can begin again
            with suppress(Stale):
                return await self._record(message, finish_if_current)
        return await self._record(message, finish)

    async def fire(self, message: m.Fire) -> m.Recorded:
        def fire(conn: Conn) -> m.Recorded:
            ended = attempts.fire(conn, message.job, message.resume, message.fired)
            return m.Recorded(News(ended=[ended] if ended else []))

        return await self._record(message, fire)

    async def postpone(self, message: m.Postponement) -> bool:
        return await self._db.write(
            lambda conn: attempts.postpone(conn, message.job, message.error, message.most)
        )

    async def give_back(self, message: m.AttemptIds) -> None:
        await self._db.write(lambda conn: attempts.give_back(conn, message.ids))

    async def touch(self, message: m.Change) -> None:
        def touch(conn: Conn) -> m.Recorded:
            attempts.touch(conn, message.job)
            return m.Recorded(News())

        await self._record(message, touch)

    async def may_call_back(self, message: m.InlineCallback) -> bool:
        return await self._db.read(lambda conn: outbox.has_turn(conn, message.attempt_id))

    async def end_callback(self, message: m.InlineCallback) -> None:
        whose = message.attempt_id, message.runner_id
        await self._db.write(
            lambda conn: outbox.end_inline(conn, *whose, called=message.called, told=message.told)
        )

    async def _record(self, change: m.Change, work: Callable[[Conn], m.Recorded]) -> m.Recorded:
        def record(conn: Conn) -> m.Recorded:
            if change.via_inbox:
                inbox.post(conn, "attempt", [change.job.attempt_id])
            return work(conn)

        return await self._db.write(record)


def _add_log(conn: Conn, chunk: m.LogChunk) -> None:
    log_chunks.add(conn, chunk.ti_pk, chunk.try_number, chunk.token, chunk.data)
