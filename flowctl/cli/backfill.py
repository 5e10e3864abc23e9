"""`flowctl backfill`: show the plan, start it, follow it, and say how it ended."""

from __future__ import annotations

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

import click

from flowctl.actions import backfills, health, wording
from flowctl.actions.backfill_plan import REPROCESS
from flowctl.actions.backfills import Plan, Progress, Request
from flowctl.actions.why import Why
from flowctl.cli import dates, session
from flowctl.cli import output as out
from flowctl.config import service_log
from flowctl.models import backfills as stored
from flowctl.models import listings, services
from flowctl.models.database import Row
from flowctl.spec.errors import Conflict, Unavailable
from flowctl.spec.states import ACTIVE_RUN_STATES, RunState

_POLL = 0.1
_LINE_EVERY, _EXPLAIN_AFTER = 2.0, 10.0  # seconds
_FAILURES_SHOWN = 10

_id_argument = click.argument("backfill_id", type=click.IntRange(1, 2**63 - 1))
_STARTING = (
    click.argument("dag", metavar="DAG_ID", required=False),
    click.option("--dag-id", help="The DAG, if not given as the argument."),
    dates.start_option,
    dates.end_option,
    click.option(
        "-t", "--task-regex", metavar="REGEX", help="Only these tasks and their upstream."
    ),
    click.option("-i", "--ignore-dependencies", is_flag=True, help="Leave that upstream out."),
    click.option(
        "--reprocess-behavior",
        type=click.Choice(REPROCESS, case_sensitive=False),
        help="Which existing runs go again: none (the default), failed, or all completed ones.",
    ),
    click.option(
        "--rerun-failed-tasks", is_flag=True, help="Rerun only what failed in failed runs."
    ),
    click.option("--reset-dagruns", is_flag=True, help="Rerun every run that has ended."),
    click.option("-B", "--run-backwards", is_flag=True, help="Start with the latest date."),
    click.option("--max-active-runs", type=int, help="Runs at once. By default, the DAG's limit."),
    click.option("-c", "--conf", default="{}", metavar="JSON", help="Each run's conf."),
    click.option(
        "-m", "--mark-success", is_flag=True, help="Record the runs without running them."
    ),
    click.option("--treat-dag-id-as-regex", is_flag=True, help="Backfill every DAG that matches."),
    click.option("-n", "--dry-run", is_flag=True, help="Show the runs, and change nothing."),
    click.option("--wait/--no-wait", default=None, help="Whether to wait for the outcome."),
    out.yes_option,
    out.option,
    session.subdir_hint,
)


@click.command()
@out.with_options(_STARTING)
def run(wait: bool | None, **options: Any) -> None:
    """Run a DAG for a range of logical dates, and exit with 1 if any of them failed.

    It needs no scheduler, and the DAG may be paused. If the command is stopped, a scheduler
    finishes the rest, and so does the same command again. Nothing runs twice.
    """
    _start(wait=wait is not False, **options)


@click.command()
@out.with_options(_STARTING)
def create(wait: bool | None, **options: Any) -> None:
    """Hand a range of logical dates to the scheduler. If none is running, run them here."""
    _start(wait=not _scheduler_is_alive() if wait is None else wait, **options)


def _scheduler_is_alive() -> bool:
    with session.database().read() as conn:
        return health.scheduler_is_alive(services.lease(conn))


