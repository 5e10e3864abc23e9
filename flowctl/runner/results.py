"""Stores how an attempt ended. A result that the database will not take becomes a failure."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from flowctl.models.database import Conn
from flowctl.models.transitions import attempts
from flowctl.rules.masking import Masker
from flowctl.runner.office import Office
from flowctl.runner.retrying import until_done
from flowctl.spec.dag import RETURN_KEY
from flowctl.spec.errors import Invalid, first_line
from flowctl.spec.jobs import AttemptJob, Result
from flowctl.spec.progress import Details, Ended, News
from flowctl.spec.states import TaskState

T = TypeVar("T")

MOST_REASON = 2000
_SMALL_XCOM, _SMALL_TEXT = 16_000, 100_000


def failure(reason: str) -> Result:
    return Result(state=TaskState.FAILED, reason=reason[:MOST_REASON], callback="due")


def is_plain(result: Result, details: Details) -> bool:
    """A small success that owes nothing, so that storing it can neither fail nor take long."""
    if result.state is not TaskState.SUCCESS or result.callback != "done" or result.assets:
        return False
    texts = details.rendered, result.map_label, *result.links.values(), *result.skip
    if sum(len(text) for text in texts if text) > _SMALL_TEXT:
        return False
    return all(x.key == RETURN_KEY and len(x.value) < _SMALL_XCOM for x in result.xcoms)


def mask(result: Result, masker: Masker) -> None:
    result.reason = result.reason and masker.text(result.reason)[:MOST_REASON]
    result.map_label = result.map_label and masker.text(result.map_label)
    if result.links:
        result.links = json.loads(masker.json(json.dumps(result.links)))
    if result.resume:
        result.resume.secrets = sorted(masker.secrets)


async def insist(office: Office, job: AttemptJob, write: Callable[[], Awaitable[T]]) -> T:
    """What is written is to blame only if it fails again after its task's rows took a write."""
    with suppress(Exception):
        return await write()
    await until_done(lambda: office.desk.write(lambda conn: attempts.touch(conn, job)))
    return await write()


async def store(
    office: Office,
    job: AttemptJob,
    result: Result,
    details: Details,
    note: Callable[[str, str], None],
) -> bool:
    """Returns whether the result became its task's. `note` writes to the task's log."""

    async def commit() -> Ended:
        try:
            return await _commit(office, job, result, details)
        except Invalid:  # too large, and a task does not fail for what is only shown
            if details.rendered:
                details.rendered = None
                note("WARNING", "Its rendered fields were not stored.")
            raise

    try:
        return (await insist(office, job, commit)).change is not None
    except Exception as error:
        failed = failure(f"its result could not be stored: {first_line(error)}")
    note("ERROR", f"Task failed: {failed.reason}")
    await until_done(lambda: _commit(office, job, failed, details))
    return False


async def _commit(office: Office, job: AttemptJob, result: Result, details: Details) -> Ended:
    due = False

    def finish(conn: Conn) -> News:
        nonlocal due
        ended, due = attempts.finish(conn, job, result, details=details, runner_id=office.runner_id)
        return News(ended=[ended])

    news = await office.record(job.attempt_id, finish)
    if due:
        office.on_callbacks_due()
    return news.ended[0]
