"""The consumer that mails a task's `email` addresses."""

from __future__ import annotations

from flowctl.logs.stored import StoredLog
from flowctl.models.async_database import AsyncDatabase
from flowctl.rules.redelivery import Failure
from flowctl.runner.context import RunnerContext
from flowctl.runner.hosts import conversation
from flowctl.runner.inline_callback import callback_limit
from flowctl.spec.events import Delivery, Subject
from flowctl.spec.jobs import MailJob

_LOG_TAIL = 8000


async def deliver(
    context: RunnerContext, db: AsyncDatabase, delivery: Delivery, subject: Subject
) -> Failure | None:
    """A mail is owed until each recipient has it."""
    event, ti = delivery.event, subject.ti
    assert ti
    tail = await db.read(lambda _: StoredLog(db.database, ti).tail(_LOG_TAIL))
    job = MailJob(event.kind, delivery.recipients, subject.run, ti, event.cause, tail)
    done = await conversation.run_job(context.store, context.hosts.blank(), job, callback_limit())
    if done.refused:
        answers = "; ".join(f"{address}: {why}" for address, why in done.refused.items())
        return Failure(answers, lacking=tuple(done.refused))
    return Failure(done.error, done.outage) if done.error else None