def _start(
    dag: str | None,
    dag_id: str | None,
    treat_dag_id_as_regex: bool,
    dry_run: bool,
    wait: bool,
    yes: bool,
    output: str,
    **options: Any,
) -> None:
    name = dag or dag_id
    if name is None or dag_id not in (None, name):
        raise click.UsageError("Name one DAG.")
    db, say = session.database(), out.reporter(output)
    names = session.dag_ids(name, treat_dag_id_as_regex)
    plans = [backfills.plan(db, _request(each, **options)) for each in names]
    if dry_run:
        out.show((record for plan in plans for record in _records(plan)), output)
    for plan in plans:
        if output == "table" and plan.steps and not dry_run:
            out.preview(_records(plan))
        with db.read() as conn:
            earlier = backfills.unfinished(conn, plan)
        if earlier:
            say(f"Backfill {earlier.id} of {earlier.dag_id} has not ended, and this resumes it.")
            continue
        say(f"{plan.dag.dag_id}: {plan.sentence}")
        if not dry_run and (again := sum(step.action == "rerun" for step in plan.steps)):
            question = f"Clear {wording.count(again, 'existing run')} and run them again?"
            out.confirm(question, yes, only_a_person=not options["reset_dagruns"])
    if dry_run:
        return
    made = [
        backfills.create(db, session.actor(), plan, resume=True)
        for plan in plans
        if _has_work(plan)
    ]
    passed = [_see_through(row, wait, say) for row in made]
    if output != "table":
        _show(made, output)
    left = [_report_left_alone(plan, {row.id for row in made}) for plan in plans]
    if wait and not all(passed + left):
        raise SystemExit(1)


def _has_work(plan: Plan) -> bool:
    with session.database().read() as conn:
        return bool(plan.work or backfills.unfinished(conn, plan))


def _request(
    dag_id: str,
    start_date: datetime | None,
    end_date: datetime | None,
    task_regex: str | None,
    ignore_dependencies: bool,
    reprocess_behavior: str | None,
    rerun_failed_tasks: bool,
    reset_dagruns: bool,
    run_backwards: bool,
    conf: str,
    **same: Any,
) -> Request:
    start, end = start_date or end_date, end_date or start_date
    if start is None or end is None:
        raise click.UsageError("Give the dates with -s and -e, or one date with either.")
    if not (start_date and end_date):  # one date: all of it, if it is a day
        start, end = dates.typed("start_date" if start_date else "end_date")
    implied = "completed" if reset_dagruns else "failed" if rerun_failed_tasks else None
    if implied and reprocess_behavior not in (None, implied):
        raise click.UsageError(
            f"--reprocess-behavior {reprocess_behavior} contradicts another flag."
        )
    known = (task.task_id for task in session.spec(dag_id).tasks)
    return Request(
        dag_id=dag_id,
        start=start,
        end=end,
        reprocess=implied or reprocess_behavior or "none",
        keep_successes=rerun_failed_tasks,
        backwards=run_backwards,
        task_ids=None if task_regex is None else tuple(session.matching(task_regex, known, "task")),
        upstream=not ignore_dependencies,
        conf=conf or "{}",
        **same,
    )


def _records(plan: Plan) -> list[dict[str, Any]]:
    return [
        {
            "dag_id": plan.dag.dag_id,
            "logical_date": step.tick.start,
            "action": step.action,
            "reason": step.reason,
        }
        for step in plan.steps
    ]


def _report_left_alone(plan: Plan, ours: set[int]) -> bool:
    """Whether none of the runs that the backfill passed over had failed."""
    others = [
        s.run for s in plan.steps if s.action == "skip" and s.run and s.run.backfill_pk not in ours
    ]
    if busy := sum(run.state in ACTIVE_RUN_STATES for run in others):
        out.note(f"The scheduler has {wording.count(busy, 'unfinished run')} for these dates.")
    if failed := sum(run.state == RunState.FAILED for run in others):
        out.note(
            f"Left alone: {wording.count(failed, 'failed run')} of {plan.dag.dag_id}. To try "
            "again, add --rerun-failed-tasks or --reprocess-behavior failed."
        )
    return not failed


def _progress(pk: int) -> Progress:
    with session.database().read() as conn:
        return backfills.progress(conn, pk)


def _see_through(row: Row, wait: bool, say: Callable[[str], None]) -> bool:
    """Whether it succeeded, or is left to go on by itself."""
    if not wait:
        later = "" if _scheduler_is_alive() else " It starts when a scheduler does."
        say(f"Backfill {row.id} has {wording.count(_progress(row.id).total, 'run')}.{later}")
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
        with session.database().read() as conn:
            where = {"backfill_pk": row.id, "state": RunState.FAILED}
            for run in listings.RUNS.rows(conn, where, ["sort_date"], _FAILURES_SHOWN):
                say(f"  {Why(conn).run(run)}")
        say("To try again, run this with --rerun-failed-tasks.")
    return progress.state == "success"


