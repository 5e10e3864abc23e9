"""`python -m flowctl.runner ID TERM LOCK LINK [--watch] [--logs-in-database]`, for a scheduler."""

import asyncio
import gc
import os
import socket
import sys

from flowctl.app.runner import Attached
from flowctl.config import service_log
from flowctl.models import database
from flowctl.runner.core import Runner


async def main(runner_id: str, term: str, lock: str, descriptor: str, *flags: str) -> None:
    db = database.configured()
    runner = Runner(
        db, runner_id, int(lock), logs_in_database="--logs-in-database" in flags, leased=False
    )
    link = socket.socket(fileno=int(descriptor))
    await Attached(db, runner, link, watch="--watch" in flags).serve(int(term))


service_log.set_up()
gc.freeze()
asyncio.run(main(*sys.argv[1:]))
os._exit(0)  # with no wait for threads that are trying a database that is away
