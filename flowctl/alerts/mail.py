"""The consumer that mails a task's `email` addresses."""

from __future__ import annotations

from flowctl.logs.stored import StoredLog
from flowctl.rules.redelivery import Failure
from flowctl.runner.attempt import callback_limit
from flowctl.runner.office import Office
from flowctl.spec.events import Delivery, Subject
from flowctl.spec.jobs import MailJob

_LOG_TAIL = 8000


async def deliver(office: Office, delivery: Delivery, subject: Subject) -> Failure | None:
    """A mail is owed until each recipient has it."""
    event, ti, db = delivery.event, subject.ti, office.desk.db
    assert ti and db
    tail = await office.desk.read(lambda _: StoredLog(db, ti).tail(_LOG_TAIL))
    job = MailJob(event.kind, delivery.recipients, subject.run, ti, event.cause, tail)
    done = await office.desk.errand(office.hosts.blank(), job, callback_limit())
    if done.refused:
        answers = "; ".join(f"{address}: {why}" for address, why in done.refused.items())
        return Failure(answers, lacking=tuple(done.refused))
    return Failure(done.error, done.outage) if done.error else None
