"""Follows a backfill in the terminal, and says how it ended."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from flowctl.actions import backfills
from flowctl.actions.backfills import Progress
from flowctl.actions.why import Why
from flowctl.cli import output as out
from flowctl.cli import session
from flowctl.config import service_log
from flowctl.models.queries import services
from flowctl.models.queries.backfills import BackfillRecord
from flowctl.models.queries.runs import RUNS
from flowctl.rules import wording
from flowctl.spec.errors import Unavailable
from flowctl.spec.states import ACTIVE_RUN_STATES, RunState

_POLL = 0.1
_LINE_EVERY, _EXPLAIN_AFTER = 2.0, 10.0  # seconds
_FAILURES_SHOWN = 10


def scheduler_is_alive() -> bool:
    return services.lease(session.reader()).scheduler_is_alive


def progress_of(pk: int) -> Progress:
    return backfills.progress(session.reader(), pk)


def see_through(row: BackfillRecord, wait: bool, say: Callable[[str], None]) -> bool:
    """Whether it succeeded, or is left to go on by itself."""
    if not wait:
        later = "" if scheduler_is_alive() else " It starts when a scheduler does."
        say(f"Backfill {row.id} has {wording.count(progress_of(row.id).total, 'run')}.{later}")
        return True
    began, signal_before = (
        time.monotonic(),
        signal.signal(signal.SIGTERM, signal.default_int_handler),
    )
    try:
        progress = _follow(row)
    except KeyboardInterrupt:
        out.note(
            f"\nBackfill {row.id} has not ended. A scheduler finishes it, and so does `flowctl "
            f"backfill resume {row.id}`. To give it up: `flowctl backfill cancel {row.id}`."
        )
        raise SystemExit(130) from None
    finally:
        signal.signal(signal.SIGTERM, signal_before)
    ending = {"success": "succeeded", "failed": "failed"}.get(
        progress.state, f"was {progress.state}"
    )
    took = wording.duration(time.monotonic() - began)
    say(f"Backfill {row.id} {ending} after {took}: {progress.sentence}")
    if progress.state == "failed":
        reader = session.reader()
        where = {"backfill_pk": row.id, "state": RunState.FAILED}
        for run in RUNS.rows(reader, where, ["sort_date"], _FAILURES_SHOWN):
            say(f"  {Why(reader).run(run)}")
        say("To try again, run this with --rerun-failed-tasks.")
    return progress.state == "success"


def _follow(row: BackfillRecord) -> Progress:
    from flowctl.app.scheduler import standing_in

    progress = progress_of(row.id)
    if progress.done == progress.total:
        return progress
    service_log.set_up("WARNING")
    moved, explained = time.monotonic(), ""
    has_the_files = session.folder().may_run()
    stand_in = standing_in(session.database()) if has_the_files else nullcontext()
    with stand_in, _meter(progress) as show:
        while progress.running or progress.state == "running":
            time.sleep(_POLL)
            with suppress(Unavailable):  # the backfill outlasts an outage
                latest = progress_of(row.id)
                if latest.done != progress.done:
                    moved = time.monotonic()
                elif time.monotonic() - moved > _EXPLAIN_AFTER:
                    moved, last, explained = time.monotonic(), explained, _explain(row)
                    if explained != last:
                        out.note(explained)
                progress = latest
                show(progress)
    return progress


def _explain(row: BackfillRecord) -> str:
    reader = session.reader()
    where = {"backfill_pk": row.id, "state": ACTIVE_RUN_STATES}
    first = RUNS.first(reader, where, ["backfill_order"])
    return Why(reader).run(first) if first else ""


@contextmanager
def _meter(start: Progress) -> Iterator[Callable[[Progress], None]]:
    """A bar in a terminal, and a line now and then in a log."""
    if not sys.stderr.isatty():
        yield _LinePrinter(start).show
        return
    from rich import progress as rich
    from rich.console import Console

    columns = rich.BarColumn(), rich.TimeRemainingColumn(), rich.TextColumn("{task.description}")
    with rich.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(start.sentence, total=start.total, completed=start.done)
        yield lambda now: bar.update(task, description=now.sentence, completed=now.done)


class _LinePrinter:
    def __init__(self, start: Progress) -> None:
        self._done, self._printed = start.done, time.monotonic()

    def show(self, progress: Progress) -> None:
        if progress.done != self._done and time.monotonic() - self._printed > _LINE_EVERY:
            self._done, self._printed = progress.done, time.monotonic()
            out.note(progress.sentence)
