"""Runs a scheduler: as the `scheduler` command, or inside a backfill that has none."""

from __future__ import annotations

import gc
import importlib.util
import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from flowctl.actions import upkeep
from flowctl.config import discovery, service_log, settings, sources
from flowctl.executors import choice
from flowctl.executors.runner_process import RunnerProcess
from flowctl.models.database import Database
from flowctl.models.schema import migration
from flowctl.models.secrets import kept_secrets
from flowctl.models.transitions import attempts, services, team_changes
from flowctl.rules.dialects.versions import configured_version
from flowctl.scheduler.service import ROUND_EVERY, Scheduler
from flowctl.spec.errors import Invalid, Unavailable
from flowctl.spec.providers import how_to_add
from flowctl.telemetry import switches

log = logging.getLogger(__name__)

_IDLE_RUNNER_LEAVES_IN = 5.0
_UPKEEP_AFTER, _UPKEEP_EVERY = 5.0, 3600.0


def serve(
    runner: RunnerProcess, num_runs: int | None = None, run_duration: float | None = None
) -> int:
    """Until SIGTERM or Ctrl-C, or for `num_runs` rounds or `run_duration` seconds."""
    config = settings.current()
    service_log.set_up()
    configured_version()
    has_metrics = config.integer("metrics", "prometheus_port")
    if has_metrics and not importlib.util.find_spec("prometheus_client"):
        raise Invalid(f"[metrics] prometheus_port needs an extra. {how_to_add('prometheus')}")
    scheduler = Scheduler(migration.open_database(), choice.configured())
    scheduler.early_runner = runner
    upkeep.establish_key(scheduler.db)
    scheduler.db.transact(team_changes.require_configured)
    for number in signal.SIGTERM, signal.SIGINT, signal.SIGALRM:
        signal.signal(number, lambda *_: scheduler.stop())
    if spans := [each for each in (run_duration, (num_runs or 0) * ROUND_EVERY) if each]:
        signal.setitimer(signal.ITIMER_REAL, min(spans))
    _make_first_folder(scheduler.db)
    places = (each.bundle_name if each.prefix else str(each.folder) for each in sources.active())
    log.info(
        "Reading DAGs from %s, with the database %s.", ", ".join(places) or "nowhere", scheduler.db
    )
    if has_metrics:
        from flowctl.app.metrics import prometheus

        prometheus.serve(lambda: scheduler.leading)
    threading.Thread(target=_keep_up, args=[scheduler], daemon=True).start()
    gc.freeze()
    with _pushing_metrics(scheduler):
        scheduler.run()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: os._exit(1))
    # In a container the end of this process, or of its init, is the end of every task.
    log.info("%s", _leave(scheduler, wait=1 in (os.getpid(), os.getppid()) and _in_container()))
    return 0


def _pushing_metrics(scheduler: Scheduler) -> AbstractContextManager[None]:
    switches.check_libraries()
    if not switches.has_metrics():
        return nullcontext()
    from flowctl.app.metrics import pushing

    return pushing.pushed(scheduler)


def _in_container() -> bool:
    marked = any(map(os.path.exists, ["/.dockerenv", "/run/.containerenv"]))
    return os.getpid() == 1 or marked or "KUBERNETES_SERVICE_HOST" in os.environ


def _leave(scheduler: Scheduler, *, wait: bool = False) -> str:
    """Returns what happens to the running tasks."""
    runner = scheduler.runner
    if runner is None:
        return "Stopped."
    try:
        with scheduler.db.read() as conn:
            count = len(attempts.held_by(conn, runner.id))
    except Unavailable:
        runner.leave(0)
        return f"Stopped. Any running tasks go on under their runner (pid {runner.pid})."
    if not count:
        runner.leave(_IDLE_RUNNER_LEAVES_IN)
        return "Stopped. No task was running on this machine."
    tasks = "1 running task" if count == 1 else f"{count} running tasks"
    if wait:
        log.info("Scheduling has stopped. Waiting for %s to finish.", tasks)
        while _any_can_finish(scheduler.db, runner.id):
            if runner.leave(_IDLE_RUNNER_LEAVES_IN):
                return "Stopped."
        return _leave(scheduler)
    runner.leave(0)
    return (
        f"Stopped. {tasks} will go on under the runner (pid {runner.pid}), which stores "
        "each result and then exits. The next scheduler carries on from there."
    )


def _any_can_finish(db: Database, runner_id: str) -> bool:
    """A sensor that is between pokes cannot: only a scheduler gives it its slots back."""
    with suppress(Unavailable), db.read() as conn:
        return any(row.runner_id == runner_id and row.holds_slot for row in attempts.live(conn))
    return True


def _make_first_folder(db: Database) -> None:
    """One that was read before may be away for a swap, and `mv` would put the new one inside."""
    with db.read() as conn:
        is_new = services.lease(conn).dags_folder != str(settings.current().dags_folder)
    if is_new:
        discovery.make_folder()


def _keep_up(scheduler: Scheduler) -> None:
    """Every hour, prune old history if the settings ask for it, and secrets that it lacks."""
    while True:
        time.sleep(_UPKEEP_AFTER)
        if scheduler.runner:
            try:
                if settings.current().integer("scheduler", "retention_days"):
                    from flowctl.actions import retention

                    retention.prune_expired(scheduler.db)
                if settings.current().xcom_backend:
                    from flowctl.actions import xcom_purging

                    if trouble := xcom_purging.purge(scheduler.db).trouble:
                        log.warning("%s", trouble)
                kept_secrets.forget_unused(scheduler.db)
            except Exception:
                log.exception("Pruning old history failed")
            time.sleep(_UPKEEP_EVERY)


@contextmanager
def standing_in(db: Database) -> Iterator[None]:
    """Keep backfills going, on a thread, whenever no scheduler is alive."""
    settings.current().fetch_once()
    scheduler = Scheduler(db, choice.configured(), backfills_only=True)
    thread = threading.Thread(target=scheduler.run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        scheduler.stop()
        thread.join()
        log.info("%s", _leave(scheduler))