def _follow(row: Row) -> Progress:
    from flowctl.app.scheduler import standing_in

    progress = _progress(row.id)
    if progress.done == progress.total:
        return progress
    service_log.set_up("WARNING")
    moved, explained = time.monotonic(), ""
    with standing_in(session.database()), _meter(progress) as show:
        while progress.running or progress.state == "running":
            time.sleep(_POLL)
            with suppress(Unavailable):  # the backfill outlasts an outage
                latest = _progress(row.id)
                if latest.done != progress.done:
                    moved = time.monotonic()
                elif time.monotonic() - moved > _EXPLAIN_AFTER:
                    moved, last, explained = time.monotonic(), explained, _explain(row)
                    if explained != last:
                        out.note(explained)
                progress = latest
                show(progress)
    return progress


def _explain(row: Row) -> str:
    with session.database().read() as conn:
        where = {"backfill_pk": row.id, "state": ACTIVE_RUN_STATES}
        first = listings.RUNS.first(conn, where, ["backfill_order"])
        return Why(conn).run(first) if first else ""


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


def _show(rows: list[Row], output: str) -> None:
    records = [
        {
            "id": row.id,
            "dag_id": row.dag_id,
            "from_date": row.from_date,
            "to_date": row.to_date.replace(microsecond=0),
            "state": progress.state,
            **{name: getattr(progress, name) for name in ("total", "success", "failed", "running")},
            "created_by": row.created_by,
        }
        for row in rows
        for progress in [_progress(row.id)]
    ]
    out.show(records, output)


@click.command()
@click.argument("dag_id", required=False)
@click.option("--limit", type=click.IntRange(1, 2**31), default=50, help="At most so many.")
@out.option
def list_backfills(dag_id: str | None, limit: int, output: str) -> None:
    where = {"dag_pk": session.dag(dag_id, fresh=False).id if dag_id else None}
    with session.database().read() as conn:
        rows = stored.BACKFILLS.rows(conn, where, limit=limit)
    _show(rows, output)


@click.command()
@_id_argument
@click.option("--max-active-runs", type=int, help="Change how many runs go at once.")
@click.option("--wait/--no-wait", default=True, help="Whether to wait for the outcome.")
def resume(backfill_id: int, max_active_runs: int | None, wait: bool) -> None:
    db, progress = session.database(), _progress(backfill_id)
    if progress.state == "cancelled":
        raise Conflict(f"Backfill {backfill_id} was cancelled. Start another for its dates.")
    if max_active_runs is not None:
        backfills.set_max_active_runs(db, session.actor(), backfill_id, max_active_runs)
    if progress.state == "paused":
        backfills.set_paused(db, session.actor(), backfill_id, False)
    if not _see_through(progress.backfill, wait, out.say):
        raise SystemExit(1)


@click.command()
@_id_argument
def pause(backfill_id: int) -> None:
    backfills.set_paused(session.database(), session.actor(), backfill_id, True)
    out.say(f"Backfill {backfill_id} is paused: {_progress(backfill_id).sentence}")


@click.command()
@_id_argument
@click.option("--stop-running", is_flag=True, help="Also stop the runs that are under way.")
@out.yes_option
def cancel(backfill_id: int, stop_running: bool, yes: bool) -> None:
    """Fail the runs that have not begun. A later backfill of those dates runs them."""
    progress = _progress(backfill_id)
    if progress.state in ("running", "paused"):
        out.confirm(f"{progress.sentence} Cancel the rest of backfill {backfill_id}?", yes)
    backfills.cancel(session.database(), session.actor(), backfill_id, stop_running=stop_running)
    out.say(f"Backfill {backfill_id} is cancelled: {_progress(backfill_id).sentence}")
