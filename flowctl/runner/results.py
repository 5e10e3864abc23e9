"""Stores how an attempt ended. A result that the database will not take becomes a failure."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from flowctl.logs.writer import LogWriter
from flowctl.rules import questions
from flowctl.rules.masking import Masker
from flowctl.rules.setting_secrets import platform_secrets
from flowctl.runner.context import RunnerContext
from flowctl.runner.retrying import until_done
from flowctl.spec.dag import RETURN_KEY
from flowctl.spec.errors import Invalid, first_line
from flowctl.spec.jobs import AttemptJob, Result, lost_result
from flowctl.spec.progress import Details, Ended, Succeeded
from flowctl.spec.states import TaskState
from flowctl.spec.store import Change, Finish, LogChunk

T = TypeVar("T")

MOST_REASON = 2000
_SMALL_XCOM, _SMALL_TEXT = 16_000, 100_000


def failure(reason: str) -> Result:
    return lost_result(reason[:MOST_REASON])


def is_plain(result: Result, details: Details) -> bool:
    """A small success that owes nothing, so that storing it can neither fail nor take long."""
    if result.state is not TaskState.SUCCESS or result.callback != "done" or result.assets:
        return False
    if result.tells_listeners or result.repeats:
        return False
    texts = details.rendered, result.map_label, *result.links.values(), *result.skip
    if sum(len(text) for text in texts if text) > _SMALL_TEXT:
        return False
    if any(x.external for x in result.xcoms):
        return False
    return all(x.key == RETURN_KEY and len(x.value) < _SMALL_XCOM for x in result.xcoms)


def mask(result: Result, masker: Masker) -> None:
    result.reason = result.reason and masker.text(result.reason)[:MOST_REASON]
    result.map_label = result.map_label and masker.text(result.map_label)
    if result.links:
        result.links = json.loads(masker.json(json.dumps(result.links)))
    if result.question:
        questions.mask(result.question, masker)
    if result.resume:
        # The next attempt's process is given these.
        result.resume.secrets = sorted(masker.secrets - platform_secrets())


async def write_with_retry(
    context: RunnerContext, job: AttemptJob, write: Callable[[], Awaitable[T]]
) -> T:
    """What is written is to blame only if it fails again after its task's rows took a write."""
    with suppress(Exception):
        return await write()
    await until_done(lambda: context.store.touch(Change(job=job, via_inbox=False)))
    return await write()


async def store_plain(context: RunnerContext, success: Succeeded, log: LogWriter) -> bool:
    """Have it share a commit: the scheduler's, or that of its log's end. False unless it has."""
    if not context.reporter.is_connected and (end := log.hand_out_end()):
        with suppress(Exception):  # `store` then finds out which of the two is at fault
            await _commit(context, success.job, success.result, success.details, end)
            log.end_is_stored()
            return True
        return False
    await log.sync()
    return await context.reporter.hand_over(success)


async def store(
    context: RunnerContext,
    job: AttemptJob,
    result: Result,
    details: Details,
    note: Callable[[str, str], None],
) -> bool:
    """Returns whether the result became its task's. `note` writes to the task's log."""

    async def commit() -> Ended:
        try:
            return await _commit(context, job, result, details)
        except Invalid:  # too large, and a task does not fail for what is only shown
            if details.rendered:
                details.rendered = None
                note("WARNING", "Its rendered fields were not stored.")
            raise

    try:
        return (await write_with_retry(context, job, commit)).change is not None
    except Exception as error:
        failed = failure(f"its result could not be stored: {first_line(error)}")
    note("ERROR", f"Task failed: {failed.reason}")
    await until_done(lambda: _commit(context, job, failed, details))
    return False


async def _commit(
    context: RunnerContext,
    job: AttemptJob,
    result: Result,
    details: Details,
    log: LogChunk | None = None,
) -> Ended:
    finish = Finish(job=job, result=result, details=details, runner_id=context.runner_id, log=log)
    recorded = await context.reporter.record(context.store.finish, finish)
    if recorded.alerts_due:
        context.on_alerts_due()
    return recorded.news.ended[0]
