"""Reads each DAG file as the Airflow version that its DAGs follow."""

from __future__ import annotations

import asyncio

from msgspec.structs import replace

from flowctl.code.parser import Parser, Read
from flowctl.config import discovery, stated_version
from flowctl.models.transitions import version_choices
from flowctl.runner.clerk import Clerk
from flowctl.spec.footprint import stamp
from flowctl.spec.jobs import ParseJob


class FileReader:
    """A `Parser` that looks up the stored choice, unless the job brings its own."""

    def __init__(self, parser: Parser, clerk: Clerk | None) -> None:
        self._parser, self._clerk = parser, clerk

    async def start(self, job: ParseJob) -> asyncio.Task[Read]:
        """Waits for a turn, and returns as soon as the file is being read."""
        clerk = None if job.stored else self._clerk
        # Those that do not exist too, so that making one has the file read again.
        places = stated_version.files_for(discovery.real_path(job.path).parent)
        statements = {str(place): stamp(str(place)) for place in places}
        path = job.path
        if clerk:
            stored = await clerk.do(lambda conn: version_choices.of_file(conn, path))
            job = replace(job, stored=stored)
        first = await self._parser.start(job)

        async def finish() -> Read:
            read = await first
            if clerk and read.parsed.version_basis != "stated":
                parsed = read.parsed
                due = await clerk.do(lambda conn: version_choices.of_reading(conn, path, parsed))
                if due != job.stored:  # its DAGs turn out to have come from another file
                    read = await (await self._parser.start(replace(job, stored=due)))
            read.footprint.files.update(statements)
            return read

        return asyncio.create_task(finish())
