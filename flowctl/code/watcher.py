"""Keeps the database in step with the dags folder while a scheduler runs."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from flowctl.code import settling
from flowctl.code.file_events import FileEvents
from flowctl.code.file_reader import FileReader
from flowctl.code.folder import Folder, with_changed_variables
from flowctl.code.folder_remarks import FolderRemarks
from flowctl.code.idle import Idle, Survey
from flowctl.code.parser import ParsedFile, Parser
from flowctl.config import discovery, settings, sources
from flowctl.config.sources import Source
from flowctl.models.async_database import AsyncDatabase
from flowctl.models.columns import now
from flowctl.models.database import Conn, Database
from flowctl.models.transitions import dag_files
from flowctl.models.transitions.dag_files import KnownFile
from flowctl.runner.retrying import until_done
from flowctl.spec.errors import FlowctlError
from flowctl.spec.footprint import Footprint
from flowctl.spec.jobs import Parsed, ParseJob

log = logging.getLogger(__name__)

_SCAN_EVERY = 1.0
_SNAPSHOT_EVERY = 5.0  # for code that no DAG is known to use, where the kernel tells of nothing
_FIRST_READING_LIMIT = 10.0
_SURVEY_SHARE = 0.01  # of the time, in a folder that never comes to rest
_SURVEYS_IN_A_ROW = 3  # coming to rest takes two, and until then each second costs a scan


async def store(db: AsyncDatabase, read: ParsedFile) -> list[str]:
    """Returns the files that hold a DAG id that this one wants."""

    def storing(parsed: Parsed, conn: Conn) -> list[str]:
        return dag_files.store(conn, read.path, parsed, read.footprint, read.seconds, read.code)

    try:
        return await db.write(partial(storing, read.parsed))
    except Exception as error:
        cause = f"{read.path}: its DAGs cannot be stored: {str(error).partition(chr(10))[0]}"
        broken = Parsed(error=cause)
        read.footprint.volatile = "an error"  # one such as a timeout passes, so read it again soon
        return await db.write(partial(storing, broken))


def _has_left(path: str) -> bool:
    """A file that no longer looks like a DAG file may have been emptied, to be written anew."""
    real = discovery.real_path(path)
    return not real.exists() or settling.still_for([str(real)]) >= settling.AFTER_A_LOSS


async def _wait(due: asyncio.Event, seconds: float) -> bool:
    """Returns whether it was set."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await due.wait()
    was_set = due.is_set()
    due.clear()
    return was_set


def _inputs(footprint: Footprint) -> object:
    return footprint.files, footprint.variables, footprint.expires


