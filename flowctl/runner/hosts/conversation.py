"""Listens to a host that has been given a job, and answers its requests on the way."""

from __future__ import annotations

import asyncio
from contextlib import nullcontext
from typing import Any

from flowctl.runner import dispatch
from flowctl.runner.dispatch import Caller
from flowctl.runner.hosts.load_limits import see_loaded
from flowctl.runner.hosts.process import Process
from flowctl.runner.per_loop import per_loop
from flowctl.spec.hosting import Exited, ImportFirst, Preload, Preloaded, Running
from flowctl.spec.jobs import CallbackJob, Done, Message, ScheduleJob
from flowctl.spec.requests import PullElement, PullXComs, PushXCom, ReleaseSlot, Request
from flowctl.spec.store import HostStore

# Any reply to a pull may be large, and the database can read faster than the replies are sent.
_pulls = per_loop(lambda: asyncio.Semaphore(3))


async def converse(store: HostStore, process: Process, caller: Caller | None = None) -> Message:
    """Answer requests until something else arrives.

    A pause is returned too, if the caller can have one: it lasts too long to be awaited here.
    """
    caller = caller or Caller()
    while isinstance(message := await process.receive(caller.turn), Request):
        if caller.turn and not isinstance(message, PushXCom):  # another kind may take long
            caller.turn.end()
        if isinstance(message, ReleaseSlot) and caller.pause:
            return message
        await answer(store, process, message, process.serial, caller)
        del message  # or a large one stays until the next
    await dispatch.protect_secrets(store, message, process.masker, caller.job)
    return message


async def answer(
    store: HostStore, process: Process, request: Request[Any], serial: int, caller: Caller
) -> None:
    caller.path = process.path
    async with _pulls() if isinstance(request, PullXComs | PullElement) else nullcontext():
        replying = dispatch.reply(store, request, caller, process.masker)
        process.send(await dispatch.as_answer(replying), serial)


async def converse_within(
    store: HostStore, process: Process, seconds: float, caller: Caller | None = None
) -> Message | None:
    """The reply to a job. None, and the process is killed, if it takes too long."""
    try:
        async with asyncio.timeout(seconds):
            while isinstance(reply := await converse(store, process, caller), Running):
                pass
            return reply
    except TimeoutError:
        await process.kill()
        return None


async def preload(
    store: HostStore, process: Process, order: Preload | ImportFirst, seconds: float
) -> bool:
    """Have a process import libraries. False, and it is killed, if it cannot be forked after."""
    process.send(order)
    if await converse_within(store, process, seconds) != Preloaded(forkable=True):
        await process.kill()
        return False
    process.drain()
    return True


async def run_job(
    store: HostStore, process: Process, job: Message, seconds: float, caller: Caller | None = None
) -> Done:
    """Have a process carry out any job that ends in `Done`."""
    process.send(job)
    await process.born.wait()  # `seconds` are for the job: not for a wait, nor for its file
    if isinstance(job, CallbackJob | ScheduleJob) and (
        cause := await see_loaded(process, converse(store, process, caller))
    ):
        return Done(error=cause, lost=True, outage=True)
    reply = await converse_within(store, process, seconds, caller)
    process.drain()
    if isinstance(reply, Exited):
        code = reply.code
        return Done(error=process.fate(), lost=code is None, killed=code is not None and code < 0)
    if not isinstance(reply, Done):
        return Done(error=process.fate() if reply else f"it took more than {seconds:g} s")
    hide = process.masker.text
    reply.error = reply.error and hide(reply.error)
    for each in reply.placements:
        each.error = each.error and hide(each.error)
    if reply.answers:
        for mapped in reply.answers.mapped:
            mapped.refusal = mapped.refusal and hide(mapped.refusal)
        for verdict in reply.answers.verdicts:
            verdict.reason = verdict.reason and hide(verdict.reason)
    reply.refused = {address: hide(why) for address, why in reply.refused.items()}
    return reply
