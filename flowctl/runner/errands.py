"""Carries out the callbacks and mails that are owed."""

from __future__ import annotations

import asyncio
import json
import logging
from collections import defaultdict
from contextlib import suppress

import msgspec

from flowctl.models.database import Conn, Row
from flowctl.models.transitions import callbacks, dags, runs
from flowctl.runner.attempt import callback_limit
from flowctl.runner.core import Runner
from flowctl.runner.desk import Caller
from flowctl.runner.log_store import StoredLog
from flowctl.runner.retrying import until_done
from flowctl.spec.dag import TaskSpec
from flowctl.spec.jobs import AttemptJob, CallbackJob, DagFile, Done, MailJob

log = logging.getLogger(__name__)

_POLL = 2.0  # for those that other processes record
# Apart, so that a mail server that is down delays only mail. Those that have failed before get as
# many places again, so that they never hold up a first try.
_AT_ONCE = {"callback": 16, "mail": 2}
_LONGEST_PAUSE = 300
_LOG_TAIL = 8000


def claim(conn: Conn, row: Row, runner_id: str) -> CallbackJob | MailJob | None:
    run = runs.by_pk(conn, row.run_pk)
    if not run or not callbacks.claim(conn, row, runner_id):
        return None
    task = row.ti_pk and runs.task_by_pk(conn, row.ti_pk)
    ti = task and msgspec.structs.replace(runs.task_info(task), try_number=row.try_number)
    info = runs.run_info(run)
    if row.mail_to and ti:
        to = json.loads(row.mail_to)
        return MailJob(event=row.event, to=to, run=info, ti=ti, reason=row.reason, log_tail="")
    version = dags.spec(conn, run.version_pk).airflow_version
    file = DagFile(path=dags.get(conn, run.dag_id).path, airflow_version=version)
    return CallbackJob(file=file, event=row.event, run=info, reason=row.reason, ti=ti or None)


class Errands:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._office = runner, runner.office
        self._due = asyncio.Event()
        self._active: dict[tuple[str, bool], set[int]] = defaultdict(set)
        runner.office.on_callbacks_due = self._due.set

    async def serve(self) -> None:
        while True:
            self._due.clear()
            await self.start_due()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._due.wait(), _POLL)

    async def start_due(self) -> None:
        for row in await self._office.desk.read(callbacks.due):
            kind = "mail" if row.mail_to else "callback"
            active = self._active[kind, row.failures > 0]
            if len(active) < _AT_ONCE[kind] and row.id not in active:
                active.add(row.id)
                self._runner.spawn(self._carry_out(row, active))

    async def _carry_out(self, row: Row, active: set[int]) -> None:
        try:
            try:
                done = await self._try(row)
            except Exception as error:  # or it would stay claimed for as long as this runner lives
                log.exception("A callback or a mail could not be started")
                done = Done(error=f"it could not be started: {type(error).__name__}", lost=True)
            if done:
                await until_done(lambda: self._conclude(row, done))
        finally:
            active.discard(row.id)
            self._due.set()

    async def _try(self, row: Row) -> Done | None:
        """None if it is not this runner's to try."""
        job = await self._office.desk.write(lambda conn: claim(conn, row, self._office.runner_id))
        if job is None:
            return None
        if isinstance(job, MailJob):
            return await self._mail(job)
        done = await self._call(job)
        if done.error and not done.lost:
            log.error("The %s alert of DAG %s failed: %s", row.event, job.run.dag_id, done.error)
        return done

    async def _conclude(self, row: Row, done: Done) -> None:
        """A mail is owed until each recipient has it, and a callback until it has been called."""
        desk = self._office.desk
        error = done.error or "; ".join(f"{to}: {why}" for to, why in done.refused.items())
        if not error or not (done.lost or row.mail_to):
            await desk.write(lambda conn: callbacks.settle(conn, row.id))
            return
        pause, lacking = min(_LONGEST_PAUSE, 2 ** min(row.failures, 10)), list(done.refused)
        what = f"mail to {lacking or json.loads(row.mail_to)}" if row.mail_to else "callback"
        log.warning("A %s (alert %d) will be tried again in %d s: %s", what, row.id, pause, error)
        await desk.write(lambda conn: callbacks.postpone(conn, row.id, pause, error, lacking))

    async def _mail(self, job: MailJob) -> Done:
        office, db = self._office, self._office.desk.db
        assert db
        job.log_tail = await office.desk.read(lambda _: StoredLog(db, job.ti).tail(_LOG_TAIL))
        return await office.desk.errand(office.hosts.blank(), job, callback_limit())

    async def _call(self, job: CallbackJob) -> Done:
        """A task's callback writes to the task's log, and a DAG's to the scheduler's."""
        office = self._office
        process = office.hosts.blank(job.file.path)
        if not job.ti or job.event == "sla_miss":
            done = await office.desk.errand(process, job, callback_limit())
            process.pour_into(None)
            if said := process.output.decode(errors="replace").strip():
                log.info("The %s callback of DAG %s said:\n%s", job.event, job.run.dag_id, said)
            return done
        writer = office.log_for(job.ti)
        with suppress(OSError):  # the callback matters more than its output
            await writer.open()
        process.pour_into(writer.write)
        task = TaskSpec(task_id=job.ti.task_id)
        caller = Caller(AttemptJob(attempt_id=0, file=job.file, run=job.run, ti=job.ti, task=task))
        done = await office.desk.errand(process, job, callback_limit(), caller)
        process.pour_into(None)
        await writer.close()
        return done