class Watcher:
    """Reads each file when it or its inputs change, and again on a timer."""

    def __init__(self, db: Database, parser: Parser) -> None:
        self._db = AsyncDatabase(db)  # of its own: a large spec must not hold results up
        self._files = FileReader(parser, self._db)
        self._folder, self._remarks = Folder(), FolderRemarks()
        self._known: dict[str, KnownFile] = {}
        self._next_reading: dict[str, float] = {}
        self._errors: dict[str, str | None] = {}
        self._warnings: dict[str, set[str]] = {}
        self._rivals: dict[str, list[str]] = {}
        # What changed goes before what is merely read again.
        self._changed: dict[str, None] = {}
        self._routine: dict[str, None] = {}
        self._reading: dict[str, asyncio.Task[None]] = {}
        self._fresh: set[str] = set()  # read since the current scan began
        self._idle: Idle | None = None
        self._inputs_moved = False  # a reading has been stored that the current scan knows not of
        self._snapshot_is_stale = False
        self._next_routine = 0.0
        # The first tasks of a new scheduler go before the import of watchfiles.
        self._next_survey = time.monotonic() + _SCAN_EVERY
        self._surveys_due: deque[float] = deque(maxlen=_SURVEYS_IN_A_ROW)
        self._queued, self._scan_due, self._snapshot_due = (asyncio.Event() for _ in range(3))
        loop = asyncio.get_running_loop()
        self._events = FileEvents(lambda: loop.call_soon_threadsafe(self._hurry))

    def _hurry(self) -> None:
        self._scan_due.set()
        self._snapshot_due.set()

    async def serve(self, on_first_reading: Callable[[], None]) -> None:
        self._known = await self._db.read(dag_files.known)
        async with asyncio.TaskGroup() as group:
            group.create_task(self._read_queued())
            await until_done(self._scan)
            self._queue_routine()
            group.create_task(self._keep_snapshots())
            group.create_task(
                self._announce(set(self._changed) & set(self._known), on_first_reading)
            )
            while True:
                is_hurried = await _wait(self._scan_due, _SCAN_EVERY)
                if is_hurried or not await until_done(self._is_idle):
                    await until_done(partial(self._scan, is_hurried=is_hurried))
                self._queue_routine()

    async def _keep_snapshots(self) -> None:
        while True:
            self._snapshot_is_stale = False
            for source in sources.active():
                if source.folder.is_dir() and not sources.is_held(source.prefix):
                    await self._take_snapshot(source)
            while not (await _wait(self._snapshot_due, _SNAPSHOT_EVERY) or self._snapshot_is_stale):
                pass

    async def _take_snapshot(self, source: Source) -> None:
        assert self._files.snapshots
        try:
            return await self._files.snapshots.take(source)
        except FlowctlError as error:
            log.warning("A snapshot of %s will be taken later: %s", source.folder, error)
        except Exception:  # files must still be read, and runs go on
            log.exception("A snapshot of %s could not be taken", source.folder)
        self._snapshot_is_stale = True

    async def _announce(self, edited: set[str], on_first_reading: Callable[[], None]) -> None:
        deadline = time.monotonic() + _FIRST_READING_LIMIT
        while edited & {*self._changed, *self._reading} and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        on_first_reading()

    async def _is_idle(self) -> bool:
        """Whether a scan would find nothing."""
        idle, count = self._idle, len(self._known)
        return idle is not None and await self._db.read(
            lambda conn: (
                idle.holds(now())
                and dag_files.count(conn) >= count
                and not with_changed_variables(conn, idle.variable_readers)
            )
        )

    async def _scan(self, *, is_hurried: bool = False) -> None:
        self._fresh = set(self._reading)
        known = dict(self._known)

        def look(conn: Conn) -> tuple[list[str], set[str], Idle | None]:
            began = time.monotonic()
            survey = None if is_hurried or began < self._next_survey else Survey(self._events)
            changed, gone = self._folder.scan(known, now())
            if not is_hurried:
                self._remarks.log_new({*known, *changed} - gone)
            changed += with_changed_variables(conn, known)
            changed += [path for path, file in known.items() if file.has_other_defaults]
            if dag_files.count(conn) < len(known):  # a row was deleted to have its file read
                changed += known.keys() - dag_files.known(conn).keys()
            may_rest = not (changed or gone)
            idle = Idle(survey, known) if survey and survey.hears_all and may_rest else None
            if survey:
                self._plan_survey(began)
            return (
                [path for path in changed if path not in gone],
                set(filter(_has_left, gone)),
                idle,
            )

        self._inputs_moved = False
        changed, gone, idle = await self._db.read(look)
        self._idle, self._snapshot_is_stale = None if self._inputs_moved else idle, True
        if gone:
            await self._db.write(lambda conn: dag_files.forget(conn, gone))
        for path in gone:
            log.info("%s is gone.", path)
            for table in (
                self._known,
                self._next_reading,
                self._errors,
                self._warnings,
                self._changed,
                self._routine,
            ):
                table.pop(path, None)
            self._rivals.pop(path, None)
            self._recheck_rivals_of(path)
        self._queue(self._changed, (path for path in changed if path not in self._fresh))

    def _plan_survey(self, began: float) -> None:
        """Each of the last few has to be paid for by a pause before it can be used again."""
        due = self._surveys_due
        due.append(began + _SURVEYS_IN_A_ROW * (time.monotonic() - began) / _SURVEY_SHARE)
        if len(due) == _SURVEYS_IN_A_ROW:
            self._next_survey = due[0]

    def _queue_routine(self) -> None:
        if (moment := time.monotonic()) >= self._next_routine:
            times = {path: self._next_reading.get(path, 0) for path in self._known}
            self._queue(self._routine, (path for path, due in times.items() if due <= moment))
            self._next_routine = min(times.values(), default=math.inf)

    def _queue(self, queue: dict[str, None], paths: Iterable[str]) -> None:
        held = sources.held_prefixes()
        queue |= dict.fromkeys(
            path for path in paths if path not in self._reading and not path.startswith(held)
        )
        if queue:
            self._queued.set()

    def _recheck_rivals_of(self, path: str) -> None:
        self._queue(self._changed, [each for each, held in self._rivals.items() if path in held])

    async def _read_queued(self) -> None:
        while await self._queued.wait():
            if not (queue := self._changed or self._routine):
                self._queued.clear()
                continue
            path = next(iter(queue))
            reading = await until_done(partial(self._files.start, ParseJob(path)))
            self._reading[path] = asyncio.create_task(self._finish(path, reading))
            self._changed.pop(path, None)
            self._routine.pop(path, None)

    async def _finish(self, path: str, reading: asyncio.Task[ParsedFile]) -> None:
        try:
            read = await self._files.settle(await reading)
            if sources.is_held(path):  # it was read during an update, and a later scan sees that
                return
            rivals = await store(self._db, read)
        except FlowctlError as error:  # the next scan finds it still unread
            log.error("%s will be read again: %s", path, error)
            return
        finally:
            del self._reading[path]
        parsed, before = read.parsed, self._known.get(path)
        self._fresh.add(path)
        held_dags = bool(parsed.dags or (before and before.held_dags))
        self._known[path] = KnownFile(path, bool(parsed.error), read.footprint, held_dags=held_dags)
        timer = "min_file_process_interval" if read.footprint.volatile else "refresh_interval"
        seconds = settings.current().seconds("dag_processor", timer)
        self._next_reading[path] = time.monotonic() + seconds
        self._next_routine = min(self._next_routine, self._next_reading[path])
        if not before or _inputs(before.footprint) != _inputs(read.footprint):
            self._idle, self._inputs_moved = None, True
        self._log_news(path, parsed)
        self._rivals.pop(path, None)
        if rivals:
            log.error("%s uses a DAG id that %s already has.", path, rivals[0])
            self._rivals[path] = rivals
        if before and before.footprint.files != read.footprint.files:
            self._recheck_rivals_of(path)

    def _log_news(self, path: str, parsed: Parsed) -> None:
        if parsed.error and parsed.error != self._errors.get(path):
            log.error("%s", parsed.error)
        for warning in parsed.warnings:
            if warning not in self._warnings.get(path, ()):
                log.warning("%s", warning)
        if parsed.version_is_guess and parsed.version_doubt and parsed.dags:
            version, doubt = parsed.airflow_version, parsed.version_doubt
            log.warning("%s: Airflow %s was guessed. %s", path, version, doubt)
        self._errors[path], self._warnings[path] = parsed.error, set(parsed.warnings)

    def close(self) -> None:
        self._events.close()
        for task in self._reading.values():
            task.cancel()
        self._db.close()
